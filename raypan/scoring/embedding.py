"""Scoring with a model that reads each text alone: embed each once, store it, and compare."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus.records import flat, neighbours
from raypan.corpus.store import Store, write_rows
from raypan.mapping import chunks
from raypan.model import Embedder
from raypan.predictor import Predictor, reason_for
from raypan.storage import Uri
from raypan.task import Scores

_TEXTS_IN_A_BATCH = 128
_FLOATS_IN_MEMORY = 2**26

Batch = tuple[int, np.ndarray, list[str | None], Any]


def batches(shards: Iterable[pa.Table], store: Store) -> list[np.ndarray]:
    """The keys of the texts that the shards use."""
    used = np.zeros(len(store.keys), bool)
    for records in shards:
        used[np.searchsorted(store.keys, flat(records, "texts"))] = True
    return chunks(store.in_file_order(store.keys[used]), _TEXTS_IN_A_BATCH)


def encode(predictor: Predictor, store: Store, item: tuple[int, np.ndarray]) -> Batch:
    number, keys = item
    texts = store.texts(keys)
    faults = [predictor.model.screen(text) for text in texts]
    return number, keys, faults, _embedder(predictor).encode_texts(texts)


def embed(predictor: Predictor, folder: Uri, batch: Batch) -> Store:
    number, keys, faults, encoded = batch
    vectors = np.ascontiguousarray(_embedder(predictor).embed(encoded), np.float32)
    columns = {
        "key": keys,
        "length": np.full(len(keys), vectors.shape[1], np.int32),
        "fault": pa.array(faults, pa.string()),
        "vector": pa.array([row.tobytes() for row in vectors], pa.large_binary()),
    }
    return write_rows(folder / f"{number:06}.parquet", pa.table(columns))


def compare(predictor: Predictor, vectors: Store, records: pa.Table) -> Scores:
    return predictor.finish(*_compare(_embedder(predictor), vectors, neighbours(records)))


def _compare(model: Embedder, store: Store, pairs: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    keys, places = np.unique(pairs, return_inverse=True)
    if len(pairs) > 1 and store.lengths(keys).sum() > _FLOATS_IN_MEMORY:
        first, second = (_compare(model, store, half) for half in np.array_split(pairs, 2))
        return np.concatenate([first[0], second[0]]), first[1] + second[1]
    rows, places = store.take(keys), places.reshape(-1, 2)
    vectors = np.stack([np.frombuffer(row, np.float32) for row in rows["vector"].to_pylist()])
    faults, reasons = rows["fault"].to_pylist(), list[Any]([None] * len(pairs))
    for number in np.flatnonzero(rows["fault"].is_valid().to_numpy()[places].any(1)):
        reasons[number] = reason_for([faults[place] for place in places[number]])
    return model.compare(vectors, places), reasons


def _embedder(predictor: Predictor) -> Embedder:
    embedder = predictor.model.embedder()
    assert embedder
    return embedder
