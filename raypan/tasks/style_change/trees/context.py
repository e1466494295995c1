"""What the paragraphs around a boundary, and the rest of its document, say about it."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

_REACH = 6  # Paragraphs further apart are not compared, so that time grows linearly.


class Boundaries:
    """The boundaries of documents whose paragraphs are the rows of one array, end to end."""

    def __init__(self, sizes: Sequence[int] | np.ndarray) -> None:
        self._owners = owners = np.repeat(np.arange(len(sizes)), sizes)
        self.left = np.flatnonzero(owners[:-1] == owners[1:])  # The row before each boundary.
        self.documents = owners[self.left]
        self._before = self.left - (np.cumsum(sizes) - sizes)[self.documents]
        self._after = np.asarray(sizes)[self.documents] - self._before - 2

    def position(self) -> np.ndarray:
        return np.c_[self._before, self._after, self._before + self._after]

    def near(self, values: np.ndarray) -> np.ndarray:
        """Return a value of each boundary, the two beside it, and its document's mean."""
        beside = (self._shifted(values, step) for step in (-1, 1))
        return np.column_stack([values, *beside, self._mean(values)])

    def around(self, values: np.ndarray) -> np.ndarray:
        """Return a value of each boundary, those beside it, and how it stands in its document."""
        near = self.near(values)
        order = np.lexsort((values, self.documents))
        rank = np.empty(len(values))
        rank[order] = self._before / np.maximum(self._before + self._after, 1)
        return np.column_stack([near, values - near[:, 3], rank])

    def similarities(self, vectors: Any) -> np.ndarray:
        """Return the cosine across each boundary, among those of the paragraphs near it."""
        bands = {gap: _cosines(vectors, gap) for gap in range(1, _REACH + 1)}

        def cosine(first: int, second: int) -> np.ndarray:
            """Of the paragraphs at these offsets from the one before the boundary."""
            is_inside = (first >= -self._before) & (second <= self._after + 1)
            return np.where(
                is_inside, bands[second - first].take(self.left + first, mode="clip"), np.nan
            )

        def summary(pairs: list[tuple[int, int]]) -> list[np.ndarray]:
            found = np.array([cosines[pair] for pair in pairs])
            with np.errstate(invalid="ignore"):
                return [np.nansum(found, 0) / np.isfinite(found).sum(0), reduce(np.fmax, found)]

        offsets = range(-_REACH, _REACH + 2)
        near = [
            (a, b) for a in offsets for b in offsets if 0 < b - a <= _REACH and a <= 1 and b >= 0
        ]
        cosines = {pair: cosine(*pair) for pair in near}
        across = [(a, b) for a, b in near if a <= 0 < b and (a, b) != (0, 1)]
        earlier, later = ([p for p in near if p[side] == 1 - side] for side in (1, 0))
        own = cosines[0, 1]
        columns = [cosines[-1, 1], cosines[0, 2], *summary(across)]
        columns += [own - summary(earlier)[1], own - summary(later)[1]]
        columns += [own - summary([p for p in across if p[side] == side])[1] for side in (0, 1)]
        return np.column_stack([self.around(own), *columns])

    def at_seams(self, vectors: Any) -> np.ndarray:
        """Return the cosine of each boundary's own two rows, among those of its document."""
        return self.around(_dots(vectors[::2], vectors[1::2]))

    def overlaps(self, vectors: sparse.csr_array) -> np.ndarray:
        """Return what the terms that a boundary's two paragraphs share amount to.

        The columns are the part of their cosine from terms that no other paragraph of the document
        has, the rest of it, the share of each paragraph that the other has, and the terms' number.
        """
        documents = np.repeat(self._owners, np.diff(vectors.indptr))
        keys = documents * vectors.shape[1] + vectors.indices
        _, places, holders = np.unique(keys, return_inverse=True, return_counts=True)
        in_two = vectors.copy()
        in_two.data *= holders[places] == 2
        before, after = vectors[self.left], vectors[self.left + 1]
        exclusive, shared = in_two[self.left].multiply(after).sum(1), before.multiply(after)
        in_both = shared.sign()
        covered = (side.multiply(in_both).power(2).sum(1) for side in (before, after))
        return np.column_stack([exclusive, shared.sum(1) - exclusive, *covered, in_both.sum(1)])

    def _shifted(self, values: np.ndarray, step: int) -> np.ndarray:
        is_inside = (self._after if step > 0 else self._before) > 0
        return np.where(is_inside, np.roll(values, -step), np.nan)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.documents, values)[self.documents]
        return np.asarray(sums / (self._before + self._after + 1))


def _cosines(vectors: Any, gap: int) -> np.ndarray:
    """Return each row's cosine with the row that is `gap` further on, and zeros for the last."""
    return np.r_[_dots(vectors[:-gap], vectors[gap:]), np.zeros(gap)]


def _dots(first: Any, second: Any) -> np.ndarray:
    products = first.multiply(second) if sparse.issparse(first) else first * second
    return np.asarray(products.sum(1), np.float64)
