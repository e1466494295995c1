"""Joins a paragraph's lines. A hyphen at a line's end is the typesetter's or the author's."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import regex

from raypan.text.repairs import without_unspaced_wraps

_WORD = regex.compile(r"[\p{L}\p{M}]+(?:[-\u2010][\p{L}\p{M}]+)*")
_HEAD = regex.compile(r"(?r)([\p{L}\p{M}]+)[-\u2010]\Z")
_TAIL = regex.compile(r"[\p{L}\p{M}]+")
_CONJUNCTIONS = ("and", "or", "und", "oder")  # As in "pre- and post-war".
_BEGINNINGS = ("any", "every", "for", "how", "out", "over", "some", "there", "under", "with")
_ENDINGS = ("ing", "ings", "ed", "ly", "ness", "ment", "ments", "tion", "tions", "ous", "ful")
_WORD_WIDTH = 6  # A line of 60 characters ends at about one in ten of the author's hyphens.


def space_between(line: str, after: str) -> str:
    """Return what a line's end stands for. Some scripts have no spaces, nor have most dashes."""
    is_unspaced = "\n" not in without_unspaced_wraps(f"{line[-1:]}\n{after[:1]}")
    is_dash = line.endswith(("\u2013", "\u2014", "--")) and regex.match(r"(?r)\S(?:--|[^-])\Z", line)
    return "" if is_unspaced or is_dash or (after[:1] == "\u2014" and after[1:2].isalnum()) else " "


class Joiner:
    """Joins a document's lines. Its other words show whose a hyphen is."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._words, self._compounds = set[str](), Counter[tuple[str, str]]()
        is_tail = False
        for line in lines:
            is_broken = bool(_HEAD.match(line))
            for word in _WORD.findall(line.lower())[is_tail : -1 if is_broken else None]:
                self._words.update(pieces := regex.split("[-\u2010]", word))
                self._compounds.update(pairwise(pieces))
            is_tail = is_broken
        broken = [parts for pair in pairwise(lines) if (parts := _broken(*pair))]
        whole = sum((h + t).lower() in self._words or t in _ENDINGS for h, t in broken)
        width = sum(map(len, lines)) / max(len(lines), 1)
        by_chance = (self._compounds.total() + len(broken)) * min(_WORD_WIDTH / (width or 1), 0.3)
        is_frequent = len(broken) > by_chance + (0 if whole else 2.5 * by_chance**0.5)
        self._is_hyphenated = is_frequent or 4 * whole > len(broken)

    def joined(self, lines: Sequence[str]) -> str:
        """Return a paragraph's lines as one."""
        return "".join(self._ended(*pair) for pair in pairwise(lines)) + lines[-1]

    def _ended(self, line: str, after: str) -> str:
        if line.endswith("\xad"):
            return line[:-1]
        if parts := _broken(line, after):
            head, tail = parts
            if tail in _CONJUNCTIONS and (head + tail).lower() not in self._words:
                return f"{line} "
            return line if self._is_authors(head, tail) else line[:-1]
        return (
            line if regex.match(r"(?r)\S[-\u2010]\Z", line) else line + space_between(line, after)
        )

    def _is_authors(self, head: str, tail: str) -> bool:
        if head[-1].islower() and tail[0].isupper():
            return True
        head, tail = head.lower(), tail.lower()
        if head + tail in self._words or (head, tail) in self._compounds:
            return (head, tail) in self._compounds
        if tail in _ENDINGS or (self._is_hyphenated and head in _BEGINNINGS):
            return False
        are_words = all(len(each) > 2 and each in self._words for each in (head, tail))
        are_words |= len(head) > 4 and len(tail) > 5 and head in self._words
        return are_words or head == "self" or not self._is_hyphenated


def _broken(line: str, after: str) -> tuple[str, str] | None:
    head, tail = _HEAD.match(line), _TAIL.match(after)
    return (head[1], tail[0]) if head and tail else None
