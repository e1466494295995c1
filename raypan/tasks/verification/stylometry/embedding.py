"""A text's row: a vector, and then a few traits that say how far to trust its dot products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from raypan.utils.pipeline import chunks

GRID_SCALE = 0.99

_GRID = 2**12
_WORTH_A_CALL, _PAIRS_AT_ONCE = 2000, 128  # Shorter vectors are copied out and multiplied together.
_GRAM_ADVANTAGE = 64  # A matrix product is this many times faster for each dot product.
_GRAM_ROWS = 4096
_BAND = 256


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


def on_grid(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors of length 1 or less by `GRID_SCALE`, and round them to twelve binary places.

    Their float32 dot products are then exact: no order of summing, and so no batch or swap, can
    change them.
    """
    return np.asarray(np.rint(vectors * (GRID_SCALE * _GRID)) / _GRID, np.float32)


def rows_of(vectors: np.ndarray, *traits: np.ndarray) -> np.ndarray:
    """Return the vectors on the grid, followed by a column for each trait."""
    return np.concatenate([on_grid(vectors), np.stack(traits, 1)], 1, dtype=np.float32)


def dot_products(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's dot product in the fastest way. On the grid, all ways agree exactly."""
    if len(vectors) <= _GRAM_ROWS and len(vectors) ** 2 <= _GRAM_ADVANTAGE * len(pairs):
        return np.asarray((vectors @ vectors.T)[pairs[:, 0], pairs[:, 1]], np.float64)
    if vectors.shape[1] > _WORTH_A_CALL:
        return np.array([vectors[one] @ vectors[other] for one, other in pairs.tolist()], float)
    products = (np.vecdot(*vectors[some.T]) for some in chunks(pairs, _PAIRS_AT_ONCE))
    return np.concatenate([np.empty(0), *products])


def double_products(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's dot product in double precision, for vectors that are not on the grid."""
    products = (vectors[some].prod(1, np.float64).sum(1) for some in chunks(pairs, 4096))
    return np.concatenate([np.empty(0), *products])


def unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / (np.sqrt(np.vecdot(points, points))[..., None] + 1e-12))


def levelled(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors with each band of features scaled to the square root of its length.

    Rare n-grams, which say much of an author, then count for more.
    """
    starts = np.arange(0, vectors.shape[1], _BAND)
    scales = (np.add.reduceat(vectors * vectors, starts, 1) + 1e-9) ** -0.25
    return np.asarray(vectors * scales.repeat(np.diff(starts, append=vectors.shape[1]), 1))
