"""Mends the words that the end of a line has cut in two."""

from collections import Counter
from itertools import pairwise
from statistics import median

import regex

# Scripts that put no spaces between words, so that a line may end anywhere.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"

_WIDE = rf"[{UNSPACED}\u3001-\u303f\u30fc\uff01-\uff60]"
_UNSPACED_WRAP = regex.compile(rf"(?<={_WIDE})[ \t\r]*\n[ \t]*(?={_WIDE})")
_SOFT_HYPHEN = regex.compile(r"\xad[ \t\r]*\n\s*")
_BREAK = r"[-\u2010](?:[ \t\r]*(?P<end>\n)[ \t\r\n]{0,80}| )"
_BROKEN_WORD = regex.compile(rf"\b(?P<head>\p{{L}}+){_BREAK}(?P<tail>\p{{L}}+)")
_HYPHEN_AND_GAP = regex.compile(r"[-\u2010](?<=\p{L}.)\s")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_FEWEST = 3
_WORD_WIDTH = 8  # A line of 80 characters ends at about one in ten of a text's own hyphens.


def without_soft_hyphens(text: str) -> str:
    return _SOFT_HYPHEN.sub("", text) if "\xad" in text else text


def unspaced(text: str) -> str:
    """Without the line ends inside a script that has no spaces."""
    return text if text.isascii() else _UNSPACED_WRAP.sub("", text)


def rejoined(text: str) -> str:
    """Without the line ends that stand for no space."""
    if "\n" not in text:
        return text
    text = unspaced(text)
    lines = text.replace("\r\n", "\n").split("\n")
    width = max(map(len, lines))
    full = [(line, after) for line, after in pairwise(lines) if len(line) == width]
    if len(full) < max(2 * _FEWEST, len(lines) // 3) or width < 20:
        return text
    # Justified lines are as wide as each other too, but none of them ends in a space.
    if not 0 < sum(line.endswith(" ") for line, _ in full) < len(full) / 2:
        return text
    return "".join(line if len(line) == width else f"{line}\n" for line in lines)


def dehyphenated(text: str) -> str:
    """Without a typesetter's hyphens. The text's other words say which hyphens are its own."""
    if len(_HYPHEN_AND_GAP.findall(text)) < _FEWEST:
        return text
    broken = list(_BROKEN_WORD.finditer(text))
    words = Counter(_WORD.findall(_BROKEN_WORD.sub(" ", text).lower()))
    attested = sum((each["head"] + each["tail"]).lower() in words for each in broken)
    at_ends = sum(bool(each["end"]) for each in broken)
    hyphens = at_ends + sum(count * word.count("-") for word, count in words.items())
    width = median(len(line) for line in text.split("\n") if line)
    by_chance = hyphens * min(_WORD_WIDTH / width, 0.3)
    is_typeset = at_ends >= max(_FEWEST, by_chance + 2 * by_chance**0.5)
    is_flattened = attested >= max(_FEWEST, len(broken) / 5)

    def mended(match: regex.Match[str]) -> str:
        head, tail = match["head"], match["tail"]
        if not (is_flattened or (is_typeset and match["end"])):
            return match[0]
        parts = head.lower(), tail.lower()
        is_compound = "-".join(parts) in words or all(len(p) > 3 and p in words for p in parts)
        is_compound |= head[-1].islower() and tail[0].isupper()
        return f"{head}-{tail}" if is_compound and "".join(parts) not in words else head + tail

    return _BROKEN_WORD.sub(mended, text)
