"""How figures and tables are written for people to read."""

from collections.abc import Sequence

from tabulate import tabulate

from raypan.analysis.decision import is_decisive
from raypan.analysis.verdicts import LEAST_ODDS
from raypan.core.scores import NO_ANSWER


def percent(value: float) -> str:
    """Never 0% or 100%, which would claim proof."""
    return "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else f"{value:.1%}"


def answer(value: float) -> str:
    return "no answer" if value == NO_ANSWER else percent(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ratio(log10_lr: float) -> str:
    """Write a likelihood ratio to two significant digits. None is rounded up to a verdict."""
    size, side = abs(log10_lr), "one author" if log10_lr > 0 else "two authors"
    rounded = float(f"{10 ** min(size, 6):.2g}")
    if not is_decisive(log10_lr):
        rounded = min(rounded, LEAST_ODDS - 0.1)
    odds = "over 1,000,000" if size > 6 else f"{rounded:,.7g}"
    return f"{odds} to 1 for {side} (log10 {log10_lr:+.2f})"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], aligned: str) -> str:
    cells = [list(map(printable, row)) for row in rows]
    return tabulate(cells, header, disable_numparse=True, colalign=aligned.split())


def printable(text: str) -> str:
    """Replaces control characters, which a terminal would act on."""
    return "".join(each if each.isprintable() else "?" for each in text)
