"""How a comparison is worded, and shown in the terminal."""

from collections.abc import Sequence

from raypan.analysis.verdicts import (
    LEAST_ODDS,
    SCALE,
    Candidate,
    Comparison,
    Comparisons,
    ErrorRates,
    KnownText,
    Outcomes,
    is_decisive,
    support_in_words,
)
from raypan.core.scores import NO_ANSWER
from raypan.reports.tables import table
from raypan.utils.errors import one_line
from raypan.utils.notices import counted, percent

_NONE = "none of these"
_ALIGNED = "left", "right", "right", "left"


def answer_text(result: Comparison | Comparisons) -> str:
    """Write the answer for one questioned text, or a table of the answers for several."""
    if isinstance(result, Comparisons):
        (header, *rows), first = overview(result), result.comparisons[0]
        shown = table(header, rows, alignment(header))
        return "\n".join([tally(result), "", shown, *_closing_lines(first)])
    best, *others = result.candidates
    lines = [one_line(result.summary)]
    if others:
        rows = [[each.name, *_figures(each), each.verdict] for each in result.candidates]
        if result.none_of_these is not None and not result.closed:
            rows.append([_NONE, percent(result.none_of_these), "", ""])
        header = ["candidate", "share", "log10 LR", "verdict"]
        lines += ["", table(header, rows, _ALIGNED)]
        return "\n".join([*lines, *_closing_lines(result)])
    suffix = " (no answer)" if best.probability == NO_ANSWER else ""
    lines.append(f"Probability of one author: {percent(best.probability)}{suffix}")
    if best.log10_lr:
        lines.append(f"Likelihood ratio: {ratio(best.log10_lr)}")
    if best.texts[1:]:
        rows = [[best.name, *_figures(best), best.verdict]]
        rows += [[f"- {each.name}", *_figures(each), each.reason or ""] for each in best.texts]
        header = ["candidate", "probability", "log10 LR", "verdict"]
        lines += ["", table(header, rows, _ALIGNED)]
    return "\n".join([*lines, *_closing_lines(result)])


def answer(value: float) -> str:
    """Write a probability as a percentage, or as no answer."""
    return "no answer" if value == NO_ANSWER else percent(value)


def ratio(log10_lr: float) -> str:
    """Write a likelihood ratio to two significant digits. None is rounded up to a verdict."""
    size, side = abs(log10_lr), "one author" if log10_lr > 0 else "two authors"
    rounded = float(f"{10 ** min(size, 6):.2g}")
    if not is_decisive(log10_lr):
        rounded = min(rounded, LEAST_ODDS - 0.1)
    odds = "over 1,000,000" if size > 6 else f"{rounded:,.7g}"
    return f"{odds} to 1 for {side} (log10 {log10_lr:+.2f})"


def overview(results: Comparisons) -> list[list[str]]:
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
                percent(each.probability),
                percent(each.none_of_these),
            ]
        rows.append([each.questioned, *figures, each.verdict])
    if first.closed:
        for row in rows:
            del row[-2]
    return rows


def _strength(result: Comparison) -> str:
    return "" if result.verdict == "undecided" else support_in_words(result.log10_lr)


def alignment(header: Sequence[str]) -> list[str]:
    """Return how each column of the overview is aligned."""
    words = "text", "best candidate", "strength", "verdict"
    return ["left" if each in words else "right" for each in header]


def tally(results: Comparisons) -> str:
    """Say how many of the texts got each verdict."""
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


def check_lines(result: Comparison) -> list[str]:
    """Say how the known texts fared when each was left out, if that was tried."""
    if not (found := result.leave_one_out):
        return []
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
    check = ["", *check_lines(result)] if result.leave_one_out else []
    return [*check, "", *rates, f"Verbal scale: {SCALE}"]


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
