"""A page's text as columns, in the order in which they are read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from raypan.documents.pdf.pages import Line, Page

_LEAST_GUTTER, _LEAST_WIDTH = 0.8, 10  # In ems.
_FEWEST_ROWS = 4


def of(page: Page, size: float) -> Iterator[list[Line]]:
    """Yield a page's columns. Programs write each to its end, so a step up begins the next."""
    column: list[Line] = []
    for line in _untangled([each for each in page.lines if not each.kind and each.text], size):
        last = column[-1] if column else None
        if last and line.y < last.y - max(line.size, last.size):
            yield column
            column = []
        column.append(line)
    if column:
        yield column


def _untangled(lines: list[Line], size: float) -> list[Line]:
    """Parts two columns that were written row by row."""
    gaps = [
        (word.right, after.left)
        for line in lines
        for word, after in pairwise(line.words)
        if after.left - word.right > _LEAST_GUTTER * size
        and min(word.right - line.left, line.right - after.left) > _LEAST_WIDTH * size
    ]
    gutter = max((end - size / 2 for _, end in gaps[:200]), key=lambda x: _held(gaps, x), default=0)
    if _held(gaps, gutter) < max(_FEWEST_ROWS, len(lines) / 4):
        return lines
    found: list[Line] = []
    for is_across, some in groupby(lines, lambda line: _crosses(line, gutter, size)):
        rows = list(some)
        if is_across:
            found += rows
            continue
        for is_left in True, False:
            sides = ((row, [w for w in row.words if (w.left < gutter) == is_left]) for row in rows)
            side = [replace(row, words=words) for row, words in sides if words]
            found += side if is_left else _untangled(side, size)
    return found


def _held(gaps: list[tuple[float, float]], x: float) -> int:
    return sum(start < x < end for start, end in gaps)


def _crosses(line: Line, gutter: float, size: float) -> bool:
    return any(w.left < gutter + size / 4 and w.right > gutter - size / 4 for w in line.words)
