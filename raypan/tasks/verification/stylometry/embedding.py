"""A text's row: a vector, and then a few traits that say how far to trust its dot products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_GRID = 2**12
_GRAM_ADVANTAGE = 64  # A matrix product is this many times faster for each dot product.
_GRAM_ROWS = 4096


@dataclass(frozen=True)
class Int8Matrix:
    """A matrix quantised to int8, with a scale for each row."""

    steps: np.ndarray
    sizes: np.ndarray  # Each row's scale.

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        sizes = np.abs(rows).max(1, initial=1e-12).astype(np.float64) / 127
        return cls(np.rint(rows / sizes[:, None]).astype(np.int8), sizes)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], name: str) -> Self:
        return cls(arrays[name], arrays[f"{name}.sizes"])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {name: self.steps, f"{name}.sizes": self.sizes}

    @cached_property
    def rows(self) -> np.ndarray:
        return np.asarray(self.steps * self.sizes[:, None])


def rows_of(vectors: np.ndarray, *traits: np.ndarray) -> np.ndarray:
    """Rounding a vector of length 1 or less to twelve binary places makes float32 dot products
    exact: no order of summing, and so no batch or swap, can change them."""
    rounded = np.rint(vectors * (0.99 * _GRID)) / _GRID
    return np.concatenate([rounded, np.stack(traits, 1)], 1, dtype=np.float32)


def dot_products(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    if len(vectors) <= _GRAM_ROWS and len(vectors) ** 2 <= _GRAM_ADVANTAGE * len(pairs):
        return np.asarray((vectors @ vectors.T)[pairs[:, 0], pairs[:, 1]], np.float64)
    return np.array([vectors[first] @ vectors[second] for first, second in pairs.tolist()], float)


def unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / (np.sqrt(np.vecdot(points, points))[..., None] + 1e-12))
