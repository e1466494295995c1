"""A text's row: a unit vector, and three traits that say how far to trust its cosines."""

import numpy as np

TRAITS = 3
_NEIGHBOURS = 40
_GRID = 2**12
_GRAM_ADVANTAGE = 64  # How many of a matrix product's dot products cost as much as a lone one.
_GRAM_ROWS = 4096


def cohort_of(points: np.ndarray, authors: np.ndarray, most: int = 500) -> np.ndarray:
    """The direction of each author's mean, for the authors with most texts."""
    names, counts = np.unique(authors, return_counts=True)
    chosen = names[np.argsort(-counts, kind="stable")[:most]]
    return unit(np.stack([unit(points[authors == name]).mean(0) for name in chosen]))


def embed(points: np.ndarray, lengths: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """From the points of each text's whole and halves.

    The traits are its likeness to the nearest training authors, its halves' likeness to each other,
    and its log length. The vector is rounded to twelve binary places, which makes float32 dot
    products exact: no order of summing, and so no batch or swap, can change a cosine.
    """
    whole, first, second = unit(points).swapaxes(0, 1)
    count = min(_NEIGHBOURS, len(cohort) // 8 + 1)
    familiarity = np.sort(whole @ cohort.T)[:, -count:].mean(1)
    vectors = np.rint(whole * (0.99 * _GRID)) / _GRID
    columns = [vectors, familiarity, np.vecdot(first, second), np.log1p(lengths)]
    return np.concatenate([each.reshape(len(whole), -1) for each in columns], 1, dtype=np.float32)


def cosines(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    vectors = rows[:, :-TRAITS]
    if len(rows) <= _GRAM_ROWS and len(rows) ** 2 <= _GRAM_ADVANTAGE * len(pairs):
        return np.asarray((vectors @ vectors.T)[pairs[:, 0], pairs[:, 1]])
    return np.array([vectors[first] @ vectors[second] for first, second in pairs.tolist()])


def features(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair: its cosine, then each trait's lower value, then each trait's higher."""
    traits = rows[:, -TRAITS:][pairs]
    return np.column_stack([cosines(rows, pairs), traits.min(1), traits.max(1)]).astype(np.float64)


def unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / (np.sqrt(np.vecdot(points, points))[..., None] + 1e-12))
