"""One task's pass over one split of the input."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus.fragments import Fragment, beside
from raypan.corpus.left_out import Summary
from raypan.corpus.reading.kept_cells import Cursor
from raypan.corpus.records import SCHEMA, InputSplit, Record, Skipped, flat
from raypan.corpus.store import Store, write_texts
from raypan.storage.lines import MAX_RECORD_BYTES, TOO_LARGE
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.hashing import key_of, keys_of
from raypan.utils.pipeline import chunks

FRAGMENT_ROWS = 2**17
_ROWS_IN_PYTHON = 2**12
_TEXTS_AT_ONCE = 2**13


@dataclass
class Scan:
    """What the first pass found in one split."""

    fragments: list[Fragment] = field(default_factory=list)
    ids: list[np.ndarray] = field(default_factory=list)  # For each fragment, their hashes, sorted.
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    faults: list[tuple[int, str]] = field(default_factory=list)  # A position, and what is wrong.
    rows: int = 0  # The faulty ones too.
    texts: Store | None = None  # All of them, if it has written them.
    skipped: list[tuple[int, str]] = field(default_factory=list)  # As `faults`.
    summary: Summary = field(default_factory=Summary)


def scan(item: tuple[InputSplit, Uri, Uri, int]) -> Scan:
    """Write a split's records, and its texts too if a second pass would be slow."""
    split, stem, texts, allowance = item
    writer = _Writer(split, stem)
    records = _accepted(split, writer, allowance)
    if getattr(split, "is_slow_to_read", False):
        writer.scan.texts = write_texts(texts, _distinct_texts(records))
    else:
        deque(records, maxlen=0)
    return writer.scan


def _accepted(split: InputSplit, writer: "_Writer", allowance: int) -> Iterator[Record | pa.Table]:
    """Yield each record once the writer has it, until the first fault past the allowance."""
    for position, record in split.records():
        if isinstance(record, Record) and sum(map(len, record.texts)) > MAX_RECORD_BYTES:
            record = BadRecord(TOO_LARGE)
        if isinstance(record, Record) and (record.left_out or record.caveat):
            writer.scan.summary.add(record.id or split.where(position), record)
        if isinstance(record, Skipped):
            writer.scan.skipped.append((position, str(record)))
        elif isinstance(record, BadRecord):
            writer.reject(position, str(record))
            if len(writer.scan.faults) > allowance:
                return
        else:
            writer.add(position, record)
            yield record
    writer.flush()


def _distinct_texts(records: Iterable[object]) -> Iterator[tuple[int, str]]:
    seen = set[int]()
    for record in records:
        for text in record.texts if isinstance(record, Record) else ():
            if (key := key_of(text)) not in seen:
                seen.add(key)
                yield key, text


class _Writer:
    def __init__(self, split: Any, stem: Uri) -> None:
        self.scan, self._split, self._stem = Scan(), split, stem
        self._kept = Cursor(split.kept()) if getattr(split, "keep", None) else None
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
        if self._count >= FRAGMENT_ROWS:
            self.flush()

    def flush(self) -> None:
        scan = self.scan
        self._gather()
        if self._count:
            table = pa.concat_tables(self._tables).combine_chunks()
            if self._kept:
                if (kept := self._kept.take(table["line"].to_numpy())) is None:
                    raise _changed(self._split)
                table = beside(table, kept)
            file = self._stem.parent / f"{self._stem.name}-{len(scan.fragments):05}.parquet"
            scan.fragments.append(
                replace(Fragment.write(file, table, scan.rows), gaps=tuple(self._gaps))
            )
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


def copy_texts(item: tuple[InputSplit, np.ndarray, Uri, Store | None]) -> Store:
    """Store these keys' texts, from the split or from the file that `scan` wrote, which goes."""
    split, keys, file, written = item
    if written is None:
        return write_texts(file, _read_again(split, keys))
    kept, store = file.parent / f"kept-{file.name}", Store.union([])
    if len(keys):
        batches = chunks(written.in_file_order(keys), _TEXTS_AT_ONCE)
        texts = (zip(some.tolist(), written.texts(some), strict=True) for some in batches)
        try:
            store = write_texts(kept, chain.from_iterable(texts))
        except OSError:  # An earlier try, or the same job submitted twice, has removed them.
            store = write_texts(kept, _read_again(split, keys))
    file.remove()
    return store


def _read_again(split: InputSplit, keys: np.ndarray) -> Iterator[tuple[int, str]]:
    wanted = set(keys.tolist())
    for key, text in _distinct_texts(record for _, record in split.records()):
        if key in wanted:
            wanted.remove(key)
            yield key, text
            if not wanted:
                return
    raise _changed(split)


def _changed(split: InputSplit) -> UserError:
    return UserError(f"{split.where(1)}: the input changed while it was being read")
