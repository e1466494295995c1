"""Confidence intervals and p-values from a cluster bootstrap over authors or documents."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from raypan.utils.hashing import seeded_rng

Figures = dict[str, float]
Statistic = Callable[[np.ndarray], Figures]  # It takes a weight for each label.

MOST_RESAMPLES, FEWEST_RESAMPLES = 1000, 100
_LABELS_IN_ALL_RESAMPLES = 20_000_000
_Z = 1.96  # Standard errors on each side of a 95% interval.


def resamples(clusters: np.ndarray) -> Iterator[np.ndarray]:
    """Yield weights for the labels, from drawing their clusters with replacement.

    A label between two clusters counts once for each pairing of their copies: Owen's pigeonhole
    bootstrap, which errs on the wide side. A large input gets fewer resamples.
    """
    if not len(clusters):
        return
    names, numbers = np.unique(clusters, return_inverse=True)
    first, second = numbers.reshape(-1, 2).T
    size, rng = len(names), seeded_rng("bootstrap")
    second = np.where(first == second, size, second)
    copies = np.ones(size + 1)
    affordable = _LABELS_IN_ALL_RESAMPLES // len(clusters)
    for _ in range(min(max(affordable, FEWEST_RESAMPLES), MOST_RESAMPLES)):
        copies[:size] = np.bincount(rng.integers(size, size=size), minlength=size)
        yield copies[first] * copies[second]


class Estimate:
    """A statistic's value on some labels, and its distribution over the resamples added."""

    def __init__(self, statistic: Statistic, labels: np.ndarray) -> None:
        self.figures = statistic(np.ones(len(labels)))
        self._statistic = statistic
        self._classes = [labels == label for label in np.unique(labels)]
        self._draws: list[Figures] = []

    def add(self, weights: np.ndarray) -> None:
        """Add a resample, unless it lacks a class and so has no AUC."""
        if all(weights @ members for members in self._classes):
            self._draws.append(self._statistic(weights))

    def interval(self, name: str, lowest: float = 0.0, highest: float = 1.0) -> list[float]:
        """Return the 95% percentile interval."""
        return np.quantile(self._spread(name), [0.025, 0.975]).clip(lowest, highest).tolist()

    def share_interval(self, name: str, count: int) -> list[float]:
        """Return the interval of a share of `count` things, at least as wide as Wilson's.

        A bootstrap has no spread where all of them agree.
        """
        share = self.figures[name]
        centre = count * share + _Z**2 / 2
        reach = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4)
        wilson = (np.array([centre - reach, centre + reach]) / (count + _Z**2)).clip(0, 1)
        ends = [share, *self.interval(name), *wilson.tolist()]
        return [min(ends), max(ends)]

    def p_value(self, name: str) -> float:
        """Return the two-sided p-value against a true value of zero."""
        spread = self._spread(name)
        beyond = min((spread <= 1e-12).sum(), (spread >= -1e-12).sum())
        return float(min(1, 2 * (beyond + 1) / (len(spread) + 1)))

    def _spread(self, name: str) -> np.ndarray:
        """Centre the draws on the estimate, since resampling biases some measures, such as ECE."""
        drawn = [draw[name] for draw in self._draws if not math.isnan(draw[name])]
        values = np.array(drawn or [self.figures[name]])
        return np.asarray(self.figures[name] + (values - np.median(values)))


def paired(
    first: Statistic, second: Statistic, labels: np.ndarray, clusters: np.ndarray
) -> dict[str, Any]:
    """Compare two systems: give each figure's difference, with its 95% interval and p-value.

    Both are measured on the same resamples, so their shared sampling noise cancels. A figure that
    is NaN for either is left out.
    """

    def difference(weights: np.ndarray) -> Figures:
        theirs = second(weights)
        return {name: ours - theirs[name] for name, ours in first(weights).items()}

    estimate = Estimate(difference, labels)
    for weights in resamples(clusters):
        estimate.add(weights)
    ours, theirs = (each(np.ones(len(labels))) for each in (first, second))
    return {
        name: {
            "first": ours[name],
            "second": theirs[name],
            "difference": value,
            "interval": estimate.interval(name, *(-np.inf, np.inf) if name == "cllr" else (-1, 1)),
            "p_value": estimate.p_value(name),
        }
        for name, value in estimate.figures.items()
        if not math.isnan(value)
    }
