"""The stages for a model that reads whole records: read, encode, predict, write.

Each block has a row for each record. Beside the rows travels the shard that they are of, if any.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.records import Record, flat, sizes
from raypan.corpus.store import Store
from raypan.scoring.shards import Shard
from raypan.utils.pipeline import Block

Rows: TypeAlias = Shard | pa.Table  # A shard's scores go to its file, and a table's come back.

_CONTENT = "content"


def read_records(rows: Rows) -> Block:
    """With keys in place of their texts."""
    return Block(rows.records(), rows) if isinstance(rows, Shard) else Block(rows)


def read_shard(store: Store, rows: Rows) -> Block:
    """With their texts, of which the block holds each once."""
    block = read_records(rows)
    keys, places = np.unique(flat(block.rows, "texts"), return_inverse=True)
    texts = store.take(keys)["text"].combine_chunks()
    offsets = np.concatenate([[0], sizes(block.rows).cumsum()]).astype(np.int32)
    content = pa.ListArray.from_arrays(offsets, pa.DictionaryArray.from_arrays(places, texts))
    return Block(block.rows.append_column(_CONTENT, content), block.extra)


def encode(predictor: Predictor, block: Block) -> Block:
    """The texts go no further."""
    rows, content = (
        block.rows.drop_columns(_CONTENT),
        pc.list_flatten(block.rows[_CONTENT].chunk(0)),
    )
    distinct = content.dictionary.to_pylist()
    texts = (distinct[place] for place in content.indices.to_pylist())
    about = "topics", "authors", "works", "labels"
    records = [
        Record(row["id"], [next(texts) for _ in row["texts"]], *(row[name] for name in about))
        for row in rows.to_pylist()
    ]
    return Block(rows, (block.extra, predictor.encode(records)))


def predict(predictor: Predictor, block: Block) -> Block:
    shard, encoded = block.extra
    return Block(block.rows, (shard, predictor.predict(encoded)))


def write_answers(task: Task, block: Block) -> Scores | None:
    """The scores of rows that are no shard are returned instead."""
    shard, scores = block.extra
    if shard is None:
        return scores
    shard.write_answers(task, block.rows, scores)
    return None
