"""Checks the pieces of an input in parallel, and writes their records and distinct texts.

The first pass writes records, with a key in place of each text. The second writes each text from
the first piece that has it. The caller sees only keys and hashes of ids, never a text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypan.corpus.records import SCHEMA, Piece, Record, flat
from raypan.corpus.store import Store, write_texts
from raypan.errors import BadRecord, UserError
from raypan.mapping import Mapper, Stage, map_here
from raypan.seeds import key_of
from raypan.storage import Uri

_PART_ROWS = 2**16


@dataclass(frozen=True)
class Part:
    """A Parquet file of records."""

    file: Uri
    rows: int
    digest: int
    first_row: int = 0

    @classmethod
    def write(cls, file: Uri, table: pa.Table, first_row: int = 0) -> "Part":
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        content = sink.getvalue().to_pybytes()
        file.write(content)
        return cls(file, len(table), key_of(content), first_row)

    def read(self) -> pa.Table:
        """A record that came without an id gets its row number, counted from 1."""
        table = pq.ParquetFile(pa.BufferReader(self.file.read())).read().cast(SCHEMA)
        if not table["id"].null_count:
            return table
        numbers = pa.array(np.arange(self.rows) + self.first_row + 1).cast(pa.string())
        return table.set_column(0, "id", pc.coalesce(table["id"], numbers))


@dataclass(frozen=True)
class Staged:
    parts: list[Part]
    pieces: list[Piece]  # Where each part came from.

    def table(self) -> pa.Table:
        return pa.concat_tables([SCHEMA.empty_table(), *(part.read() for part in self.parts)])


@dataclass
class _Scan:
    parts: list[Part] = field(default_factory=list)
    ids: list[np.ndarray] = field(default_factory=list)
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


class Stager:
    """Stages any number of inputs into one folder, where they share their texts."""

    def __init__(self, folder: Uri, mapper: Mapper = map_here) -> None:
        self.folder, self.store = folder, Store.union([])
        self._mapper = mapper
        self._calls = 0

    def stage(self, pieces: Sequence[Piece]) -> Staged:
        self._calls += 1
        names = [f"{self._calls}-{number:06}" for number in range(len(pieces))]
        stems = [self.folder / "records" / name for name in names]
        scans = list(self._mapper(list(zip(pieces, stems, strict=True)), Stage(_scan)))
        staged, rows = Staged([], []), 0
        for piece, scan in zip(pieces, scans, strict=True):
            for part in scan.parts:
                staged.parts.append(replace(part, first_row=rows))
                staged.pieces.append(piece)
                rows += part.rows
        _check_ids(staged, [ids for scan in scans for ids in scan.ids])
        owned = _first_owners([scan.keys for scan in scans], self.store.keys)
        copies = [
            (piece, keys, self.folder / "texts" / f"{name}.parquet")
            for piece, keys, name in zip(pieces, owned, names, strict=True)
            if len(keys)
        ]
        self.adopt(*self._mapper(copies, Stage(_copy_texts)))
        return staged

    def adopt(self, *stores: Store) -> None:
        self.store = Store.union([self.store, *stores])


def _scan(item: tuple[Piece, Uri]) -> _Scan:
    piece, stem = item
    scan = _Scan()
    rows: list[tuple[Any, ...]] = []

    def flush() -> None:
        columns = [
            pa.array(cells, kind)
            for cells, kind in zip(zip(*rows, strict=True), SCHEMA.types, strict=True)
        ]
        table = pa.Table.from_arrays(columns, schema=SCHEMA)
        file = stem.parent / f"{stem.name}-{len(scan.parts):05}.parquet"
        scan.parts.append(Part.write(file, table))
        scan.ids.append(np.array([key_of(row[0]) for row in rows if row[0]], np.int64))
        scan.keys = np.union1d(scan.keys, flat(table, "texts"))
        rows.clear()

    for line, record in piece.records():
        if isinstance(record, BadRecord):
            raise UserError(f"{piece.where(line)}: {record}")
        keys = record.keys or [key_of(text) for text in record.texts]
        rows.append(
            (record.id, keys, record.topics, record.authors, record.works, record.labels, line)
        )
        if len(rows) == _PART_ROWS:
            flush()
    if rows:
        flush()
    return scan


def _check_ids(staged: Staged, hashes: list[np.ndarray]) -> None:
    ids = np.concatenate([np.empty(0, np.int64), *hashes])
    if 0 < len(ids) < sum(part.rows for part in staged.parts):
        for part, piece in zip(staged.parts, staged.pieces, strict=True):
            table = pq.read_table(part.file.path, filesystem=part.file.fs)
            if lines := table.filter(table["id"].is_null())["line"].to_pylist():
                raise UserError(
                    f'{piece.where(lines[0])}: "id" is missing, and other rows have one'
                )
    ids.sort()
    suspects = set(ids[1:][ids[1:] == ids[:-1]].tolist())
    if not suspects:
        return
    seen: dict[str, tuple[Piece, int]] = {}
    for part, piece in zip(staged.parts, staged.pieces, strict=True):
        table = part.read()
        for id_, line in zip(table["id"].to_pylist(), table["line"].to_pylist(), strict=True):
            if id_ in seen:
                earlier = seen[id_][0].where(seen[id_][1])
                raise UserError(f"{piece.where(line)}: the id {id_!r} is repeated from {earlier}")
            if key_of(id_) in suspects:
                seen[id_] = piece, line


def _first_owners(keys: list[np.ndarray], stored: np.ndarray) -> list[np.ndarray]:
    everything = np.concatenate([stored, *keys])
    first = np.zeros(len(everything), bool)
    first[np.unique(everything, return_index=True)[1]] = True
    ends = np.cumsum([len(stored), *map(len, keys)])
    return [own[first[end - len(own) : end]] for own, end in zip(keys, ends[1:], strict=True)]


def _copy_texts(item: tuple[Piece, np.ndarray, Uri]) -> Store:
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
