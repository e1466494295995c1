"""Scoring with a model that reads each text alone: embed each once, store it, and compare."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core import guards
from raypan.core.model import Embedder
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.records import neighbours
from raypan.corpus.store import Store, write_rows
from raypan.scoring.stages import Rows, for_each_shard, read_records
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import Block, chunks, prefetched

# A long job takes larger batches, so that it has no more of them for the driver to schedule.
_FEWEST_TEXTS, _MOST_TEXTS, _MANY_BATCHES = 128, 1024, 256
_FILES_AT_ONCE = 16
_FLOATS_IN_MEMORY = 2**25


def plan_embedding(
    items: Sequence[Rows], store: Store, folder: Uri
) -> tuple[Store, list[np.ndarray]]:
    """The vectors that an earlier job left, and in batches the keys of the texts that lack one."""
    vectors, used = stored_in(folder), np.zeros(len(store.keys), bool)
    for block in map(read_records, items):
        used[np.searchsorted(store.keys, pc.unique(pc.list_flatten(block.rows["texts"])))] = True
    missing = np.setdiff1d(store.keys[used], vectors.keys, assume_unique=True)
    return vectors, chunks(store.in_file_order(missing), batch_size(int(used.sum())))


def stored_in(folder: Uri) -> Store:
    files = (folder / name for name in folder.files())
    return Store.union(prefetched(Store.of_file, files, _FILES_AT_ONCE))


def batch_size(texts: int) -> int:
    return min(max(texts // _MANY_BATCHES, _FEWEST_TEXTS), _MOST_TEXTS)


def read_texts(store: Store, keys: np.ndarray) -> Block:
    return Block(store.take(keys))


def encode(predictor: Predictor, block: Block) -> Block:
    found = list(map(predictor.inspect, block.rows["text"].to_pylist()))
    return encode_inspected(predictor, block.rows["key"], found)


def encode_inspected(
    predictor: Predictor, keys: pa.ChunkedArray, found: Sequence[guards.Inspection]
) -> Block:
    """A text that cannot be judged is not embedded."""
    texts = [each.text for each in found if not each.refusal]
    columns = {
        "key": keys,
        "fault": pa.array([each.refusal and str(each.refusal) for each in found], pa.string()),
        "distance": [float(each.distance) for each in found],
        "strangeness": [float(each.strangeness) for each in found],
        "fit": [each.fit for each in found],
        "sketch": pa.array([each.sketch.tobytes() for each in found], pa.large_binary()),
    }
    return Block(pa.table(columns), _embedder(predictor).encode_texts(texts) if texts else None)


def embed(predictor: Predictor, block: Block) -> Block:
    is_judged = block.rows["fault"].is_null().to_pylist()
    rows = iter(_embedder(predictor).embed(block.extra) if any(is_judged) else ())
    vectors = [next(rows).astype(np.float32).tobytes() if each else b"" for each in is_judged]
    return Block(block.rows.append_column("vector", pa.array(vectors, pa.large_binary())))


def write_vectors(folder: Uri, block: Block) -> Store:
    rows = block.rows
    size = pc.add(pc.binary_length(rows["vector"]), pc.binary_length(rows["sketch"])).to_numpy()
    file = folder / f"{key_of(rows['key'].to_numpy().tobytes()):016x}.parquet"
    return write_rows(file, rows.add_column(1, "length", pa.array((size // 4).astype(np.int32))))


def compare(predictor: Predictor, vectors: Store, block: Block) -> Block:
    """In place of `stages.encode` and `stages.predict`."""
    return for_each_shard(block, lambda records, _: _scores(predictor, vectors, records))


def _scores(predictor: Predictor, vectors: Store, records: pa.Table) -> Scores:
    pairs = neighbours(records)
    raw, doubts = np.full(len(pairs), NO_ANSWER), np.empty((len(pairs), 2))
    reasons = np.full(len(pairs), None)
    for some, keys, places in _tiles(vectors, pairs, np.arange(len(pairs))):
        rows = vectors.take(keys)
        sketches = _arrays(rows["sketch"], np.uint64) if predictor.is_guarded else None
        reasons[some] = guards.reasons_for(rows["fault"].to_pylist(), sketches, places)
        signs = np.column_stack([rows["strangeness"], rows["fit"]])
        doubts[some] = guards.doubts_for(signs, places)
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
