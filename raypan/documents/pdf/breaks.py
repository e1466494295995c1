"""Where one paragraph ends and the next begins, by how their lines are set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from raypan.documents import sections
from raypan.documents.blocks import LIST_MARK, SUPERSCRIPTS, ends_sentence
from raypan.documents.pdf.margins import Body

BULLETS = "•◦▪●‣\uf0b7\uf0a7"

_RAISED = regex.compile(f"[{SUPERSCRIPTS}]")
_BREAKS_OFF = regex.compile(rf"(?r)[-\u2013\u2014,][\p{{Pf}}\"']+[{SUPERSCRIPTS}]*\Z")
_FAR = 4  # In ems: more room than a program leaves in a full line.


@dataclass
class Placed:
    """A line, measured against its column."""

    text: str
    size: float
    indent: float
    room: float  # Between its end and the margin.
    first_word: float  # Its width.
    step: float | None  # Down from the line before, unless it begins a column.
    is_italic: bool

    @property
    def may_end(self) -> bool:
        """Return whether its words could be a paragraph's last."""
        return ends_sentence(self.text) or bool(_BREAKS_OFF.match(self.text))


def _is_heading(line: Placed) -> bool:
    return bool(sections.HEADING.fullmatch(line.text))


class Breaks:
    """Finds where paragraphs begin. It learns how full a line is from those in mid-sentence."""

    def __init__(self, lines: Sequence[Placed], body: Body) -> None:
        self._em, self._leading = em, _ = body
        within = [
            (line, after)
            for line, after in pairwise(lines)
            if line.indent < 1 and line.room < 12 * em
            if not line.may_end and not after.text[0].isupper()
        ]
        rooms = sorted(line.room for line, _ in within)
        spare = sorted(line.room - after.first_word for line, after in within)
        self._is_justified = len(rooms) > 4 and rooms[len(rooms) * 4 // 5] < em / 4
        self._slack = max(spare[len(spare) * 9 // 10] if spare else 0, 0) + em / 2
        inside = [(line, after) for line, after in pairwise(lines) if after.step is not None]
        firsts = [after for line, after in inside if self._is_short([line], after, _FAR)]
        shown = [each for each in firsts if self._is_spaced([], each) or each.indent > em / 2]
        self._are_shown = len(firsts) > 1 and len(shown) > 0.75 * len(firsts)

    def is_before(self, line: Placed, paragraph: Sequence[Placed], following: Placed) -> bool:
        """Return whether a line begins a new paragraph."""
        last, em = paragraph[-1], self._em
        if abs(line.size - last.size) > 0.08 * em or line.text[0] in BULLETS:
            return True
        goes_on = line.text[0].islower() and not ends_sentence(last.text)
        if self._is_spaced(paragraph, line):
            is_past_figure = (line.step or 0) > 3 * self._leading and last.room < 6 * em
            return not (goes_on and is_past_figure)
        if goes_on:
            return False
        if _is_heading(line) or (_is_heading(last) and not paragraph[1:]):
            return True
        if not last.may_end:
            return self._is_short(paragraph, line, _FAR)
        if self._is_indented(paragraph, line, following):
            return True
        would_show = self._are_shown and line.step is not None and line.indent < em / 2
        return self._is_short(paragraph, line, _FAR if would_show else 0)

    def _is_indented(self, paragraph: Sequence[Placed], line: Placed, following: Placed) -> bool:
        """Whether the indents show a first line, or the start or end of an indented block."""
        last, least = paragraph[-1], self._em / 2
        if line.indent - last.indent > least:
            return bool(paragraph[1:]) or not LIST_MARK.match(last.text)
        if last.indent - line.indent > least:
            return bool(paragraph[1:])
        if line.may_end:
            return line.indent > least and not paragraph[1:]
        return line.indent - following.indent > least

    def _is_spaced(self, paragraph: Sequence[Placed], line: Placed) -> bool:
        """A quotation may have closer lines, and a superscript may push its line down."""
        steps = [each.step for each in paragraph[1:][-3:] if each.step and each.step > each.size]
        usual = max(steps, default=self._leading * max(line.size / self._em, 1))
        leeway = self._em * (0.4 if _RAISED.search(line.text) else 0.2)
        return line.step is not None and line.step > usual + leeway

    def _is_short(self, paragraph: Sequence[Placed], after: Placed, ems: float) -> bool:
        """Whether the next word would have fitted. An indented block has a margin of its own."""
        last, em = paragraph[-1], self._em
        room = last.room
        if min(last.indent, after.indent) > em / 2 and abs(last.indent - after.indent) < em / 2:
            room -= min(after.room, last.indent, *(each.room for each in paragraph[-8:]))
        if self._is_justified and not ems:
            return room > em / 2
        return room - after.first_word > self._slack + ems * em
