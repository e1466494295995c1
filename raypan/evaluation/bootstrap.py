"""Confidence intervals and p-values from a cluster bootstrap over authors or documents."""

from collections.abc import Callable, Iterator

import numpy as np

from raypan.utils.hashing import seeded_rng

Figures = dict[str, float]
Statistic = Callable[[np.ndarray], Figures]  # It takes a weight for each label.

MOST_RESAMPLES, FEWEST_RESAMPLES = 1000, 100
_LABELS_IN_ALL_RESAMPLES = 20_000_000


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

    def p_value(self, name: str) -> float:
        """Return the two-sided p-value against a true value of zero."""
        spread = self._spread(name)
        beyond = min((spread <= 1e-12).sum(), (spread >= -1e-12).sum())
        return float(min(1, 2 * (beyond + 1) / (len(spread) + 1)))

    def _spread(self, name: str) -> np.ndarray:
        """Centre the draws on the estimate, since resampling biases some measures, such as ECE."""
        values = np.array([draw[name] for draw in self._draws or [self.figures]])
        return np.asarray(self.figures[name] + (values - np.median(values)))
