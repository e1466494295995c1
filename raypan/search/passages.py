"""The stages that embed passages: read, encode, embed. Their vectors are stored by key."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypan.core.model import Embedder
from raypan.core.predictor import Predictor
from raypan.corpus.records import flat, sizes
from raypan.corpus.store import Store
from raypan.scoring import embedding
from raypan.search import grouping
from raypan.search.accounts import Accounts
from raypan.storage.uri import Uri
from raypan.text.passages import sketch
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Block, chunks

_FULL_WEIGHT = 10_000  # Characters. A longer passage counts for no more.
_NO_FEATURES = "has nothing that the model counts"


def embedder_of(predictor: Predictor) -> Embedder:
    model = predictor.model
    if embedder := model.embedder():
        return embedder
    raise UserError(
        f"a {model.settings.name} model reads whole {predictor.task.unit},"
        " and gives no vector for a text."
        " Use a verifier that embeds each text alone, such as the default one or ngram-net"
    )


def plan(
    inputs: Sequence[grouping.Input], store: Store, folder: Uri
) -> tuple[list[Accounts], Store, list[pa.Table]]:
    """The accounts, the vectors that the folder has, and in batches the passages that lack one."""
    passages: dict[int, Sequence[int]] = {}
    accounts = [grouping.group(each, store, passages) for each in inputs]
    earlier = embedding.stored_in(folder)
    keys = np.setdiff1d(np.fromiter(passages, np.int64), earlier.keys, assume_unique=True)
    texts = [passages[key] for key in keys.tolist()]
    order = np.argsort(store.places(np.array([own[0] for own in texts], np.int64)), kind="stable")
    table = pa.table({"key": keys, "texts": pa.array(texts, pa.list_(pa.int64()))})
    batches = chunks(order, embedding.batch_size(len(passages)))
    return accounts, earlier, list(map(table.take, batches))


def read_passages(store: Store, batch: pa.Table) -> Block:
    texts = iter(store.texts(flat(batch, "texts")))
    joined = ["\n\n".join(next(texts) for _ in range(size)) for size in sizes(batch)]
    return Block(pa.table({"key": batch["key"], "text": pa.array(joined, pa.large_string())}))


def encode(predictor: Predictor, block: Block) -> Block:
    """A search looks for copied passages whatever the model, so each gets a sketch."""
    found = list(map(predictor.inspect, block.rows["text"].to_pylist()))
    if not predictor.is_guarded:
        found = [replace(each, sketch=sketch(each.text)) for each in found]
    encoded = embedding.encode_inspected(predictor, block.rows["key"], found)
    weights = np.sqrt([min(len(each.text), _FULL_WEIGHT) for each in found])
    return replace(encoded, rows=encoded.rows.append_column("weight", pa.array(weights)))


def embed(predictor: Predictor, block: Block) -> Block:
    """A vector has length 1, and is empty for a passage with a fault."""
    model, faults = embedder_of(predictor), block.rows["fault"].to_pylist()
    judged, cells = [n for n, fault in enumerate(faults) if not fault], [b""] * len(faults)
    vectors = model.vectors(model.embed(block.extra)).astype(np.float32) if judged else ()
    for number, vector in zip(judged, vectors, strict=True):
        if not np.isfinite(length := np.linalg.norm(vector)):
            raise UserError("the model gives vectors that are not finite: its training diverged")
        if length:
            cells[number] = (vector / length).tobytes()
        else:
            faults[number] = _NO_FEATURES
    rows = block.rows.drop_columns("fault").append_column("fault", pa.array(faults, pa.string()))
    return Block(rows.append_column("vector", pa.array(cells, pa.large_binary())))
