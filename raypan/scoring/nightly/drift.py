"""Drift: how far a night's scores are from the model's validation scores."""

from collections.abc import Sequence

import numpy as np

FEWEST_SCORES = 100  # On either side. Below this, chance alone gives a large index.
NOTABLE = 0.25
_SHARES = np.linspace(0, 1, 201)


def drift(found: Sequence[int], expected: Sequence[int], true: Sequence[int] | None) -> float:
    """Return the lowest stability index over all class balances: a new balance is not drift.

    `true` is the histogram of `expected`'s positive labels. Without it, that is estimated from
    the scores, which are read as probabilities at several degrees of sharpness.
    """
    counts = np.array(expected, float)
    if true is not None and len(true) == len(counts) and (np.array(true) <= counts).all():
        splits = [np.array(true, float)]
    else:
        centres = (np.arange(len(counts)) + 0.5) / len(counts)
        splits = [counts / (1 + (1 / centres - 1) ** sharpness) for sharpness in (1, 2, 4, 64)]
    mixtures = [counts]
    for yes in (each for each in splits if 0 < each.sum() < counts.sum()):
        no = counts - yes
        shapes = np.outer(_SHARES, yes / yes.sum()) + np.outer(1 - _SHARES, no / no.sum())
        mixtures += list(shapes * counts.sum())
    return min(stability_index(found, each.tolist()) for each in mixtures)


def stability_index(found: Sequence[int], expected: Sequence[int]) -> float:
    """Return two histograms' population stability index. Half a count keeps empty bins finite."""
    ours, theirs = (
        (np.array(each) + 0.5) / (sum(each) + len(each) / 2) for each in (found, expected)
    )
    return float((ours - theirs) @ np.log(ours / theirs))
