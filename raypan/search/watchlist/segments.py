"""A table in files that never change, so that a ledger entry can name one version of it.

A change adds a segment, and marks the rows that it replaces as dead. A segment is a Parquet file,
and a second file for its large cells, from which single rows are read by their byte ranges.
"""

import base64
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Mapper, Stage, chunks, prefetched

MOST_DEAD = 0.08  # Of a table's rows. A lower share would make each night rewrite more.
FILE = r"[0-9a-f]{16}\.(rows|cells)"

_PLACE = "_segment", "_row"
_SMALL, _MOST_SMALL = 1 / 8, 8  # Of a full segment's rows; and how many such may pile up.
_FILES_AT_ONCE = 16
_GAP_BYTES = 2**14  # Ranges that are closer are read together.

Condition = Callable[[pa.Table], np.ndarray]


@dataclass(frozen=True)
class Segment:
    """Some rows that were written together."""

    name: str  # Its path in the table's root, without a suffix.
    rows: int
    dead: int = 0
    marks: str = ""  # A packed bit for each row, which is set if the row is dead.

    def is_live(self) -> np.ndarray:
        if not self.dead:
            return np.ones(self.rows, bool)
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.marks)), np.uint8)
        return np.asarray(np.unpackbits(bits, count=self.rows) == 0)

    def without(self, rows: np.ndarray) -> Self:
        is_dead = ~self.is_live()
        is_dead[rows] = True
        marks = base64.b64encode(zlib.compress(np.packbits(is_dead).tobytes())).decode()
        return replace(self, dead=int(is_dead.sum()), marks=marks)


