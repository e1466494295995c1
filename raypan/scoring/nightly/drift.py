"""How far a night's scores are from those on the model's validation data."""

from collections.abc import Sequence

import numpy as np

FEWEST_SCORES = 100  # On either side. Below this, chance alone gives a large index.
NOTABLE = 0.25
_SHARES = np.linspace(0, 1, 201)


def drift(found: Sequence[int], expected: Sequence[int], true: Sequence[int] | None) -> float:
    """What is left of the stability index under the class balance that fits the night best.

    `true` is the part of `expected` whose labels are true. Without it, the scores tell: each is
    taken as the chance that its label is true, as a surer one, or as a verdict.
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
    """The population stability index of two histograms. Half a count keeps an empty bin finite."""
    ours, theirs = (
        (np.array(each) + 0.5) / (sum(each) + len(each) / 2) for each in (found, expected)
    )
    return float((ours - theirs) @ np.log(ours / theirs))
