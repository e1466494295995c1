"""From n-gram counts to vectors: standardised against a population, and corrected for length."""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from raypan.tasks.verification.stylometry.embedding import Int8Matrix, unit
from raypan.tasks.verification.stylometry.ngrams import BLOCKS
from raypan.tasks.verification.stylometry.vocabulary import Counts
from raypan.utils.pipeline import chunks

CLIP = 4  # In standard deviations.
_SPREAD_KEPT = 0.45  # The power of its standard deviation that an n-gram keeps.
_STEPS, _LOWEST, _HIGHEST = 128, -20, 12  # The table's steps in a unit of log count, and its ends.
_ROWS_AT_ONCE = 256

_FISHER_POWER, _PRIOR_TEXTS = 1.5, 20
_NGRAMS_KEPT = 0.85
_WITHIN_DIRECTIONS = 96
_TOLERATED = 7  # A direction with this variance within authors keeps half of it. An n-gram has 1.


@dataclass(frozen=True)
class FeatureSpace:
    columns: np.ndarray  # Those of the vocabulary that it uses.
    blocks: np.ndarray
    rates: np.ndarray  # The log of each n-gram's usual share of its block, in table steps.
    spread: np.ndarray
    scale: np.ndarray
    directions: Int8Matrix  # Orthonormal rows.
    damping: np.ndarray  # The share of each direction that is taken away.

    @classmethod
    def fit(cls, counts: Counts, blocks: np.ndarray) -> Self:
        """Fit a space that is centred on these texts.

        Scaling shrinks the lead of common n-grams, but keeps a part.
        """
        size = len(blocks)
        shares = (counts.ngrams.sum(0) + 0.01) / (counts.totals.sum(0)[blocks] + 1)
        ones, none = np.ones(size, np.float32), Int8Matrix.of(np.empty((0, size)))
        space = cls(np.arange(size), blocks, _steps(shares), ones, ones, none, np.empty(0))
        parts = chunks(counts, _ROWS_AT_ONCE)
        found = sum(np.sqrt(each.ngrams, dtype=np.float32).sum(0) for each in parts) + 0.01
        for _ in range(3):  # Words come in bursts, so their roots fall short of a Poisson count's.
            shares *= (found / sum(space.expected(each).sum(0) for each in parts)) ** 1.3
            space = replace(space, rates=_steps(shares))
        spread = np.sqrt(sum((space._residuals(each) ** 2).sum(0) for each in parts) / len(counts))
        spread = np.maximum(spread, 0.1 * spread.mean() + 1e-6)
        scale = spread**_SPREAD_KEPT
        for number, block in enumerate(BLOCKS):
            if (own := blocks == number).any():
                scale[own] *= block.weight / np.sqrt(np.mean(scale[own] ** 2))
        return replace(space, spread=spread, scale=scale)

    def fisher_weighted(self, counts: Counts, authors: np.ndarray) -> Self:
        """Give more weight to the n-grams that vary little within an author (a Fisher ratio).

        It is as if a few more texts had shown no difference between authors.
        """
        points = self._standardised(counts)
        deviations, freedom = _within_authors(points, authors)
        total = (points**2).mean(0) + 1e-9
        within = ((deviations**2).sum(0) + _PRIOR_TEXTS * total) / (freedom + _PRIOR_TEXTS)
        weights = (total / within) ** _FISHER_POWER
        weights /= np.sqrt(np.mean(weights**2 * total) / total.mean())
        return replace(self, scale=self.scale * weights)

    def within_author_damped(self, counts: Counts, authors: np.ndarray) -> Self:
        """Damp the directions in which one author's texts differ.

        It uses only the n-grams that weigh most.
        """
        points = self._standardised(counts)
        best = np.argsort(-(points**2).mean(0), kind="stable")
        chosen = np.sort(best[: round(_NGRAMS_KEPT * len(best))])
        deviations, freedom = _within_authors(points[:, chosen], authors)
        directions, squares = _principal(deviations, min(_WITHIN_DIRECTIONS, freedom // 4))
        noise = (deviations**2).sum() / deviations.shape[1] + 1e-9
        damping = 1 - np.sqrt(_TOLERATED / (_TOLERATED + squares / noise))
        own = self.columns, self.blocks, self.rates, self.spread, self.scale
        columns, blocks, rates, spread, scale = (each[chosen] for each in own)
        return type(self)(columns, blocks, rates, spread, scale, Int8Matrix.of(directions), damping)

    def transform(self, counts: Counts) -> np.ndarray:
        """Return a unit vector for each text.

        In double precision, it does not depend on its batch.
        """
        points = self._standardised(counts).astype(np.float64)
        points -= (points @ self.directions.rows.T * self.damping) @ self.directions.rows
        return unit(points)

    @classmethod
    def from_roots(
        cls, means: np.ndarray, spread: np.ndarray, blocks: np.ndarray, totals: np.ndarray
    ) -> Self:
        """Build the space of texts whose counts' roots have this mean and spread.

        `totals` is how many n-grams such a text has in each block.
        """
        steps = _roots().searchsorted(means) + _LOWEST * _STEPS - _steps(totals.clip(1))[blocks]
        none = Int8Matrix.of(np.empty((0, len(blocks))))
        return cls(np.arange(len(blocks)), blocks, steps, spread, spread, none, np.empty(0))

    def z_scores(self, counts: Counts) -> np.ndarray:
        """Return how far each count is from the usual one, in deviations, softly clipped."""
        return self._clipped(counts, np.float32(CLIP))

    def arrays(self) -> dict[str, np.ndarray]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return named | self.directions.arrays("directions")

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        named = arrays | {"directions": Int8Matrix.from_arrays(arrays, "directions")}
        return cls(*(named[field.name] for field in fields(cls)))  # type: ignore[arg-type]

    def _standardised(self, counts: Counts) -> np.ndarray:
        return self._clipped(counts, CLIP * self.scale)

    def _clipped(self, counts: Counts, limits: np.ndarray | np.float32) -> np.ndarray:
        """Clipping softly keeps a name or a subject's word from outweighing the rest."""
        points = np.empty((len(counts), len(self.columns)), np.float32)
        for some, out in zip(chunks(counts, 16), chunks(points, 16), strict=True):
            np.tanh(self._residuals(some) / (CLIP * self.spread), out=out)
            out *= limits
        return points

    def _residuals(self, counts: Counts) -> np.ndarray:
        """Return the roots of the counts, less what a text of that length has by chance.

        A short text lacks most n-grams, and two such texts would otherwise be alike in that.
        """
        roots = np.sqrt(counts.ngrams.take(self.columns, axis=1), dtype=np.float32)
        return np.asarray(roots - self.expected(counts))

    def expected(self, counts: Counts) -> np.ndarray:
        """Return the mean root of each n-gram's count in usual texts of these lengths."""
        totals = _steps(np.maximum(counts.totals, 1)) - _LOWEST * _STEPS
        return np.asarray(_roots().take(totals.repeat(self._sizes, 1) + self.rates, mode="clip"))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.blocks, minlength=len(BLOCKS))


def _steps(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(np.log(values) * _STEPS), np.int64)


@cache
def _roots() -> np.ndarray:
    """Return the mean square root of a Poisson count, for each step of its log mean."""
    logs = np.arange(_LOWEST * _STEPS, _HIGHEST * _STEPS) / _STEPS
    means, counts = np.exp(logs), np.arange(1, 120)
    chances = np.exp(np.outer(logs, counts) - means[:, None] - np.log(counts).cumsum())
    large = np.sqrt(np.maximum(means - 0.25, 0))
    return np.where(means < 50, chances @ np.sqrt(counts), large).astype(np.float32)


def _within_authors(points: np.ndarray, authors: np.ndarray) -> tuple[np.ndarray, int]:
    """Return how each text differs from its author's mean, and the degrees of freedom in that."""
    groups = [rows for name in np.unique(authors) if len(rows := points[authors == name]) > 1]
    deviations = np.concatenate([rows - rows.mean(0) for rows in groups])
    return deviations, len(deviations) - len(groups)


def _principal(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return principal directions and their sums of squares. The Gram matrix is small."""
    squares, mixes = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    order = np.argsort(-squares)[:count]
    return unit(mixes[:, order].T.astype(np.float32) @ rows), np.maximum(squares[order], 0)
