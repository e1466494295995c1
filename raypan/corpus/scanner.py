"""One task's pass over one piece of the input."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus.parts import Part
from raypan.corpus.records import MAX_RECORD_BYTES, SCHEMA, TOO_LARGE, Piece, Record, flat
from raypan.corpus.store import Store, write_texts
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.hashing import key_of, keys_of
from raypan.utils.storage.uri import Uri

PART_ROWS = 2**17
_ROWS_IN_PYTHON = 2**12


@dataclass
class Scan:
    parts: list[Part] = field(default_factory=list)
    ids: list[np.ndarray] = field(default_factory=list)  # For each part, their hashes, sorted.
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    faults: list[tuple[int, str]] = field(default_factory=list)  # A position, and what is wrong.
    rows: int = 0  # The faulty ones too.


def scan(item: tuple[Piece, Uri, int]) -> Scan:
    """Writes a piece's records. It gives up at the first fault past the allowance."""
    piece, stem, allowance = item
    writer = _Writer(stem)
    for position, record in piece.records():
        if isinstance(record, Record) and sum(map(len, record.texts)) > MAX_RECORD_BYTES:
            record = BadRecord(TOO_LARGE)
        if isinstance(record, BadRecord):
            writer.reject(position, str(record))
            if len(writer.scan.faults) > allowance:
                return writer.scan
        else:
            writer.add(position, record)
    writer.flush()
    return writer.scan


class _Writer:
    def __init__(self, stem: Uri) -> None:
        self.scan, self._stem = Scan(), stem
        self._rows: list[tuple[Any, ...]] = []
        self._tables: list[pa.Table] = []
        self._gaps: list[int] = []
        self._count = 0

    def reject(self, position: int, reason: str) -> None:
        self.scan.faults.append((position, reason))
        self._gaps.append(self._count)

    def add(self, line: int, record: Record | pa.Table) -> None:
        if isinstance(record, Record):
            keys = record.keys or [key_of(text) for text in record.texts]
            about = record.topics, record.authors, record.works, record.labels
            self._rows.append((record.id, keys, *about, line))
            self._count += 1
            if len(self._rows) == _ROWS_IN_PYTHON:
                self._gather()
        else:
            self._gather()
            self._tables.append(record)
            self._count += len(record)
        if self._count >= PART_ROWS:
            self.flush()

    def flush(self) -> None:
        scan = self.scan
        self._gather()
        if self._count:
            table = pa.concat_tables(self._tables).combine_chunks()
            file = self._stem.parent / f"{self._stem.name}-{len(scan.parts):05}.parquet"
            scan.parts.append(replace(Part.write(file, table, scan.rows), gaps=tuple(self._gaps)))
            scan.ids.append(np.sort(keys_of(table["id"].drop_null().to_pylist())))
            scan.keys = np.union1d(scan.keys, flat(table, "texts"))
        scan.rows += self._count + len(self._gaps)
        self._tables, self._gaps, self._count = [], [], 0

    def _gather(self) -> None:
        if self._rows:
            columns = zip(zip(*self._rows, strict=True), SCHEMA.types, strict=True)
            arrays = [pa.array(cells, kind) for cells, kind in columns]
            self._tables.append(pa.Table.from_arrays(arrays, schema=SCHEMA))
            self._rows = []


def copy_texts(item: tuple[Piece, np.ndarray, Uri]) -> Store:
    piece, keys, file = item
    wanted = set(keys.tolist())

    def texts() -> Iterator[tuple[int, str]]:
        for _, record in piece.records():
            for text in record.texts if isinstance(record, Record) else ():
                if (key := key_of(text)) in wanted:
                    wanted.remove(key)
                    yield key, text
            if not wanted:
                return
        raise UserError(f"{piece.where(1)}: the input changed while it was being read")

    return write_texts(file, texts())
