"""A table's accounts in shards. Each account is a row with its `id`, and a summary or a vector."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.scoring.work_files import read_table, write_table
from raypan.search import summaries
from raypan.storage.uri import Uri
from raypan.utils.hashing import keys_of
from raypan.utils.pipeline import chunks, prefetched

SHARD_SIZE = 2048  # The most accounts in one.
SAMPLE = 1024
# `is_named` is false for a row that has only its number, which means nothing in another table.
NAMES = pa.schema({"id": pa.string(), "is_named": pa.bool_()})
SUMMARISED = pa.schema([*NAMES, *summaries.SCHEMA])
ORIGIN = "sampled_from"  # In the sample's file, each account's number among all.

_FILES_AT_ONCE = 8
_ENDS = "accounts.json"
_FOR_SAMPLING = ["key", "weight", "characters", "least"]


@dataclass(frozen=True)
class Shard:
    """Some accounts, numbered from `start` in the order of their first rows."""

    file: Uri
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Read the accounts, or only some of their columns."""
        if columns is None:
            return read_table(self.file)
        with self.file.open() as content:
            return pq.ParquetFile(content).read(columns, use_threads=False)


@dataclass(frozen=True)
class Accounts:
    """The accounts of one table, whose shards are in a folder."""

    folder: Uri
    ends: tuple[int, ...]  # Of the shards.

    @classmethod
    def write(cls, folder: Uri, tables: Iterable[pa.Table]) -> Self:
        """Store summarised accounts in an empty folder."""
        ends = [0]
        for some in (some for table in tables for some in chunks(table, SHARD_SIZE)):
            write_table(_file(folder, ends[-1]), some)
            ends.append(ends[-1] + len(some))
        (folder / _ENDS).write_json({"ends": ends[1:]})
        return cls(folder, tuple(ends[1:]))

    @classmethod
    def open(cls, folder: Uri) -> Self | None:
        """Return the accounts that `write` has stored, or None if it has not finished."""
        ends = (folder / _ENDS).json_object().get("ends")
        return None if ends is None else cls(folder, tuple(ends))

    @property
    def count(self) -> int:
        return self.ends[-1] if self.ends else 0

    @property
    def shards(self) -> list[Shard]:
        return [Shard(_file(self.folder, a), a, b - a) for a, b in pairwise((0, *self.ends))]

    @property
    def sample(self) -> Shard:
        """Return the shard that repeats a sample of the accounts, once `read_sample` has run."""
        return Shard(self.folder / "sample.parquet", 0, min(SAMPLE, self.count))

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield each shard's accounts."""
        return prefetched(partial(Shard.read, columns=columns), self.shards, _FILES_AT_ONCE)

    def take(self, numbers: np.ndarray, without: Sequence[str] = ()) -> pa.Table:
        """Return these accounts, whose numbers are sorted and distinct, less some columns."""
        if not (shards := self.shards):
            return SUMMARISED.empty_table()

        def rows_of(index: int) -> pa.Table:
            shard = shards[index]
            first, last = numbers.searchsorted([shard.start, shard.start + shard.size])
            return shard.read().drop_columns(without).take(numbers[first:last] - shard.start)

        used = np.unique(np.searchsorted(self.ends, numbers, "right")).tolist() or [0]
        return pa.concat_tables(prefetched(rows_of, used, _FILES_AT_ONCE))

    def read_sample(self) -> pa.Table:
        """Return what `sample_of` would for all the accounts. The first call stores it."""
        if not self.sample.file.exists():
            numbers = np.empty(0, np.int64)
            if self.count:
                numbers = sampled(pa.concat_tables(self.tables(_FOR_SAMPLING)))
            write_table(self.sample.file, self.take(numbers).append_column(ORIGIN, [numbers]))
        return self.sample.read().drop_columns(ORIGIN)


def sampled(table: pa.Table) -> np.ndarray:
    """Return the rows of a random sample of the judged accounts, no two with the same texts.

    It follows from their texts, and not from names, order, or the accounts that are not judged.
    """
    judged = np.flatnonzero(summaries.are_judged(table))
    lowest = np.unique(table["key"].to_numpy()[judged], return_index=True)[1][:SAMPLE]
    return np.sort(judged[lowest])


def sample_of(table: pa.Table) -> pa.Table:
    """Return the `sampled` accounts."""
    return table.take(sampled(table))


def name_keys(table: pa.Table) -> np.ndarray:
    """Return a hash of each account's name, or -1 where it has only a row number."""
    return np.where(table["is_named"].to_numpy(), keys_of(table["id"].to_pylist()), -1)


def _file(folder: Uri, start: int) -> Uri:
    return folder / f"{start:010}.parquet"
