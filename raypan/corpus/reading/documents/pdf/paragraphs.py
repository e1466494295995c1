"""Joins lines into paragraphs, also across columns and pages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import bidirectional

from raypan.corpus.reading.documents import sections
from raypan.corpus.reading.documents.blocks import LIST_MARK, Block, ends_sentence
from raypan.corpus.reading.documents.pdf.hyphens import Joiner
from raypan.corpus.reading.documents.pdf.margins import Body
from raypan.corpus.reading.documents.pdf.pages import Line

_FURTHEST_INDENT = 8  # In ems.
_BULLETS = "•◦▪●‣\uf0b7\uf0a7"


@dataclass
class _Placed:
    """A line, measured against its column."""

    text: str
    size: float
    indent: float
    room: float  # Between its end and the margin.
    first_word: float  # Its width.
    step: float | None  # Down from the line before, unless it begins a column.


def of(columns: Sequence[Sequence[Line]], body: Body) -> list[Block]:
    lines = _placed(columns, body)
    rule, found = _Rule(lines, body), list[list[_Placed]]()
    for number, line in enumerate(lines):
        following = lines[number + 1] if number + 1 < len(lines) else None
        if not found or rule.parts(found[-1], line, following):
            found.append([])
        found[-1].append(line)
    firsts = Counter(round(each[0].indent) for each in found if each[1:])
    usual = max(firsts, key=firsts.__getitem__, default=0)
    joiner, blocks = Joiner([line.text for line in lines]), list[Block]()
    for own in found:
        text, indent = joiner.joined([line.text for line in own]), min(e.indent for e in own)
        is_sure = bool(own[1:])
        if blocks and not is_sure:  # One indented line may be an ordinary paragraph, or a title.
            is_sure = abs(indent - usual) > body.size / 2 and indent < _FURTHEST_INDENT * body.size
            is_sure &= blocks[-1].text.endswith(":") or ends_sentence(text)
        is_sure &= own[0].size < 1.1 * body.size and not LIST_MARK.match(text)
        blocks.append(Block(text.lstrip(_BULLETS), None, round(indent) if is_sure else None))
    return blocks


def _placed(columns: Sequence[Sequence[Line]], body: Body) -> list[_Placed]:
    edges = [_edges(column) for column in columns]
    weights = Counter[tuple[int, int]]()
    for column, own in zip(columns, edges, strict=True):
        weights[own] += len(column)
    found = []
    for column, own in zip(columns, edges, strict=True):
        left, right = _widened(own, weights, body.size)
        is_mirrored = _runs_leftwards(column)
        for number, line in enumerate(column):
            indent, room = line.left - left, right - line.right
            indent, room = (room, indent) if is_mirrored else (indent, room)
            word = line.words[0]
            width = line.size * 2 if len(word.text) > 20 else word.right - word.left
            step = line.y - column[number - 1].y if number else None
            found.append(_Placed(line.text, line.size, max(indent, 0), room, width, step))
    return found


def _edges(column: Sequence[Line]) -> tuple[int, int]:
    """A few lines may stick out, as a title above two columns does."""
    few = len(column) // 8
    lefts, rights = sorted(line.left for line in column), sorted(line.right for line in column)
    return round(lefts[min(few, 1)]), round(rights[-1 - few])


def _widened(own: tuple[int, int], weights: Counter[tuple[int, int]], em: float) -> tuple[int, int]:
    """A column of short or indented lines takes its margins from the columns that contain it."""
    near = {
        edges: weight
        for edges, weight in weights.items()
        if own[0] - _FURTHEST_INDENT * em <= edges[0] <= own[0] + 1 and edges[1] >= own[1] - em / 2
    }
    left, right = max(near, key=near.__getitem__)
    is_wider_column = right - own[1] > (own[1] - own[0]) / 2 and weights[own] > 15
    return (left, right) if not is_wider_column else own


def _runs_leftwards(column: Sequence[Line]) -> bool:
    kinds = Counter(bidirectional(each) for line in column for each in line.text[:20])
    return kinds["R"] + kinds["AL"] > kinds["L"]


class _Rule:
    """Where a paragraph ends. It learns how full a line is from those that end in mid-sentence."""

    def __init__(self, lines: Sequence[_Placed], body: Body) -> None:
        self._body = body
        within = [
            (line, after)
            for line, after in pairwise(lines)
            if line.indent < 1 and not ends_sentence(line.text) and not after.text[0].isupper()
        ]
        rooms = sorted(line.room for line, _ in within)
        spare = sorted(line.room - after.first_word for line, after in within)
        self._is_justified = len(rooms) > 4 and rooms[len(rooms) * 4 // 5] < body.size / 4
        self._slack = max(spare[len(spare) * 19 // 20] if spare else 0, 0) + body.size / 2
        inside = [(line, after) for line, after in pairwise(lines) if after.step is not None]
        ends = [after for line, after in inside if self._is_short([line], after, 6 * body.size)]
        shown = [each for each in ends if self._is_spaced(each) or each.indent > body.size / 2]
        self._shows_breaks = len(ends) > 1 and len(shown) > 0.75 * len(ends)

    def parts(self, paragraph: list[_Placed], line: _Placed, following: _Placed | None) -> bool:
        last, em = paragraph[-1], self._body.size
        if len(last.text) == 1 and last.size > 1.8 * line.size and last.text.isupper():
            line.text = paragraph.pop().text + line.text  # A drop cap.
            return False
        if abs(line.size - last.size) > 0.08 * em or line.text[0] in _BULLETS:
            return True
        is_ended = ends_sentence(last.text)
        goes_on = not is_ended and line.text[0].islower()
        if self._is_spaced(line, paragraph):
            return not (goes_on and (line.step or 0) > 4 * em and last.room < 6 * em)  # A figure.
        if goes_on:
            return False
        if any(map(sections.HEADING.fullmatch, (last.text, line.text))) and line.text[0].isupper():
            return is_ended or not paragraph[1:]
        if not is_ended:
            return self._is_short(paragraph, line, 4 * em)
        shift = line.indent - last.indent
        if shift > em / 2:
            return bool(paragraph[1:]) or not LIST_MARK.match(last.text)
        if shift < -em / 2 and paragraph[1:]:
            return True
        if following and line.indent - following.indent > em / 2 and not ends_sentence(line.text):
            return True
        if self._shows_breaks and line.step is not None and line.indent < em / 2:
            return self._is_short(paragraph, line, 4 * em)
        return self._is_short(paragraph, line, 0)

    def _is_spaced(self, line: _Placed, paragraph: Sequence[_Placed] = ()) -> bool:
        """A quotation may have its lines closer together than the main text."""
        usual = self._body.leading * max(line.size / self._body.size, 1)
        steps = [each.step for each in paragraph[1:][-3:] if each.step]
        usual = max(steps) if steps and max(steps) > line.size else usual
        return line.step is not None and line.step > usual + max(1.5, self._body.size / 5)

    def _is_short(self, paragraph: Sequence[_Placed], after: _Placed, more: float) -> bool:
        """Whether the next word would have fitted. An indented block has a margin of its own."""
        last, em = paragraph[-1], self._body.size
        room = last.room
        if min(last.indent, after.indent) > em / 2 and abs(last.indent - after.indent) < em / 2:
            room -= min(after.room, last.indent, *(each.room for each in paragraph[-8:]))
        elif self._is_justified and not more:
            return room > em / 2
        return room - after.first_word > self._slack + more
