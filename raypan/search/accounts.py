"""A table's accounts, in shards. An account's vector is the weighted mean of its passages'."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.records import flat
from raypan.corpus.store import Store
from raypan.scoring.work_files import read_table, write_arrays, write_table
from raypan.storage.uri import Uri
from raypan.utils.pipeline import prefetched

SHARD_SIZE = 2048
SAMPLE = 1024
_FLOATS_IN_MEMORY = 2**24
_FILES_AT_ONCE = 8
_LEFT_OUT = pa.list_(pa.struct({"id": pa.string(), "reason": pa.string()}))


@dataclass(frozen=True)
class Shard:
    """Some accounts, numbered from `start` in the order of their first rows."""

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
        """Return the file of each account's name, its passages, and its rows that are left out."""
        return self.folder / f"{self.name}.parquet"

    @property
    def file(self) -> Uri:
        """Return the file of `vectors`, `numbers` and `keys`, for the accounts with a vector."""
        return self.folder / f"{self.name}.safetensors"


@dataclass(frozen=True)
class Accounts:
    """The accounts of one table, whose shards are in a folder."""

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
        """Return the shard that repeats some of those with a vector. `pool_sample` writes it."""
        return Shard(self.folder, "sample", 0, min(SAMPLE, self.count))

    @property
    def with_sample(self) -> list[Shard]:
        return [*self.shards, self.sample]

    def details(self, numbers: np.ndarray, columns: list[str] | None) -> pa.Table:
        """Return the details of these accounts, whose numbers are sorted and distinct."""
        return self.take(numbers, lambda shard: read_table(shard.details, columns))

    def take(self, numbers: np.ndarray, read: Callable[[Shard], pa.Table]) -> pa.Table:
        """Return these accounts' rows of the table that `read` gives for each shard."""
        shards = self.shards

        def rows_of(index: int) -> pa.Table:
            shard = shards[index]
            first, last = numbers.searchsorted([shard.start, shard.start + shard.size])
            return read(shard).take(numbers[first:last] - shard.start)

        used = np.unique(numbers // SHARD_SIZE).tolist() or [0]
        return pa.concat_tables(prefetched(rows_of, used, _FILES_AT_ONCE))

    def first_fault(self) -> str:
        """Say why the first account has no vector."""
        first = read_table(self.shards[0].details, ["left_out"])["left_out"][0][0].as_py()
        return f"the model can use none of their texts. Row {first['id']!r} {first['reason']}"


def pool_sample(vectors: Store, accounts: Accounts) -> None:
    """Write a random sample of the accounts that have a vector, no two with the same texts.

    It follows from their texts, and not from names, order, or the accounts that have no vector.
    """
    every = accounts.details(np.arange(accounts.count), ["number", "key", "is_judged"])
    judged = every.filter(every["is_judged"])
    lowest = np.unique(judged["key"].to_numpy(), return_index=True)[1][:SAMPLE]
    numbers = np.sort(judged["number"].to_numpy()[lowest])
    members = accounts.take(numbers, lambda shard: read_table(shard.members))
    write_table(accounts.sample.members, members.sort_by("key"))
    pool(vectors, accounts.sample)


def pool(vectors: Store, shard: Shard) -> None:
    """Write the details and the vectors of a shard's accounts."""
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
    """Yield each key's place and its row, in their stored order, reading a few at a time."""
    order = np.argsort(vectors.places(keys), kind="stable")
    batches = vectors.lengths(keys[order]).cumsum(dtype=np.int64) // _FLOATS_IN_MEMORY
    for some in filter(len, np.split(order, np.flatnonzero(np.diff(batches)) + 1)):
        rows = vectors.take(keys[some]).select(columns).to_pylist()
        yield from zip(some.tolist(), rows, strict=True)


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-12))
