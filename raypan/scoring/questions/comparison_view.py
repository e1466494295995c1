"""How a comparison is shown: as text for the terminal, and as a page."""

from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.scoring.questions import prose
from raypan.scoring.questions.comparison import Candidate, Comparison, KnownText
from raypan.scoring.questions.display import answer, percent, printable, ratio, table
from raypan.utils.rendering import render

_SHOWN_CHARACTERS = 20_000


def comparison_text(result: Comparison) -> str:
    best, *others = result.candidates
    lines = [printable(result.summary)]
    if not others:
        note = " (no answer)" if best.probability == NO_ANSWER else ""
        lines.append(f"Probability of one author: {percent(best.probability)}{note}")
        if best.log10_lr:
            lines.append(f"Likelihood ratio: {ratio(best.log10_lr)}")
    if others or best.texts[1:]:
        rows = []
        for each in result.candidates:
            rows.append([each.name, *_figures(each), each.verdict])
            if each.texts[1:]:
                rows += [[f"- {t.name}", *_figures(t), t.reason or ""] for t in each.texts]
        header = ["candidate", "probability", "log10 LR", "verdict"]
        lines += ["", table(header, rows, "left right right left")]
    return "\n".join(lines)


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """`nearest` is the known text that the result's features are from."""
    return render(
        "scoring/questions/comparison.html",
        result=result,
        texts=[_reflowed(text), _reflowed(nearest)],
        truth=truth,
        band=predictor.calibration.band or (0.5, 0.5),
        model=predictor.model.settings.name,
        answer=answer,
        ratio=ratio,
    )


def _figures(found: Candidate | KnownText) -> tuple[str, str]:
    return answer(found.probability), f"{found.log10_lr:+.2f}"


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + " …" * (len(shown) < len(text))
