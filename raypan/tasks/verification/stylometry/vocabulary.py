"""The n-grams that a model counts, and their counts in texts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.tasks.verification.stylometry.ngrams import BITS, BLOCKS, commonest_tokens, hashed

_UNMASKED = 150


@dataclass(frozen=True)
class Counts:
    ngrams: np.ndarray  # For each text, how often it has each n-gram of the vocabulary.
    totals: np.ndarray  # For each text and block, how many n-grams it has, known or not.

    def __len__(self) -> int:
        return len(self.totals)

    def __getitem__(self, rows: slice | np.ndarray) -> "Counts":
        return Counts(self.ngrams[rows], self.totals[rows])

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.ngrams + other.ngrams, self.totals + other.totals)

    @property
    def lengths(self) -> np.ndarray:
        """In characters, give or take two."""
        return np.maximum(self.totals[:, -1], 1)

    @property
    def coverage(self) -> np.ndarray:
        """The share of each text's n-grams that the vocabulary has."""
        return np.asarray(self.ngrams.sum(1) / np.maximum(self.totals.sum(1), 1))


@dataclass(frozen=True)
class Vocabulary:
    """It holds hashes, from which no text can be read back."""

    common: np.ndarray  # The tokens that masking leaves.
    ngrams: np.ndarray
    blocks: np.ndarray  # The block of each n-gram.

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        """The n-grams that most of these texts have."""
        common = commonest_tokens(texts, _UNMASKED)
        frequencies = np.zeros((len(BLOCKS), 2**BITS), np.int16)
        for text in texts:
            for frequency, ngrams in zip(frequencies, hashed(text, common), strict=True):
                frequency[ngrams] += 1  # Once, however often an index is repeated.
        chosen = []
        for block, frequency in zip(BLOCKS, frequencies, strict=True):
            seen = np.flatnonzero(frequency > 1)
            chosen.append(seen[np.argsort(-frequency[seen], kind="stable")[: block.size]])
            frequencies[:, chosen[-1]] = 0  # A hash belongs to one block.
        blocks = np.repeat(np.arange(len(BLOCKS)), [len(each) for each in chosen])
        return cls(common, np.concatenate(chosen), blocks)

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**load(content))

    def to_safetensors(self) -> bytes:
        return save(asdict(self))

    def count(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """How often each kept n-gram occurs, and how many n-grams each block has in all."""
        found = hashed(text, self.common)
        counts = np.bincount(self._columns[np.concatenate(found)], minlength=len(self.ngrams) + 1)
        return counts[1:], np.array([len(ngrams) for ngrams in found])

    def counts(self, texts: Sequence[str]) -> Counts:
        """The texts must be no longer than a window, so that a count fits in 16 bits."""
        ngrams = np.empty((len(texts), len(self.ngrams)), np.uint16)
        totals = np.empty((len(texts), len(BLOCKS)), np.int64)
        for row, text in enumerate(texts):
            ngrams[row], totals[row] = self.count(text)
        return Counts(ngrams, totals)

    def halves(self, texts: Sequence[str]) -> tuple[Counts, Counts]:
        parts = list(map(halves_of, texts))
        return self.counts([each[0] for each in parts]), self.counts([each[1] for each in parts])

    @cached_property
    def _columns(self) -> np.ndarray:
        columns = np.zeros(2**BITS, np.uint16)
        columns[self.ngrams] = np.arange(len(self.ngrams)) + 1
        return columns


def halves_of(text: str) -> tuple[str, str]:
    middle = max(text.rfind(" ", len(text) // 3, len(text) // 2), 0) or len(text) // 2
    return text[:middle], text[middle:].lstrip()
