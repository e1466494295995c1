"""The score that a stranger's best candidate exceeds only at a given rate, found without labels.

The highest scores of a search are a mixture. Those of different people thin out almost
exponentially, and those of one person form a broad hump further up. Fitting both (Efron's
two-groups model, 2004) gives the first part, however many accounts truly have a match.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from raypan.search import accounts
from raypan.search.normalisation import ENOUGH_KNOWN

DEPTH = 32  # How many of each query's best scores the fit needs.

_STEP = 0.05
_EDGES = np.arange(-5, 30, _STEP)
_SCORES_FOR_A_QUERY, _MOST_OF_THE_PAIRS = 8, 0.15  # The tail that is fitted.
_CURVATURE_PRIOR = 0.07  # Its standard deviation.
_CROWD, _CROWD_MARGIN = 8, 2  # So many candidates score this far above the usual for their rank.
_AIM = 0.8  # Of the rate. Accounts on one subject score a little higher than the fit expects.
_LAST_EVIDENCE = 5  # Beyond the last few scores, the tail is taken to thin out no faster.
_OUTNUMBERED = 100  # Queries add nothing to this many times as many probes.


@dataclass(frozen=True)
class Tail:
    """A histogram of some queries' best scores, and how many pairs they were the best of."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros(len(_EDGES), np.int64))
    queries: int = 0
    pairs: int = 0
    candidates: int = 0  # Of each query, unless this is a sum.

    @classmethod
    def of(cls, best: np.ndarray, candidates: int) -> Self:
        """Count the scores of each query's sorted row, where minus infinity is no candidate.

        A query that is one of a crowd, such as a spammer's accounts, would swamp the others.
        """
        if len(best) and candidates > 2 * _CROWD and best.shape[1] >= _CROWD:
            usual = NormalDist().inv_cdf(1 - _CROWD / candidates)
            best = best[best[:, _CROWD - 1] < usual + _CROWD_MARGIN]
        scores = best[:, :DEPTH][np.isfinite(best[:, :DEPTH])]
        bins = np.maximum(_EDGES.searchsorted(scores, "right") - 1, 0)
        return cls(
            np.bincount(bins, minlength=len(_EDGES)), len(best), len(best) * candidates, candidates
        )

    def __add__(self, other: "Tail") -> "Tail":
        return Tail(
            self.counts + other.counts, self.queries + other.queries, self.pairs + other.pairs
        )

    def threshold(self, candidates: int, rate: float) -> float:
        """Return the score that a stranger's best of so many candidates exceeds at this rate."""
        size = min(_SCORES_FOR_A_QUERY * self.queries, _MOST_OF_THE_PAIRS * self.pairs)
        first = np.flatnonzero(self.counts[::-1].cumsum()[::-1] >= size)[-1]
        first = min(first, len(_EDGES) // 2)
        expected = _different_people(tuple(self.counts[first:].tolist()))
        above = np.logaddexp.accumulate(expected[::-1])[::-1]
        allowed = np.log(-np.expm1(np.log1p(-_AIM * rate) / candidates) * self.pairs)
        return float(np.interp(-allowed, -above, _EDGES[first:]))


class Threshold(NamedTuple):
    """The score above which a pair is a match."""

    score: float | None = None  # None where the accounts are too few to set one.
    evidence: int = 0  # The queries that it rests on.

    @classmethod
    def of(cls, queries: Tail, probes: Tail, candidates: int, rate: float) -> "Threshold":
        """Set it from the scores of a search's queries, and those of the `probed` samples."""
        every = probes if are_outnumbered(queries.queries, probes) else queries + probes
        if not every.pairs:
            return cls()
        return cls(round(every.threshold(candidates, rate), 4), every.queries)


def are_outnumbered(queries: int, probes: Tail) -> bool:
    """Return whether the queries are too few for their scores to count beside the probes'."""
    return probes.queries >= _OUTNUMBERED * queries


def probed(known: int, new: int, is_within: bool) -> list[str]:
    """Return the sides whose samples, of these sizes, are searched among their own side too.

    That gives a threshold more scores where the new accounts have too few of their own.
    """
    if is_within or new >= accounts.SAMPLE:
        return []
    return ["known", "new"] if new and known < ENOUGH_KNOWN else ["known"]


@lru_cache(maxsize=8)
def _different_people(bins: tuple[int, ...]) -> np.ndarray:
    """The log of the number of such pairs that each bin can be expected to have."""
    from scipy.optimize import minimize

    counts = np.array(bins)
    heights = (np.arange(len(counts)) + 0.5) * _STEP
    terms = np.stack([np.ones(len(counts)), -heights, -(heights**2)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        """Of Poisson counts, and its gradient. The constant absorbs outliers, such as copies."""
        curvature, size, middle, width = point[2:]
        distances = (heights - middle) / width
        tail = np.exp(point[:3] @ terms)
        hump = np.exp(size - distances**2 / 2) * _STEP / (width * np.sqrt(2 * np.pi))
        expected = tail + hump + 1e-4
        slopes = 1 - counts / expected
        of_hump = np.stack([np.ones(len(counts)), distances / width, (distances**2 - 1) / width])
        gradient = np.r_[terms @ (slopes * tail), of_hump @ (slopes * hump)]
        gradient[2] += curvature / _CURVATURE_PRIOR**2
        penalty = (curvature / _CURVATURE_PRIOR) ** 2 / 2
        return float((expected - counts * np.log(expected)).sum() + penalty), gradient

    total = np.log(counts.sum())
    limits = [(-20, total + 1), (1, 9), (0, 2), (-5, total + 1), (1.25, 25), (1, 6)]
    starts = ([total - 2, 3, 0, total - 3, middle, 1.5] for middle in (2, 6))
    fits = (minimize(loss, start, jac=True, bounds=limits) for start in starts)
    logs = min(fits, key=lambda each: each.fun).x[:3] @ terms
    last = max(int((np.exp(logs)[::-1].cumsum() >= _LAST_EVIDENCE).sum()), 2) - 1
    logs[last:] = logs[last] + (logs[last] - logs[last - 1]) * np.arange(len(logs) - last)
    return np.asarray(logs)
