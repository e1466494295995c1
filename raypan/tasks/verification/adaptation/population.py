"""A population of reference texts, and how far a pair's likeness stands out from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.core.scores import sigmoid
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.embedding import Packed, dot_products, rows_of, unit
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts

TRAITS = 2  # The cosine that a text can expect with a stranger's, and the spread of that.

# `python -m benchmarks.adaptation DATA --tune` fits these two.
SLOPE, INTERCEPT = 2.37, -1.01
_ITSELF = 0.9  # A reference text with a higher cosine is the text itself.
_LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Blend:
    """The vectors of the model that was adapted, which go beside the n-grams."""

    centre: np.ndarray
    share: float  # Of the cosine.

    def placed(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors.astype(np.float64) - self.centre)


@dataclass(frozen=True)
class Population:
    space: FeatureSpace
    blend: Blend
    cohort: Packed  # The vectors of some of the texts.
    bias: float = 0.0  # How alike two strangers seem, because few texts misplace the centre.
    trust: float = 1.0  # What the log-odds are multiplied by.

    def placed(self, counts: Counts, sizes: np.ndarray, others: np.ndarray | None) -> np.ndarray:
        """From the counts of the texts' windows, how many each has, and the blend's vectors."""
        own = windows.pooled(self.space.place(counts), sizes)
        if others is None:
            return own
        share = self.blend.share
        return np.hstack([own * np.sqrt(1 - share), others * np.sqrt(share)])

    def rows(self, vectors: np.ndarray) -> np.ndarray:
        """Quantiles are little moved by the few reference texts that are by the same author."""
        cosines = vectors @ self.cohort.rows.T
        sizes = np.sqrt(np.vecdot(vectors, vectors)) + 1e-12
        is_itself = cosines > _ITSELF * sizes[:, None]
        is_itself &= ~is_itself.all(1, keepdims=True)
        levels = np.nanquantile(np.where(is_itself, np.nan, cosines), [0.16, 0.5, 0.84], axis=1)
        # The mean of many windows is shorter than one. It is judged by one window's spread.
        spread = np.maximum((levels[2] - levels[0]) / 2 / sizes, _LEAST_SPREAD)
        return rows_of(
            vectors, levels[1] + np.where(is_itself.any(1), 0, self.bias * spread), spread
        )

    def deviations(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Each pair's cosine in standard deviations from either text's usual one: S-norm."""
        usual, spread = rows[:, -TRAITS:].astype(np.float64).T
        cosines = dot_products(rows[:, :-TRAITS], pairs)[:, None] / 0.99**2
        return np.asarray(((cosines - usual[pairs]) / spread[pairs]).mean(1))

    def probabilities(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return sigmoid(self.trust * (SLOPE * evened(self.deviations(rows, pairs)) + INTERCEPT))

    def serialised(self) -> bytes:
        numbers = np.array([self.blend.share, self.bias, self.trust])
        arrays = self.space.arrays() | self.cohort.arrays("cohort")
        arrays |= {"centre": self.blend.centre, "numbers": numbers}
        return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = load(content)
        share, bias, trust = arrays["numbers"].tolist()
        blend, cohort = Blend(arrays["centre"], share), Packed.among(arrays, "cohort")
        return cls(FeatureSpace.of(arrays), blend, cohort, bias, trust)


def evened(deviations: np.ndarray) -> np.ndarray:
    """Strangers' likeness has a long tail, so each further deviation counts for less."""
    return np.asarray(np.arcsinh(deviations / 2))
