"""The n-grams that a model counts, and a text's profile in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from raypan.verification.stylometry.ngrams import BITS, BLOCKS, commonest_tokens, hashed

_UNMASKED = 150


@dataclass(frozen=True)
class Profiles:
    """For each text, the square roots of its n-grams' shares: in the whole, and in each half."""

    roots: np.ndarray  # (texts, 3, n-grams)
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: slice | np.ndarray) -> "Profiles":
        return Profiles(self.roots[rows], self.lengths[rows])


@dataclass(frozen=True)
class Vocabulary:
    common: np.ndarray  # The tokens that masking leaves.
    ngrams: np.ndarray
    blocks: np.ndarray  # The block of each n-gram.

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        """The n-grams that most of these cleaned texts have."""
        common = commonest_tokens(texts, _UNMASKED)
        frequencies = np.zeros((len(BLOCKS), 2**BITS), np.int32)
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

    def profiles(self, texts: Sequence[str]) -> Profiles:
        """Of cleaned texts."""
        roots = np.empty((len(texts), 3, len(self.ngrams)), np.float16)
        for row, text in enumerate(texts):
            middle = max(text.rfind(" ", len(text) // 3, len(text) // 2), 0) or len(text) // 2
            halves = self._count(text[:middle]), self._count(text[middle:].lstrip())
            counts, totals = (np.stack([a + b, a, b]) for a, b in zip(*halves, strict=True))
            roots[row] = np.sqrt(counts / np.maximum(totals, 1)[:, self.blocks])
        return Profiles(roots, np.array([len(text) for text in texts]))

    def _count(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """How often each kept n-gram occurs, and how many n-grams each block has in all."""
        found = hashed(text, self.common)
        counts = np.bincount(self._columns[np.concatenate(found)], minlength=len(self.ngrams) + 1)
        return counts[1:], np.array([len(ngrams) for ngrams in found])

    @cached_property
    def _columns(self) -> np.ndarray:
        columns = np.zeros(2**BITS, np.uint16)
        columns[self.ngrams] = np.arange(len(self.ngrams)) + 1
        return columns
