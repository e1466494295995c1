"""Measures how far two texts share a subject."""

import numpy as np

from raypan.tasks.verification.stylometry.embedding import dot_products, unit
from raypan.utils.pipeline import chunks

_GRAM_ROWS = 4096
_PAIRS_AT_ONCE = 2**14


def likeness(rare: np.ndarray, subject: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's overlap in rare words, and in the reference texts that are near.

    The arguments are those of `Described`.
    """
    sizes = np.count_nonzero(rare, 1) + 10
    overlaps = _shared(rare, pairs) / np.sqrt(sizes[pairs].prod(1))
    nearness = dot_products(unit(subject.astype(np.float64)), pairs)
    return np.column_stack([np.arcsinh(50 * overlaps) - 1, 2 * nearness])


def _shared(rare: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Count the hashes that each pair of rows has in common."""
    if len(rare) > _GRAM_ROWS or len(pairs) < 2 * len(rare):
        found = [np.empty(0)]
        for some in chunks(pairs, _PAIRS_AT_ONCE):
            both = np.sort(rare[some].reshape(len(some), -1))
            found.append(np.count_nonzero((both[:, 1:] == both[:, :-1]) & (both[:, 1:] > 0), 1))
        return np.concatenate(found)
    from scipy.sparse import csr_array

    rows, places = np.nonzero(rare)
    hashes, columns = np.unique(rare[rows, places], return_inverse=True)
    holds = csr_array((np.ones(len(rows), np.int16), (rows, columns)), (len(rare), len(hashes)))
    return np.asarray((holds @ holds.T).toarray()[pairs[:, 0], pairs[:, 1]])
