"""Hashes and counts n-grams, in compiled loops once a process has enough text to repay them.

Loading numba takes as long as NumPy takes for two million characters, so a single question is
answered without it. Both ways give the same numbers.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from raypan.tasks.verification.stylometry import ngrams

_WORTH_COMPILING = 2_000_000  # Characters.


class SparseCounts(NamedTuple):
    """The counts of the n-grams that one text has."""

    columns: np.ndarray  # Those of the vocabulary's n-grams that it has, in order of appearance.
    counts: np.ndarray
    totals: np.ndarray  # For each block, how many n-grams it has, known or not.
    words: np.ndarray  # The hashes of all its words and marks, known or not.


class NgramCounter:
    def __init__(self, patience: float = _WORTH_COMPILING) -> None:
        self._patience = patience  # The characters that are left to NumPy.

    def hashed(self, text: str, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all blocks' n-grams end to end, and how many each block has.

        `common` is sorted.
        """
        self._patience -= len(text)
        if self._patience < 0:
            found: tuple[np.ndarray, np.ndarray] = _compiled().hashed(text, common)
            return found
        blocks = ngrams.hashed(text, common)
        return np.concatenate(blocks).astype(np.uint32), np.array(list(map(len, blocks)))

    def count(self, text: str, common: np.ndarray, places: np.ndarray, size: int) -> SparseCounts:
        """Count a text's known n-grams in `size` columns.

        `places` has each hash's column plus one, or 0.
        """
        hashes, totals = self.hashed(text, common)
        words = hashes[: totals[0]].copy()  # A view would keep all the n-grams in memory.
        if self._patience < 0:
            columns, counts = _compiled().tally(hashes, places, size)
            return SparseCounts(columns, counts, totals, words)
        found, first = places[hashes], np.full(size + 1, len(hashes))
        np.minimum.at(first, found, np.arange(len(hashes)))
        distinct = found[np.sort(first[1:][first[1:] < len(hashes)])].astype(np.int32)
        counts = np.bincount(found)[distinct].astype(np.int32)
        return SparseCounts(distinct - 1, counts, totals, words)


def _compiled() -> Any:
    return import_module("raypan.tasks.verification.stylometry.compiled")


COUNTER = NgramCounter()
COMPILED_COUNTER = NgramCounter(patience=-1)
