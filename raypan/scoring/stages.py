"""The stages for a model that reads whole records: read, encode, predict, write.

A block has a row for each record of some shards. Beside the rows travels a `Span` for each shard.
The model gets one shard at a time, so its answers do not depend on which shards share a block.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.records import Record, flat, sizes
from raypan.corpus.store import Store
from raypan.scoring.shards import Shard, ShardGroup
from raypan.utils.pipeline import Block, prefetched

Rows: TypeAlias = ShardGroup | pa.Table  # A shard's scores go to its file, a table's come back.

_CONTENT = "content"


@dataclass(frozen=True)
class Span:
    """The next rows of a block, and what the last stage has made of them."""

    rows: int
    shard: Shard | None = None
    made: Any = None


def read_records(rows: Rows) -> Block:
    """Read the records, with keys in place of their texts."""
    if not isinstance(rows, ShardGroup):
        return Block(rows, [Span(len(rows))])
    records = pa.concat_tables(each.records() for each in rows.shards)
    return Block(records, [Span(len(each), each) for each in rows.shards])


def read_shards(store: Store, rows: Rows) -> Block:
    """Read the records with their texts, of which the block holds each once."""
    block = read_records(rows)
    keys, places = np.unique(flat(block.rows, "texts"), return_inverse=True)
    texts = pa.DictionaryArray.from_arrays(places, store.column(keys))
    offsets = np.concatenate([[0], sizes(block.rows).cumsum()]).astype(np.int32)
    content = pa.ListArray.from_arrays(offsets, texts)
    return replace(block, rows=block.rows.append_column(_CONTENT, content))


def encode(predictor: Predictor, block: Block) -> Block:
    """Encode each shard for the model, and drop the texts."""
    encoded = for_each_shard(block, lambda rows, _: predictor.encode(_with_texts(rows)))
    return replace(encoded, rows=block.rows.drop_columns(_CONTENT))


def predict(predictor: Predictor, block: Block) -> Block:
    return for_each_shard(block, lambda _, encoded: predictor.predict(encoded))


def encode_texts(predictor: Predictor, texts: Sequence[str]) -> Any:
    embedder = predictor.model.embedder()
    assert embedder
    return embedder.encode_texts(texts)


def embed_texts(predictor: Predictor, encoded: Any) -> np.ndarray:
    embedder = predictor.model.embedder()
    assert embedder
    return embedder.embed_vectors(encoded)


def write_answers(task: Task, block: Block) -> Scores | None:
    """Write each shard's answers, or return the scores of rows that are no shard."""

    def write(item: tuple[pa.Table, Span]) -> None:
        rows, span = item
        assert span.shard
        span.shard.write_answers(task, rows, span.made)

    first = block.extra[0]
    if first.shard is None:
        return first.made
    threads = 1 if first.shard.answers.is_local else len(block.extra)
    list(prefetched(write, _spans(block), threads))
    return None


def for_each_shard(block: Block, work: Callable[[pa.Table, Any], Any]) -> Block:
    """Replace what was made of each shard with what `work` makes of its rows and of that."""
    spans = [replace(span, made=work(rows, span.made)) for rows, span in _spans(block)]
    return replace(block, extra=spans)


def concatenated(
    parts: Sequence[Scores], threshold: float, order: np.ndarray | slice = slice(None)
) -> Scores:
    """Join scores end to end. Those of pairs may then be put in another order."""
    values = np.concatenate([np.empty(0), *(each.values for each in parts)])
    ratios = np.concatenate([np.empty(0), *(each.likelihood_ratios() for each in parts)])
    reasons = np.array([reason for each in parts for reason in each.reasons], object)
    masks = [each.is_doubted for each in parts if each.is_doubted is not None]
    is_doubted = np.concatenate(masks)[order] if masks else None
    return Scores(values[order], reasons[order].tolist(), threshold, ratios[order], is_doubted)


def _spans(block: Block) -> Iterator[tuple[pa.Table, Span]]:
    start = 0
    for span in block.extra:
        yield block.rows.slice(start, span.rows), span
        start += span.rows


def _with_texts(rows: pa.Table) -> list[Record]:
    """A repeated text is the same string, not a copy."""
    content = rows[_CONTENT].chunk(0).flatten()
    used, places = np.unique(content.indices.to_numpy(), return_inverse=True)
    distinct = content.dictionary.take(used).to_pylist()
    texts, others = (distinct[place] for place in places), ("topics", "authors", "works", "labels")
    return [
        Record(row["id"], [next(texts) for _ in row["texts"]], *(row[name] for name in others))
        for row in rows.drop_columns(_CONTENT).to_pylist()
    ]
