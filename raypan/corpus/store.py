"""Values in Parquet files, found by key without reading the rest: texts, or their vectors."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.utils.storage.uri import Uri

# A row group is the least that one look-up reads.
_GROUP_BYTES = 2**17
INDEX = np.dtype([("key", "i8"), ("file", "i4"), ("group", "i4"), ("length", "i4")])


@dataclass(frozen=True)
class Store:
    files: Sequence[Uri]
    index: np.ndarray  # Sorted by key.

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
        parquet = _open(file, file.info().mtime_ns)
        table = parquet.read(["key", "length"])
        groups = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
        index = np.zeros(len(table), INDEX)
        index["key"], index["length"] = table["key"].to_numpy(), table["length"].to_numpy()
        index["group"] = np.repeat(np.arange(len(groups)), groups)
        return cls([file], np.sort(index, order="key"))

    @cached_property
    def keys(self) -> np.ndarray:
        """Contiguous, or every search would copy them."""
        return np.ascontiguousarray(self.index["key"])

    def lengths(self, keys: np.ndarray) -> np.ndarray:
        """In characters."""
        return self._entries(keys)["length"]

    def only(self, keys: np.ndarray) -> "Store":
        """A store that is cheap to send to a task that needs just these keys."""
        index = self._entries(np.unique(keys))
        used, index["file"] = np.unique(index["file"], return_inverse=True)
        return Store([self.files[number] for number in used], index)

    def in_file_order(self, keys: np.ndarray) -> np.ndarray:
        """The distinct keys, so that neighbours are read together."""
        return np.sort(self._entries(np.unique(keys)), order=["file", "group", "key"])["key"]

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Numbers that are close for keys that are read together."""
        entries = self._entries(keys)
        return (entries["file"].astype(np.int64) << 32) + entries["group"]

    def take(self, keys: np.ndarray) -> pa.Table:
        """The rows of these keys, in their order. There must be at least one."""
        wanted = self._entries(np.unique(keys))
        found = []
        for number in np.unique(wanted["file"]):
            here, file = wanted[wanted["file"] == number], self.files[number]
            parquet = _open(file, file.info().mtime_ns)
            groups = np.unique(here["group"]).tolist()
            for start in range(0, len(groups), 64):
                rows = parquet.read_row_groups(groups[start : start + 64], use_threads=False)
                found.append(rows.filter(np.isin(rows["key"].to_numpy(), here["key"])))
        table = pa.concat_tables(found)
        have = table["key"].to_numpy()
        order = np.argsort(have)
        return table.take(order[np.searchsorted(have[order], keys)])

    def texts(self, keys: np.ndarray) -> list[str]:
        """A repeated key gives the same string, not a copy."""
        distinct, places = np.unique(keys, return_inverse=True)
        texts = self.take(distinct)["text"].to_pylist() if len(distinct) else []
        return [texts[place] for place in places]

    def _entries(self, keys: np.ndarray) -> np.ndarray:
        return np.asarray(self.index[np.searchsorted(self.keys, keys)])


@contextmanager
def _writer(file: Uri, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    options["write_page_checksum"] = True
    with file.writing() as sink, pq.ParquetWriter(sink, schema, **options) as writer:
        yield writer


def write_texts(file: Uri, texts: Iterable[tuple[int, str]]) -> Store:
    schema = pa.schema({"key": pa.int64(), "length": pa.int32(), "text": pa.large_string()})
    with _writer(file, schema) as writer:
        group, size = [], 0
        for key, text in texts:
            group.append({"key": key, "length": len(text), "text": text})
            size += len(text)
            if size >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_pylist(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_pylist(group, schema))
    return Store.of_file(file)


def write_rows(file: Uri, table: pa.Table) -> Store:
    """Rows of about one size, with `key` and `length` among their columns."""
    with _writer(file, table.schema) as writer:
        writer.write_table(table, max(1, _GROUP_BYTES * len(table) // table.nbytes))
    return Store.of_file(file)


@lru_cache(maxsize=512)
def _metadata(file: Uri, version: int) -> pq.FileMetaData:
    with file.open() as content:
        return pq.read_metadata(content)


def _open(file: Uri, version: int) -> pq.ParquetFile:
    content, metadata = file.open(), _metadata(file, version)
    return pq.ParquetFile(content, metadata=metadata, page_checksum_verification=True)
