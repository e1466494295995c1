"""The stages for a model that embeds each text alone.

First each batch of `pair_plan` is read, encoded, embedded and stored. Then `compare` gives each
shard its scores from what is stored.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Embeddings, Predictor
from raypan.core.scores import Scores
from raypan.corpus.records import neighbours
from raypan.corpus.store import Store, write_rows
from raypan.scoring.pair_plan import SCORES, VECTORS, Batch, pair_keys
from raypan.scoring.stages import concatenated, for_each_shard
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import Block

_FLOATS_IN_MEMORY = 2**25


def read_texts(store: Store, batch: Batch) -> Block:
    keys = batch.keys
    return Block(pa.table({"key": keys, "text": store.column(keys)}), batch)


def encode(predictor: Predictor, block: Block) -> Block:
    """Inspect and encode the texts. A row gets the columns that are stored beside its vector."""
    encoded = predictor.encode_texts(block.rows["text"].to_pylist())
    found = encoded.inspections
    columns = {
        "key": block.rows["key"],
        "fault": pa.array([each.refusal and each.refusal.words for each in found], pa.string()),
        "distance": [float(each.distance) for each in found],
        "strangeness": [float(each.strangeness) for each in found],
        "fit": [each.fit for each in found],
        "sketch": pa.array([each.sketch.tobytes() for each in found], pa.large_binary()),
    }
    return Block(pa.table(columns), (block.extra, encoded))


def embed(predictor: Predictor, block: Block) -> Block:
    """Give each row without a fault its vector, and the others an empty one."""
    rows, (batch, encoded) = block.rows, block.extra
    following = iter(np.asarray(predictor.embed(encoded).vectors, np.float32))
    cells = [b"" if fault else next(following).tobytes() for fault in rows["fault"].to_pylist()]
    return Block(rows.append_column("vector", pa.array(cells, pa.large_binary())), batch)


def write_batch(predictor: Predictor, folder: Uri, block: Block) -> tuple[Store, Store]:
    """Store the vectors that other batches' pairs need, and the scores of this batch's pairs."""
    batch, keys = block.extra, block.rows["key"].to_numpy()
    vectors = scores = Store.union([])
    if len(batch.store):
        rows = block.rows.take(keys.searchsorted(batch.store))
        size = pc.add(pc.binary_length(rows["vector"]), pc.binary_length(rows["sketch"]))
        vectors = _write(folder / VECTORS, rows, size.to_numpy() // 4)
    if len(batch.pairs):
        found = predictor.score_pairs(_embeddings(block.rows), keys.searchsorted(batch.pairs))
        columns = {
            "key": pair_keys(batch.pairs),
            "value": found.values,
            "reason": pa.array(found.reasons, pa.string()),
            "log10_lr": found.likelihood_ratios(),
            "is_doubted": found.is_doubted,
        }
        scores = _write(folder / SCORES, pa.table(columns), np.ones(len(batch.pairs)))
    return vectors, scores


def compare(predictor: Predictor, vectors: Store, scores: Store, block: Block) -> Block:
    """Score each record from the stores, in place of `stages.encode` and `stages.predict`."""
    return for_each_shard(block, lambda records, _: _scores(predictor, vectors, scores, records))


def _write(folder: Uri, rows: pa.Table, lengths: np.ndarray) -> Store:
    file = folder / f"{key_of(rows['key'].to_numpy().tobytes()):016x}.parquet"
    return write_rows(file, rows.add_column(1, "length", pa.array(lengths.astype(np.int32))))


def _scores(predictor: Predictor, vectors: Store, scores: Store, records: pa.Table) -> Scores:
    pairs, threshold = neighbours(records), predictor.calibration.threshold
    is_scored, numbers, parts = scores.has(keys := pair_keys(pairs)), [], []
    if is_scored.any():
        rows = scores.take(keys[is_scored])
        values, ratios, doubted = (rows[n].to_numpy() for n in ("value", "log10_lr", "is_doubted"))
        numbers.append(np.flatnonzero(is_scored))
        parts.append(Scores(values, rows["reason"].to_pylist(), threshold, ratios, doubted))
    if not is_scored.all():
        for some, keys, places in _tiles(vectors, pairs, np.flatnonzero(~is_scored)):
            numbers.append(some)
            parts.append(predictor.score_pairs(_embeddings(vectors.take(keys)), places))
    return concatenated(parts, threshold, np.concatenate(numbers).argsort())


def _embeddings(rows: pa.Table) -> Embeddings:
    vectors = [each for each in _arrays(rows["vector"], np.float32) if len(each)]
    return Embeddings(
        refusals=rows["fault"].to_pylist(),
        signs=np.column_stack([rows["strangeness"], rows["fit"]]),
        sketches=_arrays(rows["sketch"], np.uint64),
        vectors=np.array(vectors),
    )


def _arrays(column: pa.ChunkedArray, kind: type) -> list[np.ndarray]:
    return [np.frombuffer(cell.as_buffer(), kind) for cell in column]


def _tiles(
    store: Store, pairs: np.ndarray, some: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield groups of pairs whose vectors fit in memory: their numbers, keys, and rows of those.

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
