"""Plans the batches in which the texts of pairs are embedded, so that few vectors are stored.

A lone text, which only one pair has, is embedded in one batch with that pair's other text. The
pair's score is then stored, and not a vector. Only a pair of two shared texts needs stored vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypan.corpus.records import neighbours
from raypan.corpus.store import Store
from raypan.scoring.stages import Rows, read_records
from raypan.storage.uri import Uri
from raypan.utils.pipeline import prefetched

VECTORS, SCORES = "vectors", "scores"  # The folders of the two stores.

# A long job takes larger batches, so that it has no more of them for the driver to schedule.
_FEWEST_TEXTS, _MOST_TEXTS, _MANY_BATCHES = 128, 1024, 256
_FILES_AT_ONCE = 16
_ODD = 0x5851F42D4C957F2D


@dataclass(frozen=True)
class Batch:
    """Texts to embed together, by their keys: those of `pairs` to score, and those to `store`."""

    pairs: np.ndarray
    store: np.ndarray
    size: int  # How many texts that makes.

    def __len__(self) -> int:
        return self.size

    @property
    def keys(self) -> np.ndarray:
        return np.union1d(self.pairs, self.store)


@dataclass(frozen=True)
class Plan:
    """What earlier jobs have stored, and the batches that are still to do."""

    vectors: Store
    scores: Store
    batches: list[Batch]


def plan(items: Sequence[Rows], texts: Store, folder: Uri) -> Plan:
    """Plan for these records. A job that resumes cuts the same batches, and so rounds alike."""
    vectors, scores = _stored_in(folder / VECTORS), _stored_in(folder / SCORES)
    uses = np.zeros(len(texts.keys), np.int64)
    for places in _pairs(items, texts):
        np.add.at(uses, places[:, 0], 1)
        np.add.at(uses, places[:, 1], (places[:, 0] != places[:, 1]).astype(np.int64))
    is_lone, is_stored, found = uses == 1, uses > 1, [np.empty((0, 2), np.int64)]
    if is_lone.any():
        is_stored[:] = False
        for places in _pairs(items, texts):
            has_lone = is_lone[places].any(axis=1)
            is_stored[places[~has_lone]] = True
            found.append(places[has_lone])
    pairs = np.concatenate(found)
    hubs = np.where(is_lone[pairs[:, 1]], pairs[:, 0], pairs[:, 1])

    def is_done(batch: Batch) -> bool:
        has_vectors = vectors.has(batch.pairs.ravel()).reshape(-1, 2).all(axis=1)
        is_scored = has_vectors | scores.has(pair_keys(batch.pairs))
        return bool(is_scored.all() and vectors.has(batch.store).all())

    batches = _batches(texts.keys[pairs], texts.keys[hubs], texts.keys[is_stored], texts)
    return Plan(vectors, scores, [each for each in batches if not is_done(each)])


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """Return a key for each ordered pair of texts, whose own keys are hashes."""
    return np.asarray(pairs[:, 0] * _ODD + pairs[:, 1])


def _batches(
    pairs: np.ndarray, hubs: np.ndarray, stored: np.ndarray, texts: Store
) -> Iterator[Batch]:
    """Keep each hub, which is one text of its pair, with all of its lone partners.

    A hub with more partners than a batch holds is embedded again for each batch of them.
    """
    partners = np.concatenate([np.where(pairs[:, 0] == hubs, pairs[:, 1], pairs[:, 0]), stored])
    if not len(hubs := np.concatenate([hubs, stored])):
        return
    order = np.lexsort([partners, texts.places(partners), hubs, texts.places(hubs)])
    hubs, partners = hubs[order], partners[order]
    is_first = np.concatenate([[True], hubs[1:] != hubs[:-1]])
    counts = is_first.astype(np.int64) + (partners != hubs)
    size = min(max(int(counts.sum()) // _MANY_BATCHES, _FEWEST_TEXTS), _MOST_TEXTS)
    before = counts.cumsum() - counts
    starts = np.maximum.accumulate(np.where(is_first, before, 0))
    numbers = starts // size + (before - starts) // size
    for own in np.split(order, np.flatnonzero(np.diff(numbers)) + 1):
        is_pair = own < len(pairs)
        some, store = pairs[own[is_pair]], stored[own[~is_pair] - len(pairs)]
        yield Batch(some, store, len(np.union1d(some, store)))


def _pairs(items: Sequence[Rows], texts: Store) -> Iterator[np.ndarray]:
    """Yield each item's pairs, as their texts' places among the store's keys."""
    for block in map(read_records, items):
        coded = pa.array(neighbours(block.rows).ravel()).dictionary_encode()
        places = texts.keys.searchsorted(coded.dictionary.to_numpy())
        yield places[coded.indices.to_numpy()].reshape(-1, 2)


def _stored_in(folder: Uri) -> Store:
    files = (folder / name for name in folder.files())
    return Store.union(prefetched(Store.of_file, files, _FILES_AT_ONCE))
