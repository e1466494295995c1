"""How a comparison or a segmentation is shown: as text for the terminal, and as a page."""

import textwrap
from collections.abc import Sequence

import numpy as np
from tabulate import tabulate

from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.scoring.questions import prose
from raypan.scoring.questions.comparison import Candidate, Comparison, KnownText
from raypan.scoring.questions.segmentation import Segmentation
from raypan.utils.rendering import render

_OPENING = 48
_SHOWN_CHARACTERS = 20_000


def percent(value: float) -> str:
    """Never 0% or 100%, which would claim proof."""
    return "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else f"{value:.1%}"


def answer(value: float) -> str:
    return "no answer" if value == NO_ANSWER else percent(value)


def ratio(log10_lr: float) -> str:
    """A likelihood ratio, to two significant digits."""
    size, side = abs(log10_lr), "one author" if log10_lr > 0 else "two authors"
    odds = "over 1,000,000" if size > 6 else f"{float(f'{10**size:.2g}'):,.7g}"
    return f"{odds} to 1 for {side} (log10 {log10_lr:+.2f})"


def comparison_text(result: Comparison) -> str:
    best, *others = result.candidates
    lines = [_printable(result.summary)]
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
        lines += ["", _table(header, rows, "left right right left")]
    return "\n".join(lines)


def segmentation_text(result: Segmentation) -> str:
    rows = [
        [
            str(each.line),
            percent(each.probability),
            " ".join(["change"] * each.change + ["(short)"] * each.short),
            textwrap.shorten(after.text[: 2 * _OPENING], _OPENING, placeholder="..."),
        ]
        for each, after in zip(result.boundaries, result.paragraphs[1:], strict=True)
    ]
    if not rows:
        return result.summary
    header = ["before line", "probability", "", "next paragraph"]
    legend = f"A change is a probability above {result.threshold:.0%}."
    return f"{_table(header, rows, 'right right left left')}\n\n{result.summary} {legend}"


def _figures(found: Candidate | KnownText) -> tuple[str, str]:
    return answer(found.probability), f"{found.log10_lr:+.2f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], aligned: str) -> str:
    cells = [list(map(_printable, row)) for row in rows]
    return tabulate(cells, header, disable_numparse=True, colalign=aligned.split())


def _printable(text: str) -> str:
    """Replaces control characters, which a terminal would act on."""
    return "".join(each if each.isprintable() else "?" for each in text)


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


def document_page(
    predictor: Predictor, result: Segmentation, truth: Sequence[int] | None = None
) -> str:
    from raypan.evaluation import plots

    lines = np.array([each.line for each in result.boundaries])
    values = np.array([each.probability for each in result.boundaries])
    return render(
        "scoring/questions/document.html",
        result=result,
        truth=truth,
        overview=plots.boundaries(lines, values, result.threshold) if len(lines) else None,
        model=predictor.model.settings.name,
        percent=percent,
    )


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + " …" * (len(shown) < len(text))
