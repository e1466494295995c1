"""Splitting prose into paragraphs, and undoing line wrapping."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import Literal

import regex

from raypan.text.characters import visible, without_surrogates
from raypan.text.repairs import without_unspaced_wraps

Reading = Literal["blank-lines", "lines"]
READINGS = {"blank-lines": "blank lines between paragraphs", "lines": "one paragraph a line"}

_WIDEST_WRAP = 200
# A wrap falls on a space, or else after a hyphen or beside a dash, where no space belongs.
_WRAPPED_IN_A_WORD = re.compile(
    r"(?:(?<=\w-)|(?<=[^\s-]--))[ \t\r]*\n[ \t]*(?=\w)|(?<=\S)[ \t\r]*\n[ \t]*(?=--\w)"
)
_LINE_END = re.compile(r"\r*\n|\r")
_SEPARATOR = re.compile("[\x85\u2028\u2029]")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}:\u2026\u037e\u0f0d]\W{0,3}$")


@dataclass(frozen=True)
class Paragraph:
    """A paragraph on one line, with the numbers of the lines that it came from."""

    first_line: int
    last_line: int
    text: str


def unwrapped(text: str) -> str:
    """Return a text as one line, with single spaces."""
    return " ".join(_WRAPPED_IN_A_WORD.sub("", without_unspaced_wraps(_plain(text))).split())


def reading_of(text: str) -> Reading:
    """Guess what separates paragraphs: blank lines, unless the lines are too long to be wrapped.

    Without blank lines each line is a paragraph, unless most lines end inside a sentence.
    """
    lines = visible("\n".join(line for _, line in _lines(text))).strip().split("\n")
    lines = [line.strip() for line in lines]
    breaks = [(line, after) for line, after in pairwise(lines) if line and after]
    if not breaks:
        return "blank-lines"
    is_narrow = median(len(line) for line, _ in breaks) <= _WIDEST_WRAP
    if is_narrow and "" in lines:
        return "blank-lines"
    wraps = sum(not (_SENTENCE_END.search(a[-4:]) or b[0].isupper()) for a, b in breaks)
    return "blank-lines" if is_narrow and 2 * wraps > len(breaks) else "lines"


def paragraphs(text: str, reading: Reading) -> list[Paragraph]:
    """Split a text into unwrapped paragraphs."""
    runs = groupby(_lines(text), lambda each: bool(visible(each[1]).strip()))
    blocks = [list(run) for has_text, run in runs if has_text]
    if reading == "lines":
        blocks = [[line] for block in blocks for line in block]
    return list(map(_paragraph, blocks))


def _lines(text: str) -> list[tuple[int, str]]:
    """Number the lines as an editor does, which counts LF and CR but not Unicode's separators.

    The separator of paragraphs stands for a blank line.
    """
    return [
        (number, part)
        for number, line in enumerate(_LINE_END.split(_plain(text)), 1)
        for part in _SEPARATOR.split(line.replace("\u2029", "\u2029" * 2))
    ]


def _paragraph(lines: Sequence[tuple[int, str]]) -> Paragraph:
    return Paragraph(lines[0][0], lines[-1][0], unwrapped("\n".join(line for _, line in lines)))


def _plain(text: str) -> str:
    return without_surrogates(text).removeprefix("\ufeff")
