"""How far a night's scores are from those on the model's validation data."""

from collections.abc import Sequence

import numpy as np

FEWEST_SCORES = 100  # On either side. Below this, chance alone gives a large index.
NOTABLE = 0.25


def stability_index(found: Sequence[int], expected: Sequence[int]) -> float:
    """The population stability index of two histograms. Half a count keeps an empty bin finite."""
    ours, theirs = (
        (np.array(each) + 0.5) / (sum(each) + len(each) / 2) for each in (found, expected)
    )
    return float((ours - theirs) @ np.log(ours / theirs))
