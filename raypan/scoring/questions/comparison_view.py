"""How a comparison is shown: as text for the terminal, and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypan.core import data_profile
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.scoring.questions import prose
from raypan.scoring.questions.display import answer, counted, percent, printable, ratio, table
from raypan.scoring.questions.marking import marked
from raypan.scoring.questions.verdicts import (
    Candidate,
    Comparison,
    Comparisons,
    KnownText,
    LeaveOneOut,
)
from raypan.utils.rendering import render

_SHOWN_CHARACTERS = 20_000
_FEWEST_TRIALS = 10  # For a picture of the user's own texts.
_NONE = "none of these"

# Right and wrong, in a thousand. `python -m benchmarks.candidates DATA --tune` measures these.
_USUAL_SHARES = (
    [157, 109, 102, 92, 76, 74, 80, 84, 96, 130],
    [434, 228, 140, 72, 48, 33, 18, 14, 8, 4],
)
_USUAL_ADAPTED = (
    [15, 33, 46, 50, 57, 79, 96, 138, 221, 265],
    [159, 232, 164, 123, 100, 80, 64, 48, 26, 5],
)


@dataclass(frozen=True)
class Spread:
    """Histograms of the probabilities that were given where the truth is known."""

    same: Sequence[int]
    different: Sequence[int]
    source: str


def comparison_text(result: Comparison) -> str:
    best, *others = result.candidates
    lines = [printable(result.summary)]
    if others:
        rows = [[each.name, *_figures(each), each.verdict] for each in result.candidates]
        if result.none_of_these is not None and not result.closed:
            rows.append([_NONE, percent(result.none_of_these), "", ""])
        header = ["candidate", "share", "log10 LR", "verdict"]
        lines += ["", table(header, rows, "left right right left"), *_check_lines(result)]
        return "\n".join(lines)
    note = " (no answer)" if best.probability == NO_ANSWER else ""
    lines.append(f"Probability of one author: {percent(best.probability)}{note}")
    if best.log10_lr:
        lines.append(f"Likelihood ratio: {ratio(best.log10_lr)}")
    if best.texts[1:]:
        rows = [[best.name, *_figures(best), best.verdict]]
        rows += [[f"- {each.name}", *_figures(each), each.reason or ""] for each in best.texts]
        header = ["candidate", "probability", "log10 LR", "verdict"]
        lines += ["", table(header, rows, "left right right left")]
    return "\n".join(lines)


def comparisons_text(results: Comparisons) -> str:
    header, *rows = _overview(results)
    shown = table(header, rows, " ".join(_alignment(header)))
    return "\n".join([_tally(results), "", shown, *_check_lines(results.comparisons[0])])


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """`nearest` is the known text that the result's features are from."""
    return render(
        "scoring/questions/comparison.html",
        result=result,
        texts=[marked(_reflowed(each), result.features) for each in (text, nearest)],
        truth=truth,
        spread=_spread(predictor, result),
        check=result.leave_one_out and _check(result.leave_one_out),
        model=predictor.model.settings.name,
        answer=answer,
        percent=percent,
        counted=counted,
        ratio=ratio,
    )


def comparisons_page(results: Comparisons) -> str:
    header, *rows = _overview(results)
    found = results.comparisons[0].leave_one_out
    return render(
        "scoring/questions/comparisons.html",
        results=results,
        tally=_tally(results),
        header=header,
        rows=rows,
        alignment=_alignment(header),
        check=found and _check(found),
    )


def _overview(results: Comparisons) -> list[list[str]]:
    """A header, and a row for each questioned text."""
    first = results.comparisons[0]
    if not first.candidates[1:]:
        rows = [[r.questioned, *_figures(r.candidates[0]), r.verdict] for r in results.comparisons]
        return [["text", "probability", "log10 LR", "verdict"], *rows]
    rows = [["text", "best candidate", "share", *[_NONE] * (not first.closed), "verdict"]]
    for each in results.comparisons:
        figures = ["", "no answer", ""]
        if each.none_of_these is not None:
            figures = [
                each.candidates[0].name,
                *map(percent, (each.probability, each.none_of_these)),
            ]
        rows.append([each.questioned, *figures[: len(rows[0]) - 2], each.verdict])
    return rows


def _alignment(header: Sequence[str]) -> list[str]:
    return ["left" if each in ("text", "best candidate", "verdict") else "right" for each in header]


def _tally(results: Comparisons) -> str:
    verdicts = [each.verdict for each in results.comparisons]
    words = {
        "same author": "attributed",
        "different authors": "by someone else",
        "none of these": "by someone else",
        "undecided": "undecided",
    }
    parts = [f"{verdicts.count(key):,} {own}" for key, own in words.items() if key in verdicts]
    premise = ", if the candidates include each author" * results.comparisons[0].closed
    return f"{counted(len(verdicts), 'text')}: {', '.join(parts)}{premise}."


def _check_lines(result: Comparison) -> list[str]:
    return ["", *_check(result.leave_one_out)] if result.leave_one_out else []


def _check(found: LeaveOneOut) -> list[str]:
    lines = [
        f"Leaving one work out, the true author was ranked first for {found.ranked_first:,} of"
        f" {found.texts:,} known texts.",
        f"The true author was named for {found.named:,}, and another for {found.wrongly_named:,}.",
    ]
    if (absent := found.named_when_absent) is not None:
        lines.append(f"With the true author taken away, another was named for {absent:,}.")
    return lines


def _spread(predictor: Predictor, result: Comparison) -> Spread | None:
    usual, found = "books, blog posts and speeches, which may be unlike yours", result.leave_one_out
    if found and found.texts >= _FEWEST_TRIALS:
        return Spread(
            found.right_shares, found.wrong_shares, "your known texts, each left out in turn"
        )
    if result.candidates[1:]:
        return None if result.closed else Spread(*_USUAL_SHARES, usual)
    if same := data_profile.of(predictor.about).get("true_scores"):
        different = np.subtract(data_profile.of(predictor.about)["scores"], same).tolist()
        return Spread(same, different, "the pairs that the model was calibrated on")
    return Spread(*_USUAL_ADAPTED, f"pairs of {usual}") if "adaptation" in predictor.about else None


def _figures(found: Candidate | KnownText) -> tuple[str, str]:
    return answer(found.probability), f"{found.log10_lr:+.2f}"


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + " …" * (len(shown) < len(text))
