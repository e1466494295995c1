"""Scoring with a model that reads each text alone: embed each once, store it, and compare."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core import guards
from raypan.core.model import Embedder
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.records import neighbours
from raypan.corpus.store import Store, write_rows
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import chunks
from raypan.utils.storage.uri import Uri

_TEXTS_IN_A_BATCH = 128
_FLOATS_IN_MEMORY = 2**25

Batch = tuple[np.ndarray, list[guards.Inspection], Any]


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


def encode(predictor: Predictor, store: Store, keys: np.ndarray) -> Batch:
    """A text that cannot be judged is not embedded."""
    found = list(map(predictor.inspect, store.texts(keys)))
    texts = [each.text for each in found if not each.fault]
    encoded = _embedder(predictor).encode_texts(texts) if texts else None
    return keys, [replace(each, text="") for each in found], encoded


def embed(predictor: Predictor, folder: Uri, batch: Batch) -> Store:
    keys, found, encoded = batch
    rows = iter(() if encoded is None else _embedder(predictor).embed(encoded).astype(np.float32))
    vectors = [b"" if each.fault else next(rows).tobytes() for each in found]
    sketches = [each.sketch.tobytes() for each in found]
    sizes = [(len(one) + len(other)) // 4 for one, other in zip(vectors, sketches, strict=True)]
    columns = {
        "key": keys,
        "length": np.array(sizes, np.int32),
        "fault": pa.array([each.fault for each in found], pa.string()),
        "distance": [float(each.distance) for each in found],
        "sketch": pa.array(sketches, pa.large_binary()),
        "vector": pa.array(vectors, pa.large_binary()),
    }
    return write_rows(folder / f"{key_of(keys.tobytes()):016x}.parquet", pa.table(columns))


def compare(predictor: Predictor, vectors: Store, records: pa.Table) -> Scores:
    pairs = neighbours(records)
    raw, doubts = np.full(len(pairs), NO_ANSWER), np.empty(len(pairs))
    reasons = np.full(len(pairs), None)
    for some, keys, places in _tiles(vectors, pairs, np.arange(len(pairs))):
        rows = vectors.take(keys)
        sketches = _arrays(rows["sketch"], np.uint64) if predictor.is_guarded else None
        reasons[some] = guards.reasons_for(rows["fault"].to_pylist(), sketches, places)
        doubts[some] = guards.doubts_for(rows["distance"].to_numpy(), places)
        is_embedded = rows["fault"].is_null().to_numpy()
        if (is_judged := is_embedded[places].all(1)).any():
            matrix = np.stack([row for row in _arrays(rows["vector"], np.float32) if len(row)])
            places = (is_embedded.cumsum() - 1)[places[is_judged]]
            raw[some[is_judged]] = _embedder(predictor).compare_unbanded(matrix, places)
    return predictor.finish(raw, reasons.tolist(), doubts)


def _arrays(column: pa.ChunkedArray, kind: type) -> list[np.ndarray]:
    return [np.frombuffer(cell.as_buffer(), kind) for cell in column]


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
