"""Score normalisation against a cohort, which is a random sample of the accounts.

Some accounts resemble everybody, and some belong to a niche whose members all resemble each other.
So a cosine is divided by how near both accounts' nearest neighbours in the cohort are (local
scaling: Zelnik-Manor and Perona, 2004). That is folded into the vectors, so that a score is still
one inner product.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean
from typing import Any, Self

import numpy as np
import pyarrow as pa

from raypan.search import codes, summaries
from raypan.search.accounts import name_keys
from raypan.search.pooling import unit
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import chunks

FEWEST_ACCOUNTS = 20  # With fewer, scores are plain cosines, and there is no threshold.
ENOUGH_KNOWN = 200  # With fewer, the new accounts help to show how different people score.

_NEIGHBOURS = 5
_SAME_PERSON = 6  # Standard deviations. Else one author's many accounts would hide each other.
_LEAST_SPREAD = 0.5  # Of the cohort's median.
_ROWS_AT_ONCE, _IN_CACHE = 256, 64


@dataclass(frozen=True)
class Normalised:
    """Judged accounts, as their codes and what turns each code into a row for scoring."""

    codes: np.ndarray
    norms: np.ndarray  # Each one's scale before it is centred, and its scale after.
    names: np.ndarray  # From `name_keys`.
    numbers: np.ndarray  # Their rows among all the accounts.
    centre: np.ndarray

    @classmethod
    def of(cls, judged: pa.Table, centre: np.ndarray, norms: np.ndarray, names: np.ndarray) -> Self:
        return cls(summaries.codes_of(judged), norms, names, np.arange(len(judged)), centre)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first, *others = [each for each in parts if len(each)] or parts[:1]
        columns = zip(*(each._columns() for each in (first, *others)), strict=True)
        own, norms, names, numbers = map(np.concatenate, columns)
        return cls(own, norms, names, numbers, first.centre)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Self:
        own, norms, names, numbers = (each[rows] for each in self._columns())
        return type(self)(own, norms, names, numbers, self.centre)

    def rows(self) -> np.ndarray:
        """Return rows whose inner products are the accounts' scores."""
        rows = np.empty((len(self), len(self.centre)), np.float32)
        every = rows, self.codes, self.norms
        for out, some, norms in zip(*(chunks(each, _IN_CACHE) for each in every), strict=True):
            np.multiply(codes.decode(some), norms[:, :1], out=out)
            out -= self.centre
            out *= norms[:, 1:]
        return rows

    def are_among(self, others: "Normalised") -> np.ndarray:
        """Return which of these accounts have the name of one of the others."""
        named = np.sort(self.names[self.names >= 0])
        return np.isin(self.names, others.names[isin_sorted(others.names, named)])

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.codes, self.norms, self.names, self.numbers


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
        return cls(centre, centred, keys, unscaled._spreads(centred, keys))

    @classmethod
    def among(cls, known: pa.Table, new: pa.Table | None = None) -> Self:
        """Return the cohort for a sample of known accounts, and one of new accounts."""
        used = [known] if new is None or len(known) >= ENOUGH_KNOWN else [known, new]
        if not (used := [each for each in used if len(each)]):
            return cls.of(np.empty((0, 0), np.float32), np.empty(0, np.int64))
        vectors = unit(codes.decode(np.concatenate(list(map(summaries.codes_of, used)))))
        return cls.of(vectors, np.concatenate([each["key"].to_numpy() for each in used]))

    def normalised(self, table: pa.Table) -> Normalised:
        """Normalise a table's judged accounts."""
        numbers = np.flatnonzero(summaries.are_judged(table))
        judged = table if len(numbers) == len(table) else table.take(numbers)
        norms = np.zeros((len(judged), 2), np.float32)
        found = Normalised.of(judged, self.centre, norms, name_keys(judged))
        every = norms, found.codes, judged["key"].to_numpy()
        for out, some, keys in zip(*(chunks(each, _ROWS_AT_ONCE) for each in every), strict=True):
            rows = codes.decode(some)
            out[:, 0] = _inverse_lengths(rows)
            rows *= out[:, :1]
            rows -= self.centre
            out[:, 1] = _inverse_lengths(rows)
            if len(self.keys):
                rows *= out[:, 1:]
                out[:, 1] /= np.sqrt(self._spreads(rows, keys))
        return replace(found, numbers=numbers)

    def _spreads(self, centred: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return the spread of normal scores whose highest would be as high as each account's are.

        Cosines that may be the same person's do not count: the account's own, any that are far
        above the rest, and the highest of the others.
        """
        cosines, places = centred @ self.vectors.T, self.keys.searchsorted(keys)
        is_member = self.keys.take(places, mode="clip") == keys
        cosines[is_member, places[is_member]] = 0
        lower = np.minimum(cosines, 0)  # One person's accounts do not widen this half.
        widths = np.sqrt(2 * np.vecdot(lower, lower) / len(self.keys))
        cosines[cosines > _SAME_PERSON * widths[:, None]] = 0
        nearest = np.sort(cosines)[:, -_NEIGHBOURS - 1 : -1].mean(1)
        shares = (np.arange(_NEIGHBOURS) + 1.6) / len(self.keys)  # That lie above each of them.
        usual = -fmean(map(NormalDist().inv_cdf, shares))
        least = max(_LEAST_SPREAD * float(np.median(self.spreads)), 1e-4)
        return np.asarray(np.maximum(nearest / usual, least))


def _inverse_lengths(rows: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (np.sqrt(np.vecdot(rows, rows)) + 1e-12))
