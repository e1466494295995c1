"""Joins lines into paragraphs, also across columns and pages."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import regex

from raypan.documents.blocks import LIST_MARK, NOTES, QUOTATIONS, SUPERSCRIPTS, TextBlock
from raypan.documents.pdf.breaks import BULLETS, Breaks, Placed
from raypan.documents.pdf.margins import SMALL, Body
from raypan.documents.pdf.pages import Line
from raypan.text.hyphens import Joiner

_FURTHEST_INDENT = 8  # In ems.
_MOST_MARGINS = 50
_OPENS_ENDNOTE = regex.compile(rf"(?:\d{{1,3}}|[ivxl]{{1,6}})\.? ?\p{{Lu}}|[{SUPERSCRIPTS}]")


def of(columns: Sequence[Sequence[Line]], body: Body) -> list[TextBlock]:
    """Return the paragraphs of a document's columns."""
    lines, em = _placed(columns, body), body.size
    found, joiner = _grouped(lines, body), Joiner([line.text for line in lines])
    firsts = {0, *(round(each[0].indent) for each in found if _has_first_indent(each, em))}
    is_upright = 2 * sum(line.is_italic for line in lines) < len(lines)
    blocks, has_marks = list[TextBlock](), False
    for own in found:
        text = joiner.joined([line.text for line in own])
        blocks.append(block := TextBlock(text.lstrip(BULLETS), None, _indent(own, firsts, em)))
        is_introduced = bool(blocks[1:] and own[1:]) and blocks[-2].text.endswith(":")
        if is_introduced and is_upright and all(line.is_italic for line in own):
            block.kind = QUOTATIONS  # One of Word's styles sets it off by no more than that.
        if has_marks and own[0].size < SMALL * em and _OPENS_ENDNOTE.match(text):
            block.kind = NOTES
        has_marks |= any(each in text for each in SUPERSCRIPTS)
    return blocks


def _indent(paragraph: Sequence[Placed], firsts: set[int], em: float) -> int | None:
    """Indented lines may be ordinary paragraphs of one line each, or a title."""
    first, indent = paragraph[0], min(line.indent for line in paragraph)
    if first.size > 1.1 * em or indent > _FURTHEST_INDENT * em or LIST_MARK.match(first.text):
        return None
    is_first = any(abs(indent - each) < em / 2 for each in firsts)
    is_wrapped = not all(line.may_end or line.text.endswith(";") for line in paragraph[:-1])
    return round(indent) if is_wrapped or (first.may_end and not is_first) else None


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
    found, common = [], dict(weights.most_common(_MOST_MARGINS))
    for column, own in zip(columns, edges, strict=True):
        left, right = _widened(own, common | {own: weights[own]}, body.size)
        for number, line in enumerate(column):
            indent, room = line.left - left, right - line.right
            word = line.words[0]
            width = line.size * 2 if len(word.text) > 20 else word.right - word.left
            step = line.y - column[number - 1].y if number else None
            sizes = line.size, max(indent, 0), room, width, step
            found.append(Placed(line.text, *sizes, line.is_italic))
    return found


def _edges(column: Sequence[Line]) -> tuple[int, int]:
    """A few lines may stick out, as a title above two columns does."""
    few = len(column) // 8
    lefts, rights = sorted(line.left for line in column), sorted(line.right for line in column)
    return round(lefts[min(few, 1)]), round(rights[-1 - few])


def _widened(
    own: tuple[int, int], weights: dict[tuple[int, int], int], em: float
) -> tuple[int, int]:
    """A column of short or indented lines takes its margins from the columns that contain it."""
    near = {
        edges: weight
        for edges, weight in weights.items()
        if own[0] - _FURTHEST_INDENT * em <= edges[0] <= own[0] + 1 and edges[1] >= own[1] - em / 2
    }
    left, right = max(near, key=near.__getitem__)
    is_wider_column = right - own[1] > (own[1] - own[0]) / 2 and weights[own] > 15
    return (left, right) if not is_wider_column else own
