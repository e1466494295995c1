"""A long text is read as windows of the length that a model knows, and its row is their mean.

The mean of unit vectors is not made a unit vector again. A dot product is then the mean cosine
between two texts' windows: the same quantity as for short texts, with less noise.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

LONGEST = 50_000  # Characters.
_SHORTEST, _MOST = 2000, 24
_AT_ONCE = 32


def width_for(lengths: Sequence[int]) -> int:
    """Return a width at which nearly all texts of these lengths fit in one window."""
    return int(np.clip(1.2 * np.quantile(lengths, 0.95), _SHORTEST, LONGEST))


def windows(texts: Sequence[str], width: int) -> tuple[list[str], np.ndarray]:
    """Return all the texts' windows, and how many each has. They are spread evenly over it."""
    found, counts = [], []
    for text in texts:
        count, starts = min(-(-len(text) // width), _MOST) or 1, [0]
        if count > 1:
            starts = np.linspace(0, len(text) - width, count).astype(int).tolist()
        found += [text[start : start + width].strip() for start in starts]
        counts.append(count)
    return found, np.array(counts, int)


def pooled(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mean of each text's windows' rows."""
    if len(rows) == len(counts):
        return rows
    return np.asarray((np.add.reduceat(rows, counts.cumsum() - counts).T / counts).T)


def groups(counts: np.ndarray) -> list[tuple[slice, slice]]:
    """Return batches of a few dozen windows, each as a slice of the texts and of the windows."""
    ends = np.r_[0, counts.cumsum()]
    cuts = [*np.unique(ends[:-1] // _AT_ONCE, return_index=True)[1].tolist(), len(counts)]
    return [(slice(a, b), slice(ends[a], ends[b])) for a, b in pairwise(cuts)]
