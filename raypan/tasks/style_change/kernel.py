"""The RBF kernel, for vectors with many sparse columns and a few dense ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

_ENTRIES_IN_A_BLOCK = 2**19


@dataclass(frozen=True)
class Vectors:
    """The dense columns stay apart, since they would fill every entry of a sparse product."""

    wide: sparse.csr_array
    narrow: np.ndarray

    def __len__(self) -> int:
        return len(self.narrow)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.wide[rows], self.narrow[rows])

    def squared_lengths(self) -> np.ndarray:
        return np.asarray(self.wide.power(2).sum(axis=1) + (self.narrow**2).sum(axis=1))

    def scale_gamma(self) -> float:
        """Return scikit-learn's `gamma="scale"`: 1 / (the columns times the entries' variance)."""
        columns = self.wide.shape[1] + self.narrow.shape[1]
        mean = (self.wide.sum() + self.narrow.sum()) / (len(self) * columns)
        spread = self.squared_lengths().mean() - columns * mean**2
        return float(1 / spread) if spread > 1e-12 else 1.0

    def tensors(self) -> dict[str, np.ndarray]:
        return {
            "values": self.wide.data,
            "columns": self.wide.indices.astype(np.int32),
            "starts": self.wide.indptr,
            "shape": np.array(self.wide.shape),
            "narrow": np.ascontiguousarray(self.narrow),
        }

    @classmethod
    def of_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        parts = tensors["values"], tensors["columns"], tensors["starts"]
        return cls(sparse.csr_array(parts, shape=tuple(tensors["shape"])), tensors["narrow"])


class Kernel:
    """The kernel between any vectors and a fixed set, such as the support vectors."""

    def __init__(self, fixed: Vectors, gamma: float) -> None:
        self._gamma, self._size = gamma, len(fixed)
        self._wide = (2 * gamma * fixed.wide).T.tocsr()
        # With two more columns, the dense product also subtracts both squared lengths.
        lengths = fixed.squared_lengths()
        self._narrow = gamma * np.vstack([2 * fixed.narrow.T, -lengths, -np.ones(len(fixed))])

    def blocks(self, vectors: Vectors) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the kernel for some rows of `vectors` at a time, a column for each fixed one."""
        narrow = np.column_stack([vectors.narrow, np.ones(len(vectors)), vectors.squared_lengths()])
        step = max(1, _ENTRIES_IN_A_BLOCK // self._size)
        for start in range(0, len(vectors), step):
            rows = slice(start, start + step)
            block = narrow[rows] @ self._narrow
            block += (vectors.wide[rows] @ self._wide).toarray()
            yield rows, np.exp(block, out=block)

    def matrix(self, vectors: Vectors) -> np.ndarray:
        whole = np.empty((len(vectors), self._size))
        for rows, block in self.blocks(vectors):
            whole[rows] = block
        return whole

    def weighted_sums(self, vectors: Vectors, weights: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [np.empty(0), *(block @ weights for _, block in self.blocks(vectors))]
        )
