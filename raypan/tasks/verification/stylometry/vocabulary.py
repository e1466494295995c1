"""The n-grams that a model counts, and their counts in texts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.tasks.verification.stylometry.counter import COUNTER, NgramCounter, SparseCounts
from raypan.tasks.verification.stylometry.ngrams import BITS, BLOCKS, commonest_tokens

_UNMASKED = 150
_TEXTS_FOR_TOKENS = 4000
_SIZES = tuple(block.size for block in BLOCKS)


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
        """Return each text's length in characters, give or take two."""
        return np.maximum(self.totals[:, -1], 1)

    @property
    def coverage(self) -> np.ndarray:
        """Return the share of each text's n-grams that the vocabulary has."""
        return np.asarray(self.ngrams.sum(1) / np.maximum(self.totals.sum(1), 1))


@dataclass(frozen=True)
class Vocabulary:
    """The n-grams that a model counts, as hashes from which no text can be read back."""

    common: np.ndarray  # The tokens that masking leaves.
    ngrams: np.ndarray
    blocks: np.ndarray  # The block of each n-gram.

    @classmethod
    def fit(
        cls, texts: Sequence[str], sizes: Sequence[int] = _SIZES, counter: NgramCounter = COUNTER
    ) -> Self:
        """Choose the n-grams that most of these texts have, up to each block's entry in `sizes`."""
        common = commonest_tokens(texts[:_TEXTS_FOR_TOKENS], _UNMASKED)
        frequencies, ordered = np.zeros((len(BLOCKS), 2**BITS), np.int16), np.sort(common)
        for text in texts:
            hashes, totals = counter.hashed(text, ordered)
            places = np.repeat(np.arange(len(BLOCKS)) << BITS, totals) + hashes
            frequencies.ravel()[places] += 1  # Once, however often an index is repeated.
        chosen = []
        for size, frequency in zip(sizes, frequencies, strict=True):
            seen = np.flatnonzero(frequency > 1)
            chosen.append(seen[np.argsort(-frequency[seen], kind="stable")[:size]])
            frequencies[:, chosen[-1]] = 0  # A hash belongs to one block.
        blocks = np.repeat(np.arange(len(BLOCKS)), [len(each) for each in chosen])
        return cls(common, np.concatenate(chosen), blocks)

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**load(content))

    def to_safetensors(self) -> bytes:
        return save(asdict(self))

    def sparse(self, text: str, counter: NgramCounter = COUNTER) -> SparseCounts:
        return counter.count(text, self._ordered_common, self._places, len(self.ngrams))

    def count(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return how often each kept n-gram occurs, and how many n-grams each block has in all."""
        found, counts = self.sparse(text), np.zeros(len(self.ngrams), np.int64)
        counts[found.columns] = found.counts
        return counts, found.totals

    def counts(self, texts: Sequence[str]) -> Counts:
        """Count the n-grams of texts no longer than a window, so that a count fits in 16 bits."""
        ngrams = np.zeros((len(texts), len(self.ngrams)), np.uint16)
        totals = np.empty((len(texts), len(BLOCKS)), np.int64)
        for row, text in enumerate(texts):
            found = self.sparse(text)
            ngrams[row, found.columns], totals[row] = found.counts, found.totals
        return Counts(ngrams, totals)

    def halves(self, texts: Sequence[str]) -> tuple[Counts, Counts]:
        parts = list(map(halves_of, texts))
        return self.counts([each[0] for each in parts]), self.counts([each[1] for each in parts])

    @cached_property
    def _ordered_common(self) -> np.ndarray:
        return np.sort(self.common)

    @cached_property
    def _places(self) -> np.ndarray:
        places = np.zeros(2**BITS, np.uint16 if len(self.ngrams) < 2**16 else np.uint32)
        places[self.ngrams] = np.arange(len(self.ngrams)) + 1
        return places


def halves_of(text: str) -> tuple[str, str]:
    middle = max(text.rfind(" ", len(text) // 3, len(text) // 2), 0) or len(text) // 2
    return text[:middle], text[middle:].lstrip()
