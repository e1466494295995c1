"""Finds the texts that a model has no grounds to judge."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Self

import numpy as np
import regex

from raypan.config.settings import Section
from raypan.tasks.verification.cleaning import clean
from raypan.utils.notices import Notice, TextCode

_SCRIPTS = """Latin Cyrillic Greek Armenian Georgian Hebrew Arabic Syriac Thaana Ethiopic Devanagari
Bengali Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala Thai Lao Khmer Myanmar
Tibetan Mongolian Han Hiragana Katakana Hangul Cherokee Canadian_Aboriginal Tifinagh"""
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>\p{{Script={name}}})" for name in _SCRIPTS.split()))
_LEAST_SHARE = 0.01  # Of the training texts' letters: a few quotations do not teach a script.
_FLOOR = 100  # Characters. Only a user's own setting goes below it.


class Screen(Section):
    scripts: tuple[str, ...]
    """The Unicode scripts of the training texts."""
    shortest: int
    """The fewest characters that a cleaned text may have."""

    @classmethod
    def fit(cls, texts: Iterable[str], shortest: int) -> Self:
        """A model that trains on texts near or below `shortest` accepts half their length."""
        lengths = []
        shares: dict[str, float] = {}
        for text in filter(None, map(clean, texts)):
            lengths.append(len(text))
            letters = _letters(text)
            for script, count in letters.items():
                shares[script] = shares.get(script, 0) + count / letters.total()
        least = _LEAST_SHARE * sum(shares.values())
        usual = int(np.quantile(lengths, 0.05)) if lengths else 0
        scripts = tuple(sorted(script for script, share in shares.items() if share >= least))
        return cls(scripts=scripts, shortest=min(shortest, usual // 2)).floored(shortest)

    def floored(self, setting: int) -> Self:
        """However short the training texts were, a few words are no evidence."""
        return self.model_copy(update={"shortest": max(self.shortest, min(setting, _FLOOR))})

    def refusal(self, text: str) -> Notice | None:
        """Return why a text cannot be judged, or None if it can."""
        text = clean(text)
        if not text:
            return TextCode.EMPTY()
        letters = _letters(text)
        if not letters:
            return TextCode.NO_LETTERS()
        if 2 * sum(letters[script] for script in self.scripts) < letters.total():
            return TextCode.UNKNOWN_SCRIPT()
        if len(text) < self.shortest:
            return TextCode.TOO_SHORT(length=len(text), least=self.shortest)
        return None


def _letters(text: str) -> Counter[str]:
    """How many letters each script has."""
    counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), np.uint32))
    letters: Counter[str] = Counter()
    for code in np.flatnonzero(counts).tolist():
        if script := _script(chr(code)):
            letters[script] += int(counts[code])
    return letters


@cache
def _script(character: str) -> str | None:
    if not character.isalpha():
        return None
    match = _SCRIPT.match(character)
    return match.lastgroup if match else "Other"
