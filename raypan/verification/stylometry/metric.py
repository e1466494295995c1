"""A space in which one author's texts lie close, whatever their subject and length."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raypan.verification.stylometry.ngrams import BLOCKS
from raypan.verification.stylometry.vocabulary import Profiles

_CLIP = 3  # In standard deviations.
_SPREAD_KEPT = 0.4  # The power of its standard deviation that an n-gram keeps.
_DAMPED = 200
_TOLERATED = 5  # A direction with this variance within authors keeps half of it. An n-gram has 1.
_DRIFTS = 3


@dataclass(frozen=True)
class Metric:
    mean: np.ndarray
    spread: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # Orthonormal rows.
    damping: np.ndarray  # The share of each direction that is taken away.

    @classmethod
    def fit(
        cls, whole: Profiles, cut: Profiles, authors: np.ndarray, blocks: np.ndarray, seed: int
    ) -> Self:
        """`cut` has a shorter piece of each text in `whole`."""
        roots = whole.roots[:, 0].astype(np.float32)
        mean, spread = roots.mean(0), roots.std(0)
        spread = np.maximum(spread, 0.1 * spread.mean() + 1e-6)
        scale = spread**_SPREAD_KEPT
        for number, block in enumerate(BLOCKS):
            if (own := blocks == number).any():
                scale[own] *= block.weight / np.sqrt(np.mean(scale[own] ** 2))
        plain = cls(mean, spread, scale, np.empty((0, len(mean)), np.float32), np.empty(0))

        points = plain._standardise(roots)
        shifts = plain._standardise(cut.roots[:, 0].astype(np.float32)) - points
        drifts = _drifts(shifts, whole.lengths, cut.lengths)
        points -= points @ drifts.T @ drifts
        varying, variances = _within_authors(points, authors, seed)
        damping = np.r_[np.ones(len(drifts)), 1 - np.sqrt(_TOLERATED / (_TOLERATED + variances))]
        directions = np.concatenate([drifts, varying])
        return replace(plain, directions=directions, damping=damping.astype(np.float32))

    def place(self, roots: np.ndarray) -> np.ndarray:
        """A point for each profile, in the precision of the metric's own arrays."""
        points = self._standardise(roots.reshape(-1, roots.shape[-1]))
        points -= (points @ self.directions.T * self.damping) @ self.directions
        return points.reshape(roots.shape)

    def _standardise(self, roots: np.ndarray) -> np.ndarray:
        """Clipping softly keeps a name or a subject's word from outweighing the rest."""
        points: np.ndarray = roots - self.mean
        points /= _CLIP * self.spread
        np.tanh(points, out=points)
        points *= _CLIP * self.scale
        return points


def _drifts(shifts: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Directions that span the mean shift of a cut text, taken as a polynomial in log length."""
    logs = np.log1p([before, after])
    powers = (logs - logs.mean())[..., None] ** np.arange(1, _DRIFTS + 1)
    trends = (powers[1] - powers[0]).T.astype(np.float32) @ shifts
    _, sizes, directions = np.linalg.svd(trends, full_matrices=False)
    return np.asarray(directions[sizes > 0])


def _within_authors(
    points: np.ndarray, authors: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which one author's texts differ most, and the variance along each."""
    from sklearn.utils.extmath import randomized_svd

    groups = [rows for name in np.unique(authors) if len(rows := points[authors == name]) > 1]
    deviations = np.concatenate([rows - rows.mean(0) for rows in groups])
    freedom = len(deviations) - len(groups)
    count = min(_DAMPED, freedom, points.shape[1])
    _, sizes, directions = randomized_svd(deviations, count, n_iter=2, random_state=seed)
    return directions, sizes**2 / freedom
