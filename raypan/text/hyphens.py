"""Mends the words that were broken at a line's end."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import regex

from raypan.text.characters import HYPHENS, SOFT_HYPHEN, UNSPACED_WITH_MARKS

_SOFT_BREAK = regex.compile(rf"{SOFT_HYPHEN}[ \t\r]*\n\s*")
_BREAK = rf"[{HYPHENS}](?:[ \t\r]*(?P<end>\n)[ \t\r\n]{{0,80}}| )"
_BROKEN_WORD = regex.compile(rf"\b(?P<head>\p{{L}}+){_BREAK}(?P<tail>\p{{L}}+)")
_HYPHEN_AND_GAP = regex.compile(rf"[{HYPHENS}](?<=\p{{L}}.)\s")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_FEWEST_HYPHENS = 3
_WORD_WIDTH = 8  # A line of 80 characters ends at about one in ten of a text's own hyphens.
_WORD_WITH_MARKS = regex.compile(r"[\p{L}\p{M}]+(?:[-\u2010][\p{L}\p{M}]+)*")
_HEAD = regex.compile(r"(?r)([\p{L}\p{M}]+)[-\u2010]\Z")
_TAIL = regex.compile(r"[\p{L}\p{M}]+")
_CONJUNCTIONS = ("and", "or", "und", "oder")  # As in "pre- and post-war".
_BEGINNINGS = ("any", "every", "for", "how", "out", "over", "some", "there", "under", "with")
_ENDINGS = ("ing", "ings", "ed", "ly", "ness", "ment", "ments", "tion", "tions", "ous", "ful")
_TYPESET_WORD_WIDTH = 6  # As above, for a printed line of 60 characters.
_ENDS_IN_DASH = regex.compile(r"(?r)\S(?:[\u2013\u2014]|--)\Z")
_OPENS_WITH_DASH = regex.compile(r"\u2014\w")
_UNSPACED = regex.compile(f"[{UNSPACED_WITH_MARKS}]{{2}}")


def without_soft_breaks(text: str) -> str:
    """Join the lines that end in a soft hyphen."""
    return _SOFT_BREAK.sub("", text) if SOFT_HYPHEN in text else text


def dehyphenated(text: str) -> str:
    """Remove end-of-line hyphenation. The text's other words show which hyphens are real."""
    if text.count("-") + text.count("\u2010") < _FEWEST_HYPHENS:
        return text
    if len(_HYPHEN_AND_GAP.findall(text)) < _FEWEST_HYPHENS:
        return text
    broken = list(_BROKEN_WORD.finditer(text))
    words = Counter(_WORD.findall(_BROKEN_WORD.sub(" ", text).lower()))
    attested = sum((each["head"] + each["tail"]).lower() in words for each in broken)
    at_ends = sum(bool(each["end"]) for each in broken)
    hyphens = at_ends + sum(count * word.count("-") for word, count in words.items())
    width = median(len(line) for line in text.split("\n") if line)
    by_chance = hyphens * min(_WORD_WIDTH / width, 0.3)
    is_typeset = at_ends >= max(_FEWEST_HYPHENS, by_chance + 2 * by_chance**0.5)
    is_flattened = attested >= max(_FEWEST_HYPHENS, len(broken) / 5)

    def mended(match: regex.Match[str]) -> str:
        head, tail = match["head"], match["tail"]
        if not (is_flattened or (is_typeset and match["end"])):
            return match[0]
        parts = head.lower(), tail.lower()
        is_compound = "-".join(parts) in words or all(len(p) > 3 and p in words for p in parts)
        is_compound |= head[-1].islower() and tail[0].isupper()
        return f"{head}-{tail}" if is_compound and "".join(parts) not in words else head + tail

    return _BROKEN_WORD.sub(mended, text)


def space_between(line: str, after: str) -> str:
    """Return what a line's end stands for. Some scripts have no spaces, nor have most dashes."""
    if _UNSPACED.match(line[-1:] + after[:1]):
        return ""
    is_dash = _ENDS_IN_DASH.match(line) or _OPENS_WITH_DASH.match(after)
    return "" if is_dash else " "


class Joiner:
    """Joins a document's lines. Its other words show whose a hyphen is."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._words, self._compounds = set[str](), Counter[tuple[str, str]]()
        is_tail = False
        for line in lines:
            is_broken = bool(_HEAD.match(line))
            for word in _WORD_WITH_MARKS.findall(line.lower())[is_tail : -1 if is_broken else None]:
                self._words.update(pieces := regex.split("[-\u2010]", word))
                self._compounds.update(pairwise(pieces))
            is_tail = is_broken
        broken = [parts for pair in pairwise(lines) if (parts := _broken(*pair))]
        whole = sum((h + t).lower() in self._words or t in _ENDINGS for h, t in broken)
        width = sum(map(len, lines)) / max(len(lines), 1)
        by_chance = (self._compounds.total() + len(broken)) * min(
            _TYPESET_WORD_WIDTH / (width or 1), 0.3
        )
        is_frequent = len(broken) > by_chance + (0 if whole else 2.5 * by_chance**0.5)
        self._is_hyphenated = is_frequent or 4 * whole > len(broken)

    def joined(self, lines: Sequence[str]) -> str:
        """Return a paragraph's lines as one."""
        return "".join(self._ended(*pair) for pair in pairwise(lines)) + lines[-1]

    def _ended(self, line: str, after: str) -> str:
        if line.endswith(SOFT_HYPHEN):
            return line[:-1]
        if parts := _broken(line, after):
            head, tail = parts
            if tail in _CONJUNCTIONS and (head + tail).lower() not in self._words:
                return f"{line} "
            return line if self._is_authors(head, tail) else line[:-1]
        ends_in_hyphen = regex.match(r"(?r)\S[-\u2010]\Z", line)
        return line if ends_in_hyphen else line + space_between(line, after)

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
