"""From accounts' texts to the weighted sums of their vectors. No text's own vector is kept.

The model embeds passages. A passage is one text, or several short texts of one account, joined.
`encode` needs no weights, so other processes can do it while the model runs `pooled`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypan.core.guards import Inspection
from raypan.core.predictor import EncodedTexts, Predictor
from raypan.core.text_vectors import NO_FEATURES, TEXTS_AT_ONCE, screened, unit_vectors
from raypan.text.passages import sketch
from raypan.utils.hashing import key_of
from raypan.utils.notices import TextCode
from raypan.utils.pipeline import chunks

Posts = Sequence[tuple[str, str]]  # One account's texts, each after its row's id.
LEFT_OUT: pa.DataType = pa.list_(pa.struct({"id": pa.string(), "reason": pa.string()}))
# Parquet takes far longer over a list of floats than over their bytes.
_VECTORS = pa.schema({"vector": pa.large_binary(), "left_out": LEFT_OUT})

_SHORT, _JOINED = 500, 2000  # Characters. Shorter texts are joined, into about this many or more.
_FULL_WEIGHT = 10_000  # Characters. A longer passage counts for no more.
_BATCHES_AHEAD = 12


class Passage(NamedTuple):
    """What the model reads as one text."""

    text: str
    key: int  # The sum of its texts' keys.
    ids: list[str]
    may_be_short: bool = False  # It counts even if it is too short to be judged alone.
    least: int = 0  # If it is that short, the characters that the model needs.


class Embedded(NamedTuple):
    """What is left of a usable passage once its vector has been added to its account's."""

    passage: Passage
    weight: float
    characters: int
    distance: float
    sketch: np.ndarray


@dataclass
class Pool:
    """One account's passages, added up."""

    total: np.ndarray | None = None  # The weighted sum of their vectors of length 1.
    used: list[Embedded] = field(default_factory=list)
    left_out: list[dict[str, str]] = field(default_factory=list)


class _Batch(NamedTuple):
    passages: list[Passage]
    encoded: EncodedTexts


@dataclass(frozen=True)
class Encoded:
    """Accounts that are ready to be embedded. Of a vast one, only the first passages are."""

    sizes: list[int]  # How many passages each has.
    ahead: list[_Batch]
    later: list[list[Passage]]
    is_search: bool


def encode(
    predictor: Predictor,
    accounts: Sequence[Posts],
    is_search: bool = True,
    keeps_short: bool = False,
) -> Encoded:
    """Do the part of the work that needs no weights.

    With `keeps_short`, a passage counts although it is too short, since more of them may follow.
    """
    passages = [_passages(posts, keeps_short) for posts in accounts]
    batches = chunks(list(chain(*passages)), TEXTS_AT_ONCE)
    ahead = [_encoded(predictor, each, is_search) for each in batches[:_BATCHES_AHEAD]]
    return Encoded(list(map(len, passages)), ahead, batches[_BATCHES_AHEAD:], is_search)


def pooled(predictor: Predictor, encoded: Encoded) -> Iterator[Pool]:
    """Embed the passages, and yield each account's pool in turn."""
    later = (_encoded(predictor, each, encoded.is_search) for each in encoded.later)
    rows = _rows(predictor, chain(encoded.ahead, later), encoded.is_search)
    for size in encoded.sizes:
        pool = Pool()
        for passage, found, vector in islice(rows, size):
            if vector is None or np.isnan(vector[0]):
                reason = found.refusal.words if found.refusal else NO_FEATURES
                pool.left_out += ({"id": id_, "reason": reason} for id_ in passage.ids)
                continue
            weight = min(len(found.text), _FULL_WEIGHT) ** 0.5
            if pool.total is None:
                pool.total = vector * np.float32(weight)
            else:
                pool.total += vector * np.float32(weight)
            used = Embedded(passage, weight, len(found.text), found.distance, found.sketch)
            pool.used.append(used)
        yield pool


def vectors(predictor: Predictor, encoded: Encoded) -> pa.Table:
    """Return each account's vector as bytes, or a null, and its texts that were left out."""
    totals, left_out = [], []
    for pool in pooled(predictor, encoded):
        totals.append(None if pool.total is None else unit(pool.total).astype("<f4").tobytes())
        left_out.append(pool.left_out)
    return pa.table([totals, left_out], schema=_VECTORS)


def with_lists(accounts: pa.Table) -> pa.Table:
    """Return the accounts that have a vector, with its bytes turned into a list of floats."""
    if accounts["vector"].null_count:
        accounts = accounts.filter(accounts["vector"].is_valid())
    lists = []
    for chunk in filter(len, accounts["vector"].chunks):
        _, offsets, content = chunk.buffers()
        edges = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset) // 4
        lists.append(pa.ListArray.from_arrays(edges, np.frombuffer(content, "<f4", edges[-1])))
    place = accounts.column_names.index("vector")
    return accounts.set_column(place, "vector", pa.chunked_array(lists, pa.list_(pa.float32())))


def passages_in(lengths: np.ndarray) -> np.ndarray:
    """Return about how many passages texts of these lengths count for: at most one each."""
    return np.where(lengths < _SHORT, lengths / _JOINED, 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return the vectors scaled to length 1."""
    return np.asarray(vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-12))


def _passages(posts: Posts, may_be_short: bool) -> list[Passage]:
    """An account's distinct texts, the short ones joined. The rows' order has no effect."""
    texts: dict[int, tuple[str, list[str]]] = {}
    for key, id_, text in sorted((key_of(text), id_, text) for id_, text in posts):
        texts.setdefault(key, (text, []))[1].append(id_)
    short = {key: len(text) + 1 for key, (text, _) in texts.items() if len(text) < _SHORT}
    total, before = sum(short.values()), 0
    joined: dict[int, list[int]] = {}
    for key, length in short.items():
        joined.setdefault(before * max(total // _JOINED, 1) // total, []).append(key)
        before += length
    return [
        Passage(
            "\n\n".join(texts[key][0] for key in keys),
            sum(keys),
            [id_ for key in keys for id_ in texts[key][1]],
            may_be_short,
        )
        for keys in [*([key] for key in texts if key not in short), *joined.values()]
    ]


def _encoded(predictor: Predictor, passages: list[Passage], is_search: bool) -> _Batch:
    """A search looks for copies whatever the model, so each passage gets a sketch."""
    found, kept = [], []
    for passage in passages:
        own = predictor.inspect(passage.text) if is_search else screened(predictor, passage.text)
        if passage.may_be_short and own.refusal and own.refusal.code is TextCode.TOO_SHORT:
            passage = passage._replace(least=own.refusal.values["least"])
            own = Inspection(own.text, sketch=sketch(own.text))
        elif is_search and not predictor.is_guarded:
            own = replace(own, sketch=sketch(own.text))
        found.append(own)
        kept.append(passage._replace(text=""))
    return _Batch(kept, predictor.encode_texts(found))


def _rows(
    predictor: Predictor, batches: Iterable[_Batch], is_search: bool
) -> Iterator[tuple[Passage, Inspection, np.ndarray | None]]:
    for passages, encoded in batches:
        has_any = encoded.payload is not None
        following = iter(unit_vectors(predictor, encoded, is_search)) if has_any else repeat(None)
        for passage, found in zip(passages, encoded.inspections, strict=True):
            yield passage, found, None if found.refusal else next(following)
