"""How many of the reference texts have each n-gram, which says how rare it is."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from raypan.tasks.style_change.intrinsic.ngrams import ngrams
from raypan.tasks.style_change.intrinsic.scan import Rarity
from raypan.tasks.style_change.intrinsic.stream import Stream

KINDS = "words", "stems", "5 characters"
_SLOTS, _READ = 2**19, 10_000


def frequencies(streams: Iterable[Stream]) -> np.ndarray:
    """A row for each kind, by the n-grams' hashes. Only each text's beginning counts."""
    counts = np.zeros((len(KINDS), _SLOTS), np.uint16)
    for stream in streams:
        found = ngrams(stream.take([(0, _READ)]))
        for row, kind in zip(counts, KINDS, strict=True):
            row[found[kind].keys % _SLOTS] += 1
    return counts


def rarity(counts: np.ndarray, texts: int) -> Rarity:
    """Inverse document frequencies, from 0 to 5 however many texts there are."""

    def weights(row: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return np.asarray(5 * (1 - np.log(row[keys % _SLOTS] + 1.0) / np.log(texts + 1)))

    return {kind: partial(weights, row) for kind, row in zip(KINDS, counts, strict=True)}


def familiar_share(counts: np.ndarray, stream: Stream) -> float:
    """Of a text's words, those that some reference text has."""
    words = ngrams(stream.take([(0, _READ)]))["words"].keys
    return float(np.mean(counts[KINDS.index("words"), words % _SLOTS] > 0))
