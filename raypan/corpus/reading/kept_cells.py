"""Reads the columns that `--keep` names, apart from the records, so that they keep their types.

A batch is a table of `line`, each row's position in its split, and of the kept columns that its
rows have. Their names start with `KEPT`, so that none is taken for a column of raypan's.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus.reading import column_types, parquet
from raypan.corpus.reading.fields import Row, Unusable, words
from raypan.corpus.reading.slices import Slice
from raypan.utils.errors import BadRecord, UserError

KEPT = "kept:"
_ROWS_AT_ONCE = 2**12
_NOT_AVAILABLE = Unusable("the error #N/A")

Keep = Mapping[str, str]  # The user's column, by its name in the output.


def named(column: str, given: Collection[str]) -> str | None:
    """Return the given name that stands for a column: itself, or else one with the same words."""
    if column in given:
        return column
    return next((name for name in given if words(name) == words(column)), None)


def has(table: Slice, column: str) -> bool:
    """Return whether a table has a column. In JSON, only its last rows may have it."""
    if named(column, [*table.given, *parquet.partition_values(table.uri)]):
        return True
    rows = table.unmapped().rows() if table.is_json else ()
    return any(isinstance(row, Mapping) and named(column, row) for _, row in rows)


def batches(table: Slice, keep: Keep) -> Iterator[pa.Table]:
    """Yield a table's kept columns, which may also be in the names of its folders."""
    folders = parquet.partition_values(table.uri)
    if isinstance(table, parquet.RowGroup):
        own = _of_parquet(table, keep)
    else:
        own = _of_rows(table.unmapped(), keep)
    for batch in own:
        for name, column in keep.items():
            if KEPT + name not in batch.column_names and (folder := named(column, folders)):
                cells = pa.repeat(pa.scalar(folders[folder], pa.string()), len(batch))
                batch = batch.append_column(column_types.untyped(KEPT + name), cells)
        yield batch


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables whose columns or types may differ, without changing a value."""
    fields, columns = [], []
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        nulls = partial(_nulls, name)
        parts = [(t.field(name), t[name]) if name in t.column_names else nulls(t) for t in tables]
        filled = [field for field, _ in parts if field.type != pa.null()]
        if filled and all(field.equals(filled[0], check_metadata=True) for field in filled):
            field, cast = filled[0], [column.cast(filled[0].type) for _, column in parts]
        else:
            for kind in column_types.choices(column_types.typed(*each).type for each in parts):
                field, cast = (
                    pa.field(name, kind),
                    [column_types.converted(*p, kind) for p in parts],
                )
                if all(each is not None for each in cast):
                    break
        fields.append(field)
        columns.append(pa.chunked_array([c for each in cast for c in each.chunks], field.type))
    return pa.table(columns, schema=pa.schema(fields))


class Cursor:
    """Goes once through a split's batches, and gives the rows of the records that are accepted."""

    def __init__(self, batches: Iterable[pa.Table]) -> None:
        self._batches, self._batch = iter(batches), pa.table({"line": np.empty(0, np.int64)})

    def take(self, lines: np.ndarray) -> pa.Table | None:
        """Return the rows at these rising positions, or None if the split no longer has one."""
        parts = []
        while True:
            own = self._batch["line"].to_numpy()
            count = int(lines.searchsorted(own[-1], "right")) if len(own) else 0
            if count:
                parts.append(self._batch.take(own.searchsorted(lines[:count])))
            if not len(lines := lines[count:]):
                return concat(parts).drop_columns("line")
            if (following := next(self._batches, None)) is None:
                return None
            self._batch = following


def _nulls(name: str, table: pa.Table) -> tuple[pa.Field, pa.ChunkedArray]:
    return pa.field(name, pa.null()), pa.chunked_array([pa.nulls(len(table))])


def _of_parquet(table: parquet.RowGroup, keep: Keep) -> Iterator[pa.Table]:
    found = {name: own for name, column in keep.items() if (own := named(column, table.given))}
    for positions, columns in table.stored(set(found.values())):
        some = {KEPT + name: columns[column] for name, column in found.items() if column in columns}
        lines = np.arange(positions.start, positions.stop)
        yield pa.table({"line": lines} | {n: column_types.decoded(c) for n, c in some.items()})


def _of_rows(table: Slice, keep: Keep) -> Iterator[pa.Table]:
    name_in = lru_cache(maxsize=1024)(named)

    def cells_of(position: int, row: Row) -> dict[str, Any]:
        given, cells = tuple(row), dict[str, Any](line=position)
        for name, column in keep.items():
            if (own := name_in(column, given)) is None:
                continue
            if isinstance(cell := row[own], Unusable) and cell != _NOT_AVAILABLE:
                raise UserError(f'{table.where(position)}: "{own}" cannot be kept: it is {cell}')
            cells[KEPT + name] = "#N/A" if isinstance(cell, Unusable) else cell
        return cells

    rows = (cells_of(at, row) for at, row in table.rows() if not isinstance(row, BadRecord))
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        batch = pa.table({"line": [row["line"] for row in some]})
        for name in (KEPT + name for name in keep if any(KEPT + name in row for row in some)):
            cells = [row.get(name) for row in some]
            if table.is_json:
                batch = batch.append_column(name, column_types.of_values(cells))
            else:
                column = pa.array([cell or None for cell in cells], pa.string())
                batch = batch.append_column(column_types.untyped(name), column)
        yield batch
