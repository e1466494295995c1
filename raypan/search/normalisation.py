"""Score normalisation against a cohort, which is a random sample of the accounts.

Some accounts resemble everybody, and some belong to a niche whose members all resemble each other.
So a cosine is divided by both accounts' spreads among the cohort (S-norm, from speaker
verification), and each account pays an offset for having close neighbours there (as in CSLS).
All of that is folded into the vectors, so that a score is still one inner product.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raypan.search.accounts import unit
from raypan.utils.pipeline import chunks

FEWEST_ACCOUNTS = 20  # With fewer, scores are plain cosines, and there is no threshold.

_SHARPNESS = 3  # Of the soft maximum of an account's scores with the cohort.
_CEILING = 3.5  # A higher score counts as this in the soft maximum.
_SAME_PERSON = 6  # Standard deviations. Else one author's many accounts would hide each other.
_LEAST_SPREAD = 0.5  # Of the cohort's median.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Cohort:
    """The accounts that every score is normalised against."""

    centre: np.ndarray
    vectors: np.ndarray  # Centred, and of length 1.
    keys: np.ndarray  # Sorted.
    spreads: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, keys: np.ndarray) -> Self:
        keys, places = np.unique(keys, return_index=True)
        if len(keys) < FEWEST_ACCOUNTS:
            return cls(np.zeros(vectors.shape[1], np.float32), vectors[:0], keys[:0], np.empty(0))
        centre = vectors[places].mean(0)
        centred = unit(vectors[places] - centre)
        unscaled = cls(centre, centred, keys, np.zeros(len(keys), np.float32))
        return cls(centre, centred, keys, unscaled._spreads(*unscaled._cosines(centred, keys)))

    def normalised(self, vectors: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return rows such that a score is one account's, `as_queries`, times the other's."""
        rows = np.zeros((len(vectors), len(self.centre) + 2), np.float32)
        rows[:, -1] = 1
        for out, own, some in zip(*(chunks(x, _ROWS_AT_ONCE) for x in (rows, keys, vectors))):  # noqa: B905
            out[:, :-2] = centred = unit(some - self.centre)
            if len(self.keys):
                scales, offsets = self._scales_and_offsets(centred, own)
                out[:, :-2] *= scales[:, None]
                out[:, -2] = -offsets
        return rows

    def _scales_and_offsets(
        self, centred: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores, counts = self._cosines(centred, keys)
        scales = self._spreads(scores, counts) ** -0.5
        scores *= (_SHARPNESS * self.spreads**-0.5)[None]
        scores *= scales[:, None]
        means = scores.sum(1) / counts / _SHARPNESS
        np.exp(np.minimum(scores, _SHARPNESS * _CEILING, out=scores), out=scores)
        total = np.maximum(scores.sum(1) - (len(self.keys) - counts), 1)  # A cleared cell is now 1.
        highs = np.log(total / counts) / _SHARPNESS - _SHARPNESS / 2  # Zero for normal scores.
        return scales, (means + highs) / 2

    def _cosines(self, centred: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the cohort, and how many of each row count. Cleared are the cells that may be the
        same person's: the account itself, its nearest neighbour, and any others far above the rest.
        """
        cosines, places = centred @ self.vectors.T, self.keys.searchsorted(keys)
        is_member = self.keys.take(places, mode="clip") == keys
        cosines[is_member, places[is_member]] = 0
        cosines[np.arange(len(keys)), cosines.argmax(1)] = 0
        lower = np.minimum(cosines, 0)  # Such accounts do not widen this half.
        spreads = np.sqrt(2 * np.vecdot(lower, lower) / len(self.keys))
        is_outlier = cosines > _SAME_PERSON * spreads[:, None]
        cosines[is_outlier] = 0
        counts = len(self.keys) - 1 - is_member - np.count_nonzero(is_outlier, 1)
        return cosines, counts.clip(1).astype(np.float32)

    def _spreads(self, cosines: np.ndarray, counts: np.ndarray) -> np.ndarray:
        variances = np.vecdot(cosines, cosines) / counts - (cosines.sum(1) / counts) ** 2
        least = max(_LEAST_SPREAD * float(np.median(self.spreads)), 1e-4)
        return np.asarray(np.sqrt(np.maximum(variances, least**2)))


def as_queries(rows: np.ndarray) -> np.ndarray:
    """Swap the last two columns, so that each side's offset meets the other side's 1."""
    return np.concatenate([rows[:, :-2], rows[:, :-3:-1]], 1)
