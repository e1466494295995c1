"""What a model's validation data looked like, to tell later when other data is unlike it."""

from typing import Any

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat

_BINS = 10


def histogram(values: np.ndarray) -> list[int]:
    return list(np.histogram(values, _BINS, (0, 1))[0].tolist())


def describe(corpus: Corpus, values: np.ndarray) -> dict[str, Any]:
    """For a model's `about["reference"]`. `values` are its calibrated scores on the corpus."""
    lengths = corpus.store.lengths(flat(corpus.records, "texts"))
    short, usual, long = np.quantile(lengths, [0.05, 0.5, 0.95]).round().astype(int).tolist()
    return {"scores": histogram(values), "lengths": {"short": short, "usual": usual, "long": long}}
