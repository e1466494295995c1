"""How a comparison is shown: as text for the terminal, and as a page."""

from collections.abc import Sequence

from raypan.analysis.verdicts import (
    LEAST_ODDS,
    SCALE,
    Candidate,
    Comparison,
    Comparisons,
    ErrorRates,
    KnownText,
    LeaveOneOut,
    Outcomes,
    support_in_words,
)
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.reports import spread
from raypan.reports.formatting import answer, printable, ratio, table
from raypan.reports.marking import marked
from raypan.text import prose
from raypan.utils.notices import counted, percent
from raypan.utils.rendering import render

_SHOWN_CHARACTERS = 20_000
_NONE = "none of these"


def comparison_text(result: Comparison) -> str:
    best, *others = result.candidates
    lines = [printable(result.summary)]
    if others:
        rows = [[each.name, *_figures(each), each.verdict] for each in result.candidates]
        if result.none_of_these is not None and not result.closed:
            rows.append([_NONE, percent(result.none_of_these), "", ""])
        header = ["candidate", "share", "log10 LR", "verdict"]
        lines += ["", table(header, rows, "left right right left"), *_check_lines(result)]
        return "\n".join([*lines, *_closing_lines(result)])
    suffix = " (no answer)" if best.probability == NO_ANSWER else ""
    lines.append(f"Probability of one author: {percent(best.probability)}{suffix}")
    if best.log10_lr:
        lines.append(f"Likelihood ratio: {ratio(best.log10_lr)}")
    if best.texts[1:]:
        rows = [[best.name, *_figures(best), best.verdict]]
        rows += [[f"- {each.name}", *_figures(each), each.reason or ""] for each in best.texts]
        header = ["candidate", "probability", "log10 LR", "verdict"]
        lines += ["", table(header, rows, "left right right left")]
    return "\n".join([*lines, *_closing_lines(result)])


def comparisons_text(results: Comparisons) -> str:
    header, *rows = _overview(results)
    shown = table(header, rows, " ".join(_alignment(header)))
    first = results.comparisons[0]
    return "\n".join([_tally(results), "", shown, *_check_lines(first), *_closing_lines(first)])


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """Render one comparison. `nearest` is the known text that its features are from."""
    marked_ratio = None if result.candidates[1:] or not result.log10_lr else result.log10_lr
    return render(
        "reports/comparison.html",
        result=result,
        texts=[marked(_reflowed(each), result.features) for each in (text, nearest)],
        truth=truth,
        spread=spread.of_probabilities(predictor, result),
        own_spread=spread.of_population(predictor, marked_ratio or 0.0),
        marked_ratio=marked_ratio,
        least_odds=LEAST_ODDS,
        scale=SCALE,
        check=result.leave_one_out and _check(result.leave_one_out),
        model=predictor.model.settings.name,
        answer=answer,
        percent=percent,
        counted=counted,
        ratio=ratio,
    )


def comparisons_page(predictor: Predictor, results: Comparisons) -> str:
    header, *rows = _overview(results)
    found = results.comparisons[0].leave_one_out
    return render(
        "reports/comparisons.html",
        results=results,
        tally=_tally(results),
        header=header,
        rows=rows,
        alignment=_alignment(header),
        check=found and _check(found),
        own_spread=spread.of_population(predictor),
        least_odds=LEAST_ODDS,
    )


def _overview(results: Comparisons) -> list[list[str]]:
    """Return a header, and a row for each questioned text."""
    first = results.comparisons[0]
    if not first.candidates[1:]:
        rows = [
            [each.questioned, *_figures(each.candidates[0]), _strength(each), each.verdict]
            for each in results.comparisons
        ]
        return [["text", "probability", "log10 LR", "strength", "verdict"], *rows]
    rows = [["text", "best candidate", "share", _NONE, "verdict"]]
    for each in results.comparisons:
        figures = ["", "no answer", ""]
        if each.none_of_these is not None:
            figures = [
                each.candidates[0].name,
                *map(percent, (each.probability, each.none_of_these)),
            ]
        rows.append([each.questioned, *figures, each.verdict])
    if first.closed:
        for row in rows:
            del row[-2]
    return rows


def _strength(result: Comparison) -> str:
    return "" if result.verdict == "undecided" else support_in_words(result.log10_lr)


def _alignment(header: Sequence[str]) -> list[str]:
    words = "text", "best candidate", "strength", "verdict"
    return ["left" if each in words else "right" for each in header]


def _tally(results: Comparisons) -> str:
    verdicts = [each.verdict for each in results.comparisons]
    words = {
        "same author": "attributed",
        "different authors": "by someone else",
        "none of these": "by someone else",
        "undecided": "undecided",
    }
    parts = [f"{verdicts.count(key):,} {own}" for key, own in words.items() if key in verdicts]
    premise = ", if the candidates include each author" if results.comparisons[0].closed else ""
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


def _closing_lines(result: Comparison) -> list[str]:
    rates = [_errors(result.error_rates)] if result.error_rates else []
    return ["", *rates, f"Verbal scale: {SCALE}"]


def _errors(rates: ErrorRates) -> str:
    def wrong(own: Outcomes) -> str:
        return f"{own.wrong:,} of {own.pairs:,} pairs ({own.error_rate:.1%})"

    undecided = rates.same.undecided + rates.different.undecided
    return (
        f"Errors among the reference's {rates.authors:,} authors: {wrong(rates.different)} by two"
        f" authors and {wrong(rates.same)} by one, with {undecided:,} undecided."
    )


def _figures(found: Candidate | KnownText) -> tuple[str, str]:
    return answer(found.probability), f"{found.log10_lr:+.2f}"


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + (" …" if len(shown) < len(text) else "")
