"""All that a search needs of an account, in one Arrow row of 3,500 bytes and a hash for each text.

A summary follows from the model and the account's own texts alone. More texts can be added to it
without the earlier ones, but none can be taken out.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Predictor
from raypan.search import codes, pooling
from raypan.search.pooling import Pool, Posts
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import chunks

REVISION = 1  # Raise it when summaries can no longer be compared with stored ones.
KEPT = "kept:"  # Before the name of a user's column in an account's row.
SCHEMA: pa.Schema = pa.schema(
    {
        "code": pa.large_binary(),  # The direction of its vectors' weighted sum, or null.
        "length": pa.float32(),  # That sum's.
        "weight": pa.float32(),
        "distance": pa.float32(),  # From the model's domain: the mean of its passages'.
        "characters": pa.int64(),
        "least": pa.int32(),  # The characters that it needs, if every passage is too short.
        "key": pa.int64(),  # A hash of its texts, in any order.
        "sketch": pa.large_binary(),  # The lowest hashes of its shingles, as sorted uint32.
        "marks": pa.large_binary(),  # The lowest of each passage, likewise.
    }
)
WITH_LEFT_OUT = SCHEMA.append(pa.field("left_out", pooling.LEFT_OUT))

_SKETCHED, _FAIR_SAMPLE = 128, 32
_ACCOUNTS_AT_ONCE = 128
_NOTHING = dict.fromkeys(SCHEMA.names, 0) | {"code": None, "sketch": b"", "marks": b""}


def model_key(predictor: Predictor) -> str:
    """Return a key that is the same for the models whose summaries can be compared."""
    return digest_of(predictor.uncalibrated().fingerprint(), predictor.is_guarded, REVISION)


def summarise(
    predictor: Predictor,
    accounts: Sequence[Posts],
    earlier: pa.Table | None = None,
    keeps_short: bool = False,
) -> pa.Table:
    """Run `pooling.encode` and `embed` in this process, a few accounts at a time."""
    tables = [WITH_LEFT_OUT.empty_table()]
    for start in range(0, len(accounts), _ACCOUNTS_AT_ONCE):
        some = slice(start, start + _ACCOUNTS_AT_ONCE)
        encoded = pooling.encode(predictor, accounts[some], keeps_short=keeps_short)
        tables.append(embed(predictor, encoded, None if earlier is None else earlier[some]))
    return pa.concat_tables(tables)


def embed(
    predictor: Predictor, encoded: pooling.Encoded, earlier: pa.Table | None = None
) -> pa.Table:
    """Return each account's summary, with the rows of it that were `left_out`.

    `earlier` has a row for each account: the summary that its texts are added to, or nulls.
    """
    before = repeat(_NOTHING) if earlier is None else earlier.select(SCHEMA.names).to_pylist()
    pools = zip(pooling.pooled(predictor, encoded), before, strict=earlier is not None)
    rows = [_summary(pool, old if old["code"] else _NOTHING) for pool, old in pools]
    return pa.Table.from_pylist(rows, WITH_LEFT_OUT)


def are_judged(table: pa.Table) -> np.ndarray:
    """Return which accounts have enough usable text to be searched."""
    is_enough = pc.greater_equal(table["characters"], table["least"])
    return np.asarray(pc.and_(pc.greater(table["weight"], 0), is_enough).to_numpy(), bool)


def codes_of(table: pa.Table) -> np.ndarray:
    """Return a row of bytes for each account that has a code, without a copy if it can."""
    if len(table) == table["code"].null_count:
        return np.empty((0, 0), np.uint8)
    column = table["code"].drop_null()
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, ends, content = cells.buffers()
    first, last = np.frombuffer(ends, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return np.frombuffer(content, np.uint8)[first:last].reshape(len(cells), -1)


def shared(first: pa.Table, second: pa.Table) -> np.ndarray:
    """Estimate, for each two accounts, the share of the smaller one's text that both have.

    The sketch of a large account holds little of any one passage, but its marks show a whole copy.
    """
    columns = (table[name] for name in ("sketch", "marks") for table in (first, second))
    shares = []
    for some in zip(*(chunks(each, _ACCOUNTS_AT_ONCE) for each in columns), strict=True):
        for one, other, *marks in zip(*(map(_hashes, c.to_pylist()) for c in some), strict=True):
            limit = min(each[-1] if len(each) == _SKETCHED else 2**32 - 1 for each in (one, other))
            one, other = one[one <= limit], other[other <= limit]
            is_fair = min(len(one), len(other)) >= _FAIR_SAMPLE
            shares.append(max(_overlap(one, other), 0 if is_fair else _overlap(*marks)))
    return np.array(shares, float)


def _summary(pool: Pool, old: Mapping[str, Any]) -> dict[str, Any]:
    if pool.total is None:
        return {**old, "left_out": pool.left_out}
    total, used = codes.rotated(pool.total[None]), pool.used
    if old["code"]:
        code, length = codes.added(np.frombuffer(old["code"], np.uint8), old["length"], total)
    else:
        code, length = codes.of_rotated(pooling.unit(total))[0], float(np.linalg.norm(total))
    weight = old["weight"] + sum(each.weight for each in used)
    distances = old["weight"] * old["distance"] + sum(e.weight * e.distance for e in used)
    sketches = [each.sketch >> np.uint64(32) for each in used]
    marks = [
        own[:1] if len(own) else np.array([each.passage.key % 2**32])
        for each, own in zip(used, sketches, strict=True)
        if not each.passage.least
    ]
    leasts = [each.passage.least for each in used] + ([old["least"]] if old["code"] else [])
    return {
        "code": code.tobytes(),
        "length": length,
        "weight": weight,
        "distance": distances / weight,
        "characters": old["characters"] + sum(each.characters for each in used),
        "least": min(leasts),
        "key": (old["key"] + sum(each.passage.key for each in used)) % 2**63,
        "sketch": _union(old["sketch"], sketches)[:_SKETCHED].tobytes(),
        "marks": _union(old["marks"], marks).tobytes(),
        "left_out": pool.left_out,
    }


def _hashes(cell: bytes) -> np.ndarray:
    return np.frombuffer(cell, "<u4")


def _union(cell: bytes, more: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([_hashes(cell), *more], dtype="<u4", casting="unsafe"))


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    return len(np.intersect1d(one, other, True)) / max(min(len(one), len(other)), 1)
