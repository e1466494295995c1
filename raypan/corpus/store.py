"""Values in Parquet files, found by key without reading the rest: texts, or their vectors."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.storage.uri import Uri
from raypan.utils.pipeline import chunks, prefetched

# A row group is the least that one look-up reads.
_GROUP_BYTES = 2**17
_REQUESTS_AT_ONCE = 64
# Decoded together. From a disk, few enough to stay in a core's cache.
_LOCAL_GROUPS, _REMOTE_GROUPS = 4, 64
INDEX = np.dtype([("key", "i8"), ("file", "i4"), ("group", "i4"), ("length", "i4")])
_TEXTS = pa.schema({"key": pa.int64(), "length": pa.int32(), "text": pa.large_string()})


@dataclass(frozen=True)
class Store:
    """Parquet files with an index of the row group that holds each key."""

    files: Sequence[Uri]
    index: np.ndarray  # Sorted by key.
    # Its files do not change while it is in use. Another store may find new ones in their place.
    version: int = field(default_factory=lambda: uuid.uuid4().int, compare=False, repr=False)

    @classmethod
    def union(cls, stores: Iterable["Store"]) -> Self:
        files: list[Uri] = []
        indexes = [np.empty(0, INDEX)]
        for store in stores:
            indexes.append(store.index.copy())
            indexes[-1]["file"] += len(files)
            files += store.files
        index = np.concatenate(indexes)
        return cls(files, index[np.unique(index["key"], return_index=True)[1]])

    @classmethod
    def of_file(cls, file: Uri) -> Self:
        with file.open() as content:
            parquet = _parquet(file, content)
            table = parquet.read(["key", "length"], use_threads=False)
        groups = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        index = _entries_of(table, np.repeat(np.arange(len(groups)), groups))
        return cls([file], np.sort(index, order="key"))

    @cached_property
    def is_local(self) -> bool:
        return all(file.is_local for file in self.files)

    @cached_property
    def keys(self) -> np.ndarray:
        """Return the sorted keys. They are contiguous, or every search would copy them."""
        return np.ascontiguousarray(self.index["key"])

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Return which of these keys it holds."""
        if not len(self.keys):
            return np.zeros(len(keys), bool)
        return np.asarray(self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys)

    def lengths(self, keys: np.ndarray) -> np.ndarray:
        """Return the length of each key's value: for a text, in characters."""
        return self._entries(keys)["length"]

    def only(self, keys: np.ndarray) -> "Store":
        """Return a store that is cheap to send to a task that needs just these keys."""
        index = self._entries(np.unique(keys))
        used, index["file"] = np.unique(index["file"], return_inverse=True)
        return Store([self.files[number] for number in used], index, self.version)

    def in_file_order(self, keys: np.ndarray) -> np.ndarray:
        """Return the distinct keys in their stored order, so that neighbours are read together."""
        return np.sort(self._entries(np.unique(keys)), order=["file", "group", "key"])["key"]

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Return numbers that are close for keys that are read together."""
        entries = self._entries(keys)
        return (entries["file"].astype(np.int64) << 32) + entries["group"]

    def take(self, keys: np.ndarray) -> pa.Table:
        """Return the rows of these keys, in their order. There must be at least one."""
        wanted = self._entries(np.unique(keys))

        def read_file(number: int) -> list[pa.Table]:
            here = wanted[wanted["file"] == number]
            return list(_rows(self.files[number], self.version, here))

        numbers = np.unique(wanted["file"]).tolist()
        if self.is_local:
            found: Iterator[list[pa.Table]] = map(read_file, numbers)
        else:
            found = prefetched(read_file, numbers, _REQUESTS_AT_ONCE)
        table = pa.concat_tables(rows for own in found for rows in own)
        have = table["key"].to_numpy()
        order = np.argsort(have)
        return table.take(order[np.searchsorted(have[order], keys)])

    def column(self, keys: np.ndarray) -> pa.Array:
        """Return the texts of these keys, in Arrow."""
        if not len(keys):
            return pa.array([], pa.large_string())
        texts = self.take(keys)["text"]
        return texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()

    def texts(self, keys: np.ndarray) -> list[str]:
        """Return the texts of these keys. A repeated key gives the same string, not a copy."""
        distinct, places = np.unique(keys, return_inverse=True)
        texts = self.column(distinct).to_pylist()
        return [texts[place] for place in places]

    def bytes_to_look_up(self, count: int) -> int:
        """Estimate how much it reads to find that many values at random."""
        return count * max(_GROUP_BYTES, int(self.index["length"].mean()))

    def _entries(self, keys: np.ndarray) -> np.ndarray:
        return np.asarray(self.index[np.searchsorted(self.keys, keys)])


def write_texts(file: Uri, texts: Iterable[tuple[int, str]]) -> Store:
    """Write texts, each after its key, as a store of one file."""

    def groups() -> Iterator[pa.Table]:
        group, size = [], 0
        for key, text in texts:
            group.append({"key": key, "length": len(text), "text": text})
            size += len(text)
            if size >= _GROUP_BYTES:
                yield pa.Table.from_pylist(group, _TEXTS)
                group, size = [], 0
        if group:
            yield pa.Table.from_pylist(group, _TEXTS)

    return _write(file, _TEXTS, groups())


def write_rows(file: Uri, table: pa.Table) -> Store:
    """Write rows of about one size as a store. Their columns include `key` and `length`."""
    rows = max(1, _GROUP_BYTES * len(table) // table.nbytes)
    return _write(file, table.schema, chunks(table, rows))


def _write(file: Uri, schema: pa.Schema, groups: Iterable[pa.Table]) -> Store:
    """The index is made on the way, so that nothing has to be read back."""
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    options["write_page_checksum"] = True
    entries = [np.empty(0, INDEX)]
    with file.writing() as sink, pq.ParquetWriter(sink, schema, **options) as writer:
        for number, rows in enumerate(groups):
            writer.write_table(rows, len(rows))
            entries.append(_entries_of(rows, number))
    return Store([file], np.sort(np.concatenate(entries), order="key"))


def _entries_of(rows: pa.Table, groups: int | np.ndarray) -> np.ndarray:
    index = np.zeros(len(rows), INDEX)
    index["key"], index["length"] = rows["key"].to_numpy(), rows["length"].to_numpy()
    index["group"] = groups
    return index


def _rows(file: Uri, version: int, entries: np.ndarray) -> Iterator[pa.Table]:
    content, metadata = _opened(file, version)
    parquet = _parquet(file, content or file.open(), metadata)
    keys = np.ascontiguousarray(entries["key"])
    size = _LOCAL_GROUPS if file.is_local else _REMOTE_GROUPS
    for groups in chunks(np.unique(entries["group"]).tolist(), size):
        rows = parquet.read_row_groups(groups, use_threads=False)
        have = rows["key"].to_numpy()
        yield rows.take(np.flatnonzero(keys.take(keys.searchsorted(have), mode="clip") == have))


def _parquet(file: Uri, content: pa.NativeFile, metadata: Any = None) -> pq.ParquetFile:
    """With `pre_buffer`, Arrow joins neighbouring ranges and requests all of them at once."""
    if not file.is_local and pa.io_thread_count() < _REQUESTS_AT_ONCE:
        pa.set_io_thread_count(_REQUESTS_AT_ONCE)
    options = {"pre_buffer": not file.is_local, "page_checksum_verification": True}
    return pq.ParquetFile(content, metadata=metadata, **options)


@lru_cache(maxsize=1024)
def _opened(file: Uri, version: int) -> tuple[pa.NativeFile | None, pq.FileMetaData]:
    """A remote file stays open, which holds no connection and saves a HEAD for each look-up."""
    content = file.open()
    return None if file.is_local else content, pq.read_metadata(content)
