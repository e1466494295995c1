"""Joins lines into paragraphs, also across columns and pages."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import bidirectional

from raypan.corpus.reading.documents.blocks import LIST_MARK, Block
from raypan.corpus.reading.documents.pdf.breaks import BULLETS, Breaks, Placed
from raypan.corpus.reading.documents.pdf.hyphens import Joiner
from raypan.corpus.reading.documents.pdf.margins import Body
from raypan.corpus.reading.documents.pdf.pages import Line

_FURTHEST_INDENT = 8  # In ems.


def of(columns: Sequence[Sequence[Line]], body: Body) -> list[Block]:
    lines, em = _placed(columns, body), body.size
    found, joiner = _grouped(lines, body), Joiner([line.text for line in lines])
    firsts = {0, *(round(each[0].indent) for each in found if _has_first_indent(each, em))}
    blocks = []
    for own in found:
        text, indent = joiner.joined([line.text for line in own]), min(e.indent for e in own)
        # One indented line may be an ordinary paragraph, or a title.
        is_first = any(abs(indent - each) < em / 2 for each in firsts)
        is_block = bool(own[1:]) or (own[0].may_end and not is_first)
        is_block &= own[0].size < 1.1 * em and indent < _FURTHEST_INDENT * em
        is_block &= not LIST_MARK.match(text)
        blocks.append(Block(text.lstrip(BULLETS), None, round(indent) if is_block else None))
    return blocks


def _has_first_indent(paragraph: Sequence[Placed], em: float) -> bool:
    return bool(paragraph[1:]) and paragraph[0].indent - paragraph[1].indent > em / 2


def _grouped(lines: list[Placed], body: Body) -> list[list[Placed]]:
    breaks, found = Breaks(lines, body), list[list[Placed]]()
    for line, following in pairwise(lines + lines[-1:]):
        last = found[-1][-1] if found else None
        if last and len(last.text) == 1 and last.text.isupper() and last.size > 1.8 * line.size:
            line.text = found[-1].pop().text + line.text  # A drop cap.
        elif not last or breaks.is_before(line, found[-1], following):
            found.append([])
        found[-1].append(line)
    return found


def _placed(columns: Sequence[Sequence[Line]], body: Body) -> list[Placed]:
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
            found.append(Placed(line.text, line.size, max(indent, 0), room, width, step))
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
