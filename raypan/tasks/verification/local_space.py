"""A space of n-grams that is fitted to the few texts at hand, in whatever language they are."""

from collections.abc import Sequence

import numpy as np

from raypan.core.local_space import LocalSpace
from raypan.tasks.verification.cleaning import folded
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.counter import COUNTER
from raypan.tasks.verification.stylometry.ngrams import BITS, BLOCKS, commonest_tokens
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts

_UNMASKED = 150
_WINDOW = 2000  # Characters. A very long text is read as windows that are spread over it.


class NgramSpace(LocalSpace):
    """It counts every n-gram of each text once, and chooses a vocabulary anew for each call."""

    def __init__(self, texts: Sequence[str], known: int) -> None:
        texts = list(map(_excerpt, texts))
        common = np.sort(commonest_tokens(texts[:known], _UNMASKED))
        ngrams, self._counts, totals = zip(*(_counted(text, common) for text in texts), strict=True)
        ordered = np.sort(np.concatenate(ngrams))
        distinct = ordered[np.diff(ordered, prepend=-1) > 0]
        self._columns = [distinct.searchsorted(own).astype(np.int32) for own in ngrams]
        self._blocks, self._totals = distinct >> BITS, np.array(totals)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        kept = self._vocabulary(rows)
        places = np.full(len(self._blocks), len(kept))
        places[kept] = np.arange(len(kept))
        table = np.zeros((len(rows), len(kept) + 1), np.uint16)
        for own, row in zip(table, rows.tolist(), strict=True):
            own[places[self._columns[row]]] = self._counts[row]
        counts = Counts(table[:, :-1], self._totals[rows])
        return FeatureSpace.fit(counts, self._blocks[kept]).transform(counts)

    def _vocabulary(self, rows: np.ndarray) -> np.ndarray:
        """In each block, the n-grams that most of these texts have."""
        frequencies = np.bincount(np.concatenate([self._columns[row] for row in rows.tolist()]))
        seen = np.flatnonzero(frequencies > 1)
        seen = seen[np.argsort(-frequencies[seen], kind="stable")]
        blocks = self._blocks[seen]
        return np.concatenate([seen[blocks == n][: block.size] for n, block in enumerate(BLOCKS)])


def _excerpt(text: str) -> str:
    text = folded(text)
    return text if len(text) <= windows.LONGEST else " ".join(windows.windows([text], _WINDOW)[0])


def _counted(text: str, common: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The text's distinct n-grams, their counts, and each block's total."""
    hashes, totals = COUNTER.hashed(text, common)
    blocks = np.repeat(np.arange(len(BLOCKS)) << BITS, totals)
    ngrams, counts = np.unique((blocks + hashes).astype(np.int32), return_counts=True)
    return ngrams, counts.astype(np.uint16), totals
