"""Finds the scripts that a text is written in. Model folders store the names that this gives."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cache

import numpy as np
import regex

from raypan.text.characters import code_points

_SCRIPTS = """Latin Cyrillic Greek Armenian Georgian Hebrew Arabic Syriac Thaana Ethiopic Devanagari
Bengali Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala Thai Lao Khmer Myanmar
Tibetan Mongolian Han Hiragana Katakana Hangul Cherokee Canadian_Aboriginal Tifinagh"""
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>\p{{Script={name}}})" for name in _SCRIPTS.split()))
_FAMILIES = {name: name.partition("_")[0].upper() for name in [*_SCRIPTS.split(), "Other"]}
_FAMILIES |= dict.fromkeys(("Han", "Hiragana", "Katakana"), "CJK")  # One text mixes them.
_LEAST_SHARE = 0.05  # Of the letters: a few quotations do not make a script familiar.
_MOST_FOREIGN = 0.2
_NO_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())


def count_letters(text: str) -> Counter[str]:
    """Count a text's letters by their Unicode script, such as Latin. Rare ones count as Other."""
    if text.isascii():
        return +Counter(Latin=len(text.encode().translate(None, _NO_LETTERS)))
    counts, letters = np.bincount(code_points(text)), Counter[str]()
    for code in np.flatnonzero(counts).tolist():
        if script := _script(chr(code)):
            letters[script] += int(counts[code])
    return letters


def scripts_of(text: str) -> list[str]:
    """Return the families of scripts that a text is written in, such as LATIN or CJK."""
    letters = _count_families(text)
    least = _LEAST_SHARE * letters.total()
    return sorted(family for family, count in letters.items() if count >= least)


def is_foreign(text: str, familiar: Collection[str]) -> bool:
    """Return whether much of a text is in other families of scripts than these."""
    if text.isascii() and "LATIN" in familiar:
        return False
    # A stored model may name a rare script.
    familiar = {each if each in _FAMILIES.values() else "OTHER" for each in familiar}
    letters = _count_families(text)
    foreign = sum(count for family, count in letters.items() if family not in familiar)
    return foreign > _MOST_FOREIGN * letters.total()


def _count_families(text: str) -> Counter[str]:
    families = Counter[str]()
    for script, count in count_letters(text).items():
        families[_FAMILIES[script]] += count
    return families


@cache
def _script(character: str) -> str | None:
    if not character.isalpha():
        return None
    match = _SCRIPT.match(unicodedata.normalize("NFKD", character))
    return match.lastgroup if match else "Other"
