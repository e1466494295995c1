"""What stands around a page's text: running heads, page and line numbers, and footnotes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import regex

from raypan.documents import sections
from raypan.documents.blocks import HEADS, LINE_NUMBERS, NOTES, SUPERSCRIPTS, ends_sentence
from raypan.documents.pdf.pages import Line, Page, Word

_NUMBER = regex.compile(r"\d+")
_LINE_NUMBER = regex.compile(rf"[\d{SUPERSCRIPTS}]{{1,5}}")
_PAGE_NUMBER = regex.compile(
    r"(?i)[-\u2013\u2014\[( ]*(?:(?:page|seite|pagina|página|strona|p\.) ?)?"
    r"(?:\d{1,4}|(?-i:[ivx]{1,6}))(?: ?(?:/|of|von|van|de|sur|z) ?\d{1,4})?[-\u2013\u2014\]). ]*"
)
_OPENS_NOTE = regex.compile(rf"[{SUPERSCRIPTS}*\u2217†‡]|\[?\d{{1,3}}(?![\d,%]|\.\d)")
_MARK = regex.compile(rf"(?<=[^\s{SUPERSCRIPTS}])[{SUPERSCRIPTS}]+")
_LOWERED = str.maketrans(SUPERSCRIPTS, "0123456789")
_MOST_ROWS = 3  # In a head or a foot.
_LONG = 45  # Characters.
_WIDE = 19  # Ems, which is as much.
_MOST_LINES = 400  # A page with more is a chart or a table.
_EDGE, _OUTER_EDGE = 0.2, 0.075  # Shares of a page's height.
SMALL, _LARGE = 0.96, 1.15


class Body(NamedTuple):
    """How the main text is set."""

    size: float
    leading: float  # From one baseline to the next.


def body_of(pages: Sequence[Page]) -> Body:
    """Return the main text's setting. Its size is the largest that much of the text has."""
    sizes = Counter[float]()
    for line in (line for page in pages for line in page.lines):
        sizes[line.size] += len(line.text)
    size = max(each for each, count in sizes.items() if count >= max(sizes.values()) / 2)
    steps, within = Counter[float](), Counter[float]()
    for line, after in (pair for page in pages for pair in pairwise(page.lines)):
        step = round(2 * (after.y - line.y)) / 2
        if line.size == after.size == size and 0.8 * size < step < 3 * size:
            steps[step] += 1
            within[step] += not ends_sentence(line.text)
    usual = max(steps, key=lambda step: (within[step], -step), default=1.2 * size)
    return Body(size, usual)


def set_numbers_apart(page: Page, size: float) -> None:
    """Give line numbers lines of their own. They count upwards in a strip with no other words."""
    words = [(word, line) for line in page.lines for word in line.words]
    numbers = {each for each in words if _LINE_NUMBER.fullmatch(each[0].text)}
    numbers = {(w, line) for w, line in numbers if line.size > SMALL * size or not line.words[1:]}
    apart = set[tuple[Word, Line]]()
    for word in [*{round(w.right): w for w, line in words if (w, line) in numbers}.values()][:99]:
        strip = [(w, line) for w, line in words if w.left < word.right and w.right > word.left]
        own = sorted(numbers.intersection(strip), key=lambda each: each[1].y)
        values = [int(each.text.translate(_LOWERED)) for each, _ in own]
        steps = Counter(after - value for value, after in pairwise(values))
        is_counted = 2 * max(steps[1], steps[2], steps[5], steps[10]) > steps.total()
        is_counted |= len(own) == 1 and not values[0] % 5 and len(page.lines) > 5
        if is_counted and len(strip) - len(own) <= len(own) / 4:
            apart.update(own)
    lines = [replace(line, words=[word], kind=LINE_NUMBERS) for word, line in apart]
    for line in page.lines:
        if rest := [word for word in line.words if (word, line) not in apart]:
            lines.append(replace(line, words=rest))
    page.lines[:] = lines


def mark(pages: Sequence[Page], body: Body) -> None:
    """Give a kind to the lines of running heads, page numbers and footnotes."""
    for is_top in True, False:
        edges = [_edge(page, is_top) for page in pages]
        repeated = _repeated(edges, body)
        for page, rows in zip(pages, edges, strict=True):
            for line in _furniture(page, rows, repeated, body):
                line.kind = HEADS
    is_open = False
    for page in pages:
        is_open = _mark_notes(page, body, is_open)


def _edge(page: Page, is_top: bool) -> list[list[Line]]:
    """The page's rows, from one edge inwards."""
    rows: list[list[Line]] = []
    for line in sorted(page.lines, key=lambda line: line.y, reverse=not is_top):
        if line.kind:
            continue
        if not rows or abs(line.y - rows[-1][0].y) > line.size / 2:
            rows.append([])
        rows[-1].append(line)
    return rows


def _form(row: list[Line]) -> str:
    return _NUMBER.sub("#", " ".join(line.text for line in row))


