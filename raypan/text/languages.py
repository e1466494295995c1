"""Tells when two texts are of such different kinds that their authors cannot be compared.

Among texts in one language, two in another would otherwise look like one author's.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import regex

from raypan.text.characters import UNSPACED
from raypan.text.traits import middle, traits_of
from raypan.utils.notices import Notice, TextCode

_WORD = regex.compile(rf"[{UNSPACED}]|[^\W\d{UNSPACED}]+")
_SAMPLED, _COMMON_WORDS = 10_000, 200
_LENGTHS, _LEAST_COSINES = (500, 3000), (0.08, 0.2)  # Short texts have fewer words in common.


@dataclass(frozen=True)
class LanguageProfile:
    """What shows a text's language and its kind of writing."""

    words: dict[str, float]  # A unit vector of the commonest, which are those of its language.
    length: int
    is_punctuated: bool

    @classmethod
    def of(cls, text: str) -> Self:
        counts = Counter(_WORD.findall(middle(text, _SAMPLED).casefold()))
        common = counts.most_common(_COMMON_WORDS)
        size = sum(count**2 for _, count in common) ** 0.5
        words = {word: count / size for word, count in common}
        return cls(words, len(text), "no punctuation" not in traits_of(text))

    def mismatch(self, other: "LanguageProfile", name: str) -> Notice | None:
        """Return why this text cannot be compared with the other, which has that name."""
        shared = self.words.keys() & other.words.keys()
        cosine = sum(self.words[word] * other.words[word] for word in shared)
        if cosine < np.interp(min(self.length, other.length), _LENGTHS, _LEAST_COSINES):
            return TextCode.OTHER_LANGUAGE(other=name)
        if self.is_punctuated != other.is_punctuated:
            code = TextCode.PUNCTUATED if self.is_punctuated else TextCode.UNPUNCTUATED
            return code(other=name)
        return None
