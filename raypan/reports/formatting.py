"""How figures and tables are written for people to read."""

from collections.abc import Sequence

from tabulate import tabulate

from raypan.analysis.verdicts import LEAST_ODDS, is_decisive
from raypan.core.scores import NO_ANSWER
from raypan.utils.notices import percent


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


def table(header: Sequence[str], rows: Sequence[Sequence[str]], aligned: str) -> str:
    """Write a table for a terminal. `aligned` has a word for each column, such as "left"."""
    cells = [list(map(printable, row)) for row in rows]
    return tabulate(cells, header, disable_numparse=True, colalign=aligned.split())


def printable(text: str) -> str:
    """Replace control characters, which a terminal would act on."""
    return "".join(each if each.isprintable() else "?" for each in text)
