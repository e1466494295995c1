"""A table's accounts, in shards. An account's vector is the weighted mean of its passages'."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import flat
from raypan.corpus.store import Store
from raypan.search.files import read_table, write_arrays, write_table
from raypan.storage.uri import Uri
from raypan.utils.pipeline import prefetched

SHARD_SIZE = 2048
SAMPLE = 1024
_FLOATS_IN_MEMORY = 2**24
_FILES_AT_ONCE = 8
_LEFT_OUT = pa.list_(pa.struct({"id": pa.string(), "reason": pa.string()}))


@dataclass(frozen=True)
class Shard:
    """Accounts are numbered in the order of their first rows, and a shard's begin at `start`."""

    folder: Uri
    name: str
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    @property
    def members(self) -> Uri:
        return self.folder / f"{self.name}-members.parquet"

    @property
    def details(self) -> Uri:
        """Each account's name and passages, and the rows that were left out of it."""
        return self.folder / f"{self.name}.parquet"

    @property
    def file(self) -> Uri:
        """The `vectors`, `numbers` and `keys` of the accounts that have a vector."""
        return self.folder / f"{self.name}.safetensors"


@dataclass(frozen=True)
class Accounts:
    folder: Uri
    count: int

    @property
    def shards(self) -> list[Shard]:
        return [
            Shard(self.folder, f"{start:010}", start, min(SHARD_SIZE, self.count - start))
            for start in range(0, self.count, SHARD_SIZE)
        ]

    @property
    def sample(self) -> Shard:
        """Some of them once more, drawn at random, with no two that have the same texts."""
        return Shard(self.folder, "sample", 0, min(SAMPLE, self.count))

    @property
    def with_sample(self) -> list[Shard]:
        return [*self.shards, self.sample]

    def details(self, numbers: np.ndarray, columns: list[str] | None) -> pa.Table:
        """Of these accounts, whose numbers are sorted and distinct."""
        shards = self.shards

        def read(index: int) -> pa.Table:
            shard = shards[index]
            first, last = numbers.searchsorted([shard.start, shard.start + shard.size])
            return read_table(shard.details, columns).take(numbers[first:last] - shard.start)

        used = np.unique(numbers // SHARD_SIZE).tolist() or [0]
        return pa.concat_tables(prefetched(read, used, _FILES_AT_ONCE))

    def first_fault(self) -> str:
        """Of accounts whose sample has no vector."""
        first = read_table(self.sample.details, ["left_out"])["left_out"][0][0].as_py()
        return f"the model can use none of their texts. Row {first['id']!r} {first['reason']}"


def pool(vectors: Store, shard: Shard) -> None:
    members = read_table(shard.members)
    keys, ids = flat(members, "passages"), pc.list_flatten(members["rows"])
    owners = pc.list_parent_indices(members["passages"]).to_numpy()
    sums: dict[int, np.ndarray] = {}
    weights, distances = np.zeros((2, len(members)))
    left_out: list[list[dict[str, str]]] = [[] for _ in range(len(members))]
    for place, row in stored_rows(vectors, keys, "fault", "vector", "weight", "distance"):
        owner = int(owners[place])
        if row["fault"]:
            left_out[owner] += ({"id": id_, "reason": row["fault"]} for id_ in ids[place].as_py())
            continue
        # In double precision, the order of the sum has no effect that single precision keeps.
        vector = np.frombuffer(row["vector"], np.float32).astype(np.float64) * row["weight"]
        sums[owner] = sums[owner] + vector if owner in sums else vector
        weights[owner] += row["weight"]
        distances[owner] += row["weight"] * row["distance"]
    details = members.drop_columns("rows").append_column("is_judged", pa.array(weights > 0))
    details = details.append_column("distance", pa.array(distances / np.maximum(weights, 1)))
    write_table(shard.details, details.append_column("left_out", pa.array(left_out, _LEFT_OUT)))
    judged = sorted(sums)
    rows = [unit(sums.pop(owner)).astype(np.float32) for owner in judged]
    arrays = {f"{name}s": members[name].to_numpy()[judged] for name in ("number", "key")}
    matrix = np.stack(rows) if rows else np.empty((0, 0), np.float32)
    write_arrays(shard.file, arrays | {"vectors": matrix})


def stored_rows(
    vectors: Store, keys: np.ndarray, *columns: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each key's place and its row, in the order in which they are stored, a few at a time."""
    order = np.argsort(vectors.places(keys), kind="stable")
    batches = vectors.lengths(keys[order]).cumsum(dtype=np.int64) // _FLOATS_IN_MEMORY
    for some in filter(len, np.split(order, np.flatnonzero(np.diff(batches)) + 1)):
        rows = vectors.take(keys[some]).select(columns).to_pylist()
        yield from zip(some.tolist(), rows, strict=True)


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-12))
