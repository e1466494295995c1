"""The one embedding pipeline of scoring and search: read, encode, embed, and store each vector.

What it embeds is a passage: one text, or for a search several short texts that are joined.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Predictor
from raypan.corpus.records import flat, sizes
from raypan.corpus.store import Store, write_rows
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import Block, chunks, prefetched

# A long job takes larger batches, so that it has no more of them for the driver to schedule.
_FEWEST_TEXTS, _MOST_TEXTS, _MANY_BATCHES = 128, 1024, 256
_FILES_AT_ONCE = 16


@dataclass(frozen=True)
class Plan:
    """The vectors that a folder holds already, and in batches the passages that lack one."""

    folder: Uri
    stored: Store
    batches: list[pa.Table]  # Each passage's `key`, and the keys of its `texts`.

    @classmethod
    def of(cls, keys: np.ndarray, texts: pa.Array, store: Store, folder: Uri) -> Self:
        """Plan for these passages, so that a batch's texts lie close together in the store."""
        files = (folder / name for name in folder.files())
        stored = Store.union(prefetched(Store.of_file, files, _FILES_AT_ONCE))
        order = np.lexsort([keys, store.places(pc.list_element(texts, 0).to_numpy())])
        missing = order[~np.isin(keys[order], stored.keys, assume_unique=True)]
        size = min(max(len(keys) // _MANY_BATCHES, _FEWEST_TEXTS), _MOST_TEXTS)
        passages = pa.table({"key": keys, "texts": texts})
        return cls(folder, stored, list(map(passages.take, chunks(missing, size))))

    @property
    def count(self) -> int:
        return sum(map(len, self.batches))


def read_texts(store: Store, batch: pa.Table) -> Block:
    texts = iter(store.texts(flat(batch, "texts")))
    joined = ["\n\n".join(next(texts) for _ in range(size)) for size in sizes(batch)]
    return Block(pa.table({"key": batch["key"], "text": pa.array(joined, pa.large_string())}))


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
    return Block(pa.table(columns), encoded)


def embed(predictor: Predictor, block: Block) -> Block:
    return with_vectors(block.rows, predictor.embed(block.extra).vectors)


def with_vectors(rows: pa.Table, vectors: np.ndarray) -> Block:
    """Give each row without a fault the next vector, and the others an empty one."""
    following = iter(np.asarray(vectors, np.float32))
    cells = [b"" if fault else next(following).tobytes() for fault in rows["fault"].to_pylist()]
    return Block(rows.append_column("vector", pa.array(cells, pa.large_binary())))


def write_vectors(folder: Uri, block: Block) -> Store:
    rows = block.rows
    size = pc.add(pc.binary_length(rows["vector"]), pc.binary_length(rows["sketch"])).to_numpy()
    file = folder / f"{key_of(rows['key'].to_numpy().tobytes()):016x}.parquet"
    return write_rows(file, rows.add_column(1, "length", pa.array((size // 4).astype(np.int32))))