@dataclass(frozen=True)
class SegmentedTable:
    """One version of a table. A change returns the next version, and leaves this one readable."""

    root: Uri
    schema: pa.Schema  # Rows may have further columns.
    size: int  # The rows of a full segment.
    large: Sequence[str] = ()  # Binary columns, which `find` leaves for `with_cells` to read.
    segments: Sequence[Segment] = ()

    def __len__(self) -> int:
        return sum(each.rows - each.dead for each in self.segments)

    def files(self) -> list[str]:
        """Return the paths of its files in the root."""
        suffixes = ("rows", "cells") if self.large else ("rows",)
        return [f"{each.name}.{suffix}" for each in self.segments for suffix in suffixes]

    def parts(self) -> list[Self]:
        """Return a table for each segment."""
        return [replace(self, segments=[each]) for each in self.segments]

    def find(self, where: Condition | None = None, columns: Sequence[str] = ()) -> pa.Table:
        """Return the rows that meet a condition on some columns, with their places."""
        found = prefetched(partial(self._find, where, columns), self.segments, _FILES_AT_ONCE)
        empty = _placed(self._split(self.schema.empty_table())[0], "", np.empty(0, int))
        return concatenated([empty, *(each for each in found if each is not None)])

    def having(self, column: str, values: Iterable[int] | np.ndarray) -> pa.Table:
        """Return the rows that have one of these keys in a column, with their places."""
        wanted = np.fromiter(values, np.int64)
        table = self if len(wanted) else replace(self, segments=())
        return table.find(lambda rows: is_among(rows[column], wanted), [column])

    def with_cells(self, rows: pa.Table) -> pa.Table:
        """Return rows that `find` gave as they were written, with their large cells."""
        rows_alone = rows.drop_columns(list(_PLACE))
        if not self.large:
            return rows_alone
        sizes = np.stack([rows[name].fill_null(0).to_numpy() for name in self.large], 1)
        contents, ends = self._contents(rows, sizes.sum(1)), sizes.cumsum(1)
        for name, end, size in zip(self.large, ends.T.tolist(), sizes.T.tolist(), strict=True):
            cells = [c[e - s : e] for c, e, s in zip(contents, end, size, strict=True)]
            is_null = rows[name].is_null().to_numpy()
            column = pa.array(cells, self.schema.field(name).type, mask=is_null)
            rows_alone = rows_alone.set_column(rows_alone.column_names.index(name), name, column)
        return rows_alone.drop_columns("_offset")

    def read(self) -> pa.Table:
        """Return all the rows as they were written."""
        return self.with_cells(self.find())

    def write(self, folder: str, rows: pa.Table) -> list[Segment]:
        """Write rows into a folder of the root, as segments that a version may then include."""
        written = []
        for some in chunks(rows, self.size):
            name, (small, cells) = f"{folder}/{uuid.uuid4().hex[:16]}", self._split(some)
            if self.large:
                (self.root / f"{name}.cells").write(cells)
            texts = [each.name for each in small.schema if each.type == pa.string()]
            with (self.root / f"{name}.rows").writing() as sink:
                pq.write_table(small, sink, use_dictionary=texts, write_page_checksum=True)
            written.append(Segment(name, len(some)))
        return written

    def changed(self, dead: pa.Table, added: Iterable[Segment] = ()) -> Self:
        """Return the version without some rows that `find` gave, and with these segments."""
        segments = {each.name: each for each in self.segments}
        for name, own in _by_segment(dead):
            segments[name] = segments[name].without(dead["_row"].take(own).to_numpy())
        live = (each for each in segments.values() if each.dead < each.rows)
        return replace(self, segments=[*live, *added])

    def compacted(self, folder: str, mapper: Mapper, most_dead: float) -> Self:
        """Rewrite the deadest segments until this share is dead at most, and join small ones."""
        chosen, dead = [], sum(each.dead for each in self.segments)
        for each in sorted(self.segments, key=lambda each: -each.dead / each.rows):
            if dead > most_dead * (len(self) + dead):
                chosen.append(each)
                dead -= each.dead
        small = [each for each in self.segments if each.rows < _SMALL * self.size]
        names = {each.name for each in chosen + (small if len(small) > _MOST_SMALL else [])}
        groups, room = list[list[Segment]](), 0
        for each in (each for each in self.segments if each.name in names):
            if (live := each.rows - each.dead) > room:
                groups.append([])
                room = self.size
            groups[-1].append(each)
            room -= live
        parts = [replace(self, segments=each) for each in groups]
        written = mapper(parts, Stage(partial(_rewrite, folder))) if parts else ()
        others = [each for each in self.segments if each.name not in names]
        return replace(self, segments=[*others, *(each for some in written for each in some)])

    def _find(
        self, where: Condition | None, columns: Sequence[str], segment: Segment
    ) -> pa.Table | None:
        file, is_found = self.root / f"{segment.name}.rows", segment.is_live()
        content = pa.BufferReader(file.read())
        try:
            parquet = pq.ParquetFile(content, page_checksum_verification=True)
            if where:
                is_found &= where(parquet.read(list(columns), use_threads=False))
            if not len(rows := np.flatnonzero(is_found)):
                return None
            return _placed(parquet.read(use_threads=False).take(rows), segment.name, rows)
        except (pa.ArrowInvalid, OSError):
            raise _damaged(file) from None

    def _contents(self, rows: pa.Table, sizes: np.ndarray) -> list[bytes]:
        """Read each row's large cells. Neighbours share a request."""
        starts, contents = rows["_offset"].to_numpy(), [b""] * len(rows)
        ends = starts + sizes

        def read(found: tuple[str, np.ndarray]) -> None:
            file, own = self.root / f"{found[0]}.cells", found[1]
            order = own[np.lexsort([sizes[own], starts[own]])]
            cuts = np.flatnonzero(starts[order[1:]] - ends[order[:-1]] > _GAP_BYTES) + 1
            groups = np.split(order, cuts)
            ranges = [(int(starts[each[0]]), int(ends[each[-1]])) for each in groups]
            blocks = file.read_ranges(ranges)
            for group, (first, last), block in zip(groups, ranges, blocks, strict=True):
                if len(block) < last - first:
                    raise _damaged(file)
                for place in group.tolist():
                    contents[place] = block[starts[place] - first : ends[place] - first]

        list(prefetched(read, _by_segment(rows), _FILES_AT_ONCE))
        return contents

    def _split(self, rows: pa.Table) -> tuple[pa.Table, bytes]:
        """Return the rows with a size in place of each large cell, and those cells end to end."""
        if not self.large:
            return rows, b""
        columns = [rows[name].to_pylist() for name in self.large]
        contents = [b"".join(filter(None, cells)) for cells in zip(*columns, strict=True)]
        for name in self.large:
            sizes = pc.binary_length(rows[name]).cast(pa.int32())
            rows = rows.set_column(rows.column_names.index(name), name, sizes)
        offsets = np.cumsum([0, *map(len, contents)])[:-1]
        return rows.append_column("_offset", pa.array(offsets)), b"".join(contents)


def is_among(values: pa.ChunkedArray | np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return which keys are wanted, by hashing, which is faster here than `np.isin`."""
    found = pc.is_in(values, pa.array(wanted, pa.int64()))
    return np.array(found.to_numpy(zero_copy_only=False))


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    """Join tables, with nulls for a column that some of them lack."""
    return pa.concat_tables(tables, promote_options="default")


def _placed(rows: pa.Table, segment: str, numbers: np.ndarray) -> pa.Table:
    names = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [segment])
    return rows.append_column(_PLACE[0], names).append_column(_PLACE[1], pa.array(numbers))


def _by_segment(rows: pa.Table) -> list[tuple[str, np.ndarray]]:
    numbered = pa.table({"name": rows["_segment"].cast(pa.string()), "n": np.arange(len(rows))})
    groups = numbered.group_by("name", use_threads=False).aggregate([("n", "list")])
    return [
        (name.as_py(), own.values.to_numpy()) for name, own in zip(*groups.columns, strict=True)
    ]


def _rewrite(folder: str, table: SegmentedTable) -> list[Segment]:
    return table.write(folder, table.read())


def _damaged(file: Uri) -> UserError:
    return UserError(f"{file}: damaged. Restore the data set from a backup, or begin a new one")
