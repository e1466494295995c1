"""Measures how far a text lies from the texts that an n-gram space was fitted to."""

from itertools import pairwise

import numpy as np

from raypan.tasks.verification.stylometry.ngrams import BLOCKS
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts
from raypan.utils.pipeline import chunks

SIZE = 3 * len(BLOCKS) + 3
FEWEST_TEXTS, MOST_TEXTS = 4, 300  # In a reference. The network has seen no other size.

_USUAL_LENGTH, _USUAL_TEXTS = 3000, 100
_ROWS = 16  # At once, so that they stay in the cache.


def measures(
    space: FeatureSpace, counts: Counts, usual: float, texts: int, z: np.ndarray | None = None
) -> np.ndarray:
    """Return `SIZE` numbers for each text, given the usual length and number of the space's.

    For each block they say how much of the vocabulary the text has, and how unusual its counts are
    among all n-grams and among the common ones. The last three give the sizes.
    """
    z, sums = space.z_scores(counts) if z is None else z, []
    for some, own in zip(chunks(counts, _ROWS), chunks(z, _ROWS), strict=True):
        expected, squares = space.expected(some), np.square(own)
        roots = np.sqrt(some.ngrams.take(space.columns, axis=1), dtype=np.float32)
        commonness = np.square(np.minimum(expected, 1))
        parts = roots, expected, squares, squares * commonness, commonness
        sums.append([block_sums(each, space.blocks) for each in parts])
    roots, expected, squares, common_squares, commonness = 1 + np.concatenate(sums, 1)
    columns = [
        4 * np.log(roots / expected),
        np.log(squares / (np.bincount(space.blocks, minlength=len(BLOCKS)) + 1)),
        np.log(common_squares / commonness),
        log_length(counts.lengths),
        np.log(counts.lengths / usual),
        np.full(len(counts), log_size(texts)),
    ]
    return np.asarray(np.column_stack(columns).clip(-5, 5))


def relative_lengths(found: np.ndarray) -> np.ndarray:
    """Return each text's length as a multiple of the usual one, from its measures."""
    return np.asarray(np.exp(found[:, -2]))


def block_sums(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Sum each row over each block's columns, in an order that no other row affects."""
    edges = blocks.searchsorted(np.arange(len(BLOCKS) + 1))
    return np.stack([values[:, start:end].sum(1) for start, end in pairwise(edges)], 1, dtype=float)


def log_length(characters: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(characters / _USUAL_LENGTH))


def log_size(texts: int) -> float:
    return float(np.log(min(texts, MOST_TEXTS) / _USUAL_TEXTS))
