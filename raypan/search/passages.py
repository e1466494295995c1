"""What a search adds to the embedding pipeline: sketches, weights, and vectors of length 1."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from raypan.core.model import Embedder
from raypan.core.predictor import Predictor
from raypan.corpus.store import Store
from raypan.scoring import embedding
from raypan.search import grouping
from raypan.search.accounts import Accounts
from raypan.storage.uri import Uri
from raypan.text.passages import sketch
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Block

_FULL_WEIGHT = 10_000  # Characters. A longer passage counts for no more.
_NO_FEATURES = "has nothing that the model counts"


def embedder_of(predictor: Predictor) -> Embedder:
    """Return the model's embedder, or refuse a model that has none."""
    model = predictor.model
    if embedder := model.embedder():
        return embedder
    raise UserError(
        f"a {model.settings.name} model reads whole {predictor.task.unit},"
        " and gives no vector for a text."
        " Use a verifier that embeds each text alone, such as the default one or ngram-net"
    )


def plan(
    inputs: Mapping[str, grouping.Input], store: Store, folder: Uri
) -> tuple[dict[str, Accounts], embedding.Plan]:
    """Group each input's rows into accounts, and plan to embed their passages."""
    passages: dict[int, Sequence[int]] = {}
    accounts = {role: grouping.group(each, store, passages) for role, each in inputs.items()}
    texts = pa.array(passages.values(), pa.list_(pa.int64()))
    return accounts, embedding.Plan.of(np.fromiter(passages, np.int64), texts, store, folder)


def encode(predictor: Predictor, block: Block) -> Block:
    """Give each passage a weight, and a sketch: a search looks for copies whatever the model."""
    encoded = embedding.encode(predictor, block)
    rows, texts = encoded.rows, [each.text for each in encoded.extra.inspections]
    if not predictor.is_guarded:
        sketches = pa.array([sketch(text).tobytes() for text in texts], pa.large_binary())
        rows = _with_last(rows, "sketch", sketches)
    weights = np.sqrt([min(len(text), _FULL_WEIGHT) for text in texts])
    return Block(rows.append_column("weight", pa.array(weights)), encoded.extra)


def embed(predictor: Predictor, block: Block) -> Block:
    """Give each usable passage a vector of length 1. One of length 0 becomes a fault."""
    vectors = predictor.embed(block.extra).vectors
    if len(vectors):
        vectors = embedder_of(predictor).vectors(vectors).astype(np.float32)
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    if not np.isfinite(lengths).all():
        raise UserError("the model gives vectors that are not finite: its training diverged")
    faults, has_length = block.rows["fault"].to_numpy().copy(), lengths > 0
    faults[np.flatnonzero(block.rows["fault"].is_null())[~has_length]] = _NO_FEATURES
    rows = _with_last(block.rows, "fault", pa.array(faults, pa.string()))
    return embedding.with_vectors(rows, vectors[has_length] / lengths[has_length, None])


def _with_last(rows: pa.Table, name: str, column: pa.Array) -> pa.Table:
    """The stored columns' order must stay, since files of earlier nights are read with new ones."""
    return rows.drop_columns(name).append_column(name, column)
