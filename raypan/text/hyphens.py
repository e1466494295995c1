"""Mends the words that were broken at a line's end."""

from collections import Counter
from statistics import median

import regex

from raypan.text.characters import HYPHENS, SOFT_HYPHEN

_SOFT_BREAK = regex.compile(rf"{SOFT_HYPHEN}[ \t\r]*\n\s*")
_BREAK = rf"[{HYPHENS}](?:[ \t\r]*(?P<end>\n)[ \t\r\n]{{0,80}}| )"
_BROKEN_WORD = regex.compile(rf"\b(?P<head>\p{{L}}+){_BREAK}(?P<tail>\p{{L}}+)")
_HYPHEN_AND_GAP = regex.compile(rf"[{HYPHENS}](?<=\p{{L}}.)\s")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_FEWEST_HYPHENS = 3
_WORD_WIDTH = 8  # A line of 80 characters ends at about one in ten of a text's own hyphens.


def without_soft_breaks(text: str) -> str:
    """Join the lines that end in a soft hyphen."""
    return _SOFT_BREAK.sub("", text) if SOFT_HYPHEN in text else text


def dehyphenated(text: str) -> str:
    """Remove end-of-line hyphenation. The text's other words show which hyphens are real."""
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
