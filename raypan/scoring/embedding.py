"""Scoring with a model that reads each text alone: embed each once, store it, and compare."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import neighbours
from raypan.corpus.store import Store, write_rows
from raypan.mapping import chunks
from raypan.model import Embedder
from raypan.predictor import Predictor, reason_for
from raypan.seeds import key_of
from raypan.storage import Uri
from raypan.task import Scores

_TEXTS_IN_A_BATCH = 128
_FLOATS_IN_MEMORY = 2**25

Batch = tuple[np.ndarray, list[str | None], Any]


def stored(folder: Uri) -> Store:
    """The vectors that an earlier job left."""
    return Store.union(Store.of_file(folder / name) for name in folder.files())


def batches(shards: Iterable[pa.Table], store: Store, vectors: Store) -> list[np.ndarray]:
    """The keys of the texts that the shards use, and that have no vector yet."""
    used = np.zeros(len(store.keys), bool)
    for records in shards:
        used[np.searchsorted(store.keys, pc.unique(pc.list_flatten(records["texts"])))] = True
    missing = np.setdiff1d(store.keys[used], vectors.keys, assume_unique=True)
    return chunks(store.in_file_order(missing), _TEXTS_IN_A_BATCH)


def encode(predictor: Predictor, store: Store, item: tuple[int, np.ndarray]) -> Batch:
    keys = item[1]
    texts = store.texts(keys)
    faults = [predictor.model.screen(text) for text in texts]
    return keys, faults, _embedder(predictor).encode_texts(texts)


def embed(predictor: Predictor, folder: Uri, batch: Batch) -> Store:
    keys, faults, encoded = batch
    vectors = np.ascontiguousarray(_embedder(predictor).embed(encoded), np.float32)
    columns = {
        "key": keys,
        "length": np.full(len(keys), vectors.shape[1], np.int32),
        "fault": pa.array(faults, pa.string()),
        "vector": pa.array([row.tobytes() for row in vectors], pa.large_binary()),
    }
    return write_rows(folder / f"{key_of(keys.tobytes()):016x}.parquet", pa.table(columns))


def compare(predictor: Predictor, vectors: Store, records: pa.Table) -> Scores:
    pairs = neighbours(records)
    raw, reasons = np.empty(len(pairs)), np.full(len(pairs), None)
    for some, keys, places in _tiles(vectors, pairs, np.arange(len(pairs))):
        rows = vectors.take(keys)
        matrix = np.stack([np.frombuffer(row.as_buffer(), np.float32) for row in rows["vector"]])
        raw[some], faults = _embedder(predictor).compare(matrix, places), rows["fault"].to_pylist()
        for number in np.flatnonzero(rows["fault"].is_valid().to_numpy()[places].any(1)):
            reasons[some[number]] = reason_for([faults[place] for place in places[number]])
    return predictor.finish(raw, reasons.tolist())


def _tiles(
    store: Store, pairs: np.ndarray, some: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Groups of pairs whose vectors fit in memory: their numbers, their keys, their rows of those.

    Halving by where a side's vectors are stored keeps the pairs that share vectors together.
    """
    coded = pa.array(pairs[some].ravel()).dictionary_encode()
    keys, places = coded.dictionary.to_numpy(), coded.indices.to_numpy().reshape(-1, 2)
    if len(some) == 1 or store.lengths(keys).sum() <= _FLOATS_IN_MEMORY:
        yield some, keys, places
        return
    side = max(places.T, key=lambda rows: np.count_nonzero(np.bincount(rows)))
    order = np.lexsort([keys[side], store.places(keys)[side]])
    for half in np.array_split(some[order], 2):
        yield from _tiles(store, pairs, half)


def _embedder(predictor: Predictor) -> Embedder:
    embedder = predictor.model.embedder()
    assert embedder
    return embedder