def _repeated(edges: list[list[list[Line]]], body: Body) -> set[Line]:
    """The lines at those heights where most pages repeat another's words, and few have prose."""
    rows = [row for own in edges for row in own[:_MOST_ROWS]]
    prose = {
        row[0]
        for own in edges
        for row, inner in pairwise(own[: _MOST_ROWS + 1])
        if row[0].size == body.size and row[0].right - row[0].left >= _WIDE * body.size
        if abs(inner[0].y - row[0].y) < 1.1 * body.leading and not _has_gap(row[0])
    }
    by_height: dict[float, list[list[Line]]] = defaultdict(list)
    height = -1e9
    for row in sorted(rows, key=lambda row: row[0].y):
        height = height if row[0].y - height < 3 else row[0].y
        by_height[height].append(row)
    found = set[Line]()
    for alike in by_height.values():
        counts = Counter(map(_form, alike))
        repeats = sum(count for count in counts.values() if count > 1)
        if 2 * repeats > len(alike) >= 4 * sum(row[0] in prose for row in alike):
            found.update(line for row in alike for line in row)
    return found


def _has_gap(line: Line) -> bool:
    """As between a title on the left and a page number on the right."""
    return any(after.left - word.right > 3 * line.size for word, after in pairwise(line.words))


def _furniture(
    page: Page, rows: list[list[Line]], repeated: set[Line], body: Body
) -> Iterator[Line]:
    """The rows at one edge, up to the first that is content."""
    for number, row in enumerate(rows[:_MOST_ROWS]):
        line, text = row[0], " ".join(each.text for each in row)
        edge = min(line.y, page.height - line.y) / page.height
        gap = abs(rows[number + 1][0].y - line.y) if rows[number + 1 :] else page.height
        is_apart = gap > 1.25 * body.leading
        is_number = _PAGE_NUMBER.fullmatch(text) and (is_apart or edge < _EDGE)
        is_head = line in repeated or (
            not number and is_apart and _is_lone_head(line, edge, gap, body)
        )
        is_head = is_head and edge < _EDGE and not _is_note(line, body)
        if not (line.is_artifact or (line.size <= _LARGE * body.size and (is_number or is_head))):
            return
        yield from row


def _is_lone_head(line: Line, edge: float, gap: float, body: Body) -> bool:
    """For a page whose head no other page has."""
    if sections.HEADING.fullmatch(line.text) or ends_sentence(line.text) or edge > 0.12:
        return False
    is_numbered = line.words[-1].text.isdigit() and edge < _OUTER_EDGE
    return is_numbered or line.size < SMALL * body.size or gap > 4 * body.leading


def _is_note(line: Line, body: Body) -> bool:
    """Notes such as `12 Ibid., p. 4.` recur at the feet of pages too."""
    is_marked = line.text.startswith(tuple(SUPERSCRIPTS)) or ends_sentence(line.text)
    return is_marked and line.size < SMALL * body.size and bool(_OPENS_NOTE.match(line.text))


def _mark_notes(page: Page, body: Body, is_open: bool) -> bool:
    """`is_open` says that a note may go on from the page before, and so does the result."""
    lines = [line for line in page.lines if not line.kind]
    marks = {each.translate(_LOWERED) for line in lines for each in _MARK.findall(line.text)}
    lines, notes = sorted(lines, key=lambda line: line.y)[-_MOST_LINES:], []
    for number, line in enumerate(lines):
        is_small, opens = line.size < SMALL * body.size, _OPENS_NOTE.match(line.text)
        if line.kind or not (opens or ((is_open or marks) and is_small)):
            continue
        above = next((each for each in reversed(lines[:number]) if _overlap(each, line)), None)
        below = [each for each in lines[number:] if _overlap(each, line)]
        if above is None or any(each.size > 1.03 * line.size for each in below):
            continue
        if is_small:
            is_start = above.size > line.size or bool(opens and above.kind)
            # A note may go on from the column before, above the next one.
            has_note = any(_OPENS_NOTE.match(each.text) for each in below)
            is_start &= is_open or (has_note and line.y > page.height / 3)
        else:
            mark = _NUMBER.match(line.text.translate(_LOWERED))
            is_start = bool(mark and mark[0] in marks) and line.y - above.y > 1.25 * body.leading
            # A numbered heading is large or short, and an author's address is high on the page.
            is_start &= line.size < 1.03 * body.size and line.y > page.height / 2
            is_start &= (
                line.text[0] in SUPERSCRIPTS or ends_sentence(line.text) or len(line.text) > _LONG
            )
        if is_start:
            notes += below
            for each in below:
                each.kind = NOTES
    return bool(notes)


def _overlap(one: Line, other: Line) -> bool:
    """Whether they are in one column. A short line may end before an indented one begins."""
    reach = 4 * other.size
    return one.left < max(other.right, other.left + reach) and other.left < max(
        one.right, one.left + reach
    )
