"""Scores with the adapted model folders of raypan 0.1.0, which hold no evidence network."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from safetensors.numpy import load

from raypan.core.model import WEIGHTS
from raypan.core.scores import sigmoid
from raypan.tasks.verification.evidence.adapted_base import AdaptedBase
from raypan.tasks.verification.released.misfit import misfit_of
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.embedding import (
    GRID_SCALE,
    Int8Matrix,
    dot_products,
    rows_of,
)
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.text.folding import folded

_SLOPE, _INTERCEPT = 2.37, -1.01  # They are part of that format, so they must never change.
_SELF_COSINE = 0.9  # A reference text with a higher cosine is the text itself.
_LEAST_SPREAD = 1e-3


class LegacyAdapted(AdaptedBase):
    """A model that sets a pair's cosine against each text's cosines with reference texts."""

    TRAITS = 2  # The median of those cosines, and their spread.

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return load(self.files[WEIGHTS])

    @cached_property
    def _space(self) -> FeatureSpace:
        return FeatureSpace.from_arrays(self._arrays)

    @cached_property
    def _cohort(self) -> Int8Matrix:
        return Int8Matrix.from_arrays(self._arrays, "cohort")

    def misfit(self, text: str, usual_length: int) -> float:
        counts = self.count_middle(text)
        return misfit_of(self._space, counts, usual_length, len(self._cohort.sizes))

    def encode_texts(self, texts: Sequence[str]) -> Any:
        found, sizes = windows.windows(list(map(folded, texts)), self.width)
        return self.vocabulary.counts(found), sizes, self.encode_for_member(texts)

    def embed(self, encoded: Any) -> np.ndarray:
        counts, sizes, for_member = encoded
        share, rows = self._arrays["numbers"][0], []
        others = self.member_vectors(for_member, self._arrays["centre"]) if for_member else None
        for texts, own in windows.groups(sizes):
            vectors = windows.pooled(self._space.transform(counts[own]), sizes[texts])
            if others is not None:
                vectors = np.hstack([vectors * np.sqrt(1 - share), others[texts] * np.sqrt(share)])
            rows.append(self._with_cohort_statistics(vectors))
        return np.concatenate(rows)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        usual, spread = vectors[:, -self.TRAITS :].astype(np.float64).T
        cosines = dot_products(self.vectors(vectors), pairs)[:, None] / GRID_SCALE**2
        deviations = ((cosines - usual[pairs]) / spread[pairs]).mean(1)
        trust = self._arrays["numbers"][2]
        return sigmoid(trust * (_SLOPE * np.arcsinh(deviations / 2) + _INTERCEPT))

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        return np.asarray(self._space.transform(self.vocabulary.counts(texts)).prod(0))

    def _with_cohort_statistics(self, vectors: np.ndarray) -> np.ndarray:
        cosines, bias = vectors @ self._cohort.rows.T, self._arrays["numbers"][1]
        sizes = np.sqrt(np.vecdot(vectors, vectors)) + 1e-12
        is_itself = cosines > _SELF_COSINE * sizes[:, None]
        is_itself &= ~is_itself.all(1, keepdims=True)
        levels = np.nanquantile(np.where(is_itself, np.nan, cosines), [0.16, 0.5, 0.84], axis=1)
        # The mean of many windows is shorter than one. It is judged by one window's spread.
        spread = np.maximum((levels[2] - levels[0]) / 2 / sizes, _LEAST_SPREAD)
        return rows_of(vectors, levels[1] + np.where(is_itself.any(1), 0, bias * spread), spread)
