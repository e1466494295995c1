"""Parquet tables, with the columns that pandas and Hive keep outside a file's own."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.corpus.reading.fields import Unusable, plain_name, repeated, row_of, with_precision
from raypan.corpus.reading.slices import RowBatch, Rows, Slice
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOST = Unusable("a pandas index that partitioning has lost")
_UNREADABLE = Unusable("a value that Python cannot hold")

# Columns kept outside a file. By name: a value for each row, or one for all.
ExtraColumns = Mapping[str, range | str | Unusable | None]


@dataclass(frozen=True)
class RowGroup(Slice):
    groups: range = range(0)
    rows_before: int = 0
    extra: ExtraColumns = field(default_factory=dict)

    def rows(self) -> Rows:
        for block in self._blocks(256):
            yield from block.rows

    def blocks(self) -> Iterator[RowBatch]:
        return self._blocks(2**15)

    def stored(self, names: Collection[str]) -> Iterator[tuple[range, dict[str, pa.Array]]]:
        """Yield batches of those of these columns that the file holds, with their positions."""
        extra = {name: each for name, each in self.extra.items() if name in names}
        if _LOST in extra.values():
            raise UserError.of_file(self.uri, f"a column cannot be kept: it is {_LOST}")
        for positions, batch in self._batches(2**15, sorted(set(names) - extra.keys())):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, each in extra.items():
                if isinstance(each, range):
                    columns[name] = pa.array(each[positions.start - 1 : positions.stop - 1])
            yield positions, columns

    def _blocks(self, size: int) -> Iterator[RowBatch]:
        return (self._block(*each) for each in self._batches(size))

    def _batches(
        self, size: int, columns: list[str] | None = None
    ) -> Iterator[tuple[range, pa.RecordBatch]]:
        first = self.rows_before + 1
        try:
            with self.uri.open() as file:
                for batch in pq.ParquetFile(file).iter_batches(size, list(self.groups), columns):
                    yield range(first, first + len(batch)), batch
                    first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.where(first)}: cannot be read: {first_line(error)}") from None

    def _block(self, positions: range, batch: pa.RecordBatch) -> RowBatch:
        names = list(map(self.column, [*batch.schema.names, *self.extra]))
        more = [
            each[positions.start - 1 : positions.stop - 1]
            if isinstance(each, range)
            else [each] * len(batch)
            for each in self.extra.values()
        ]
        columns = None
        if not repeated(names) and _LOST not in self.extra.values():
            columns = dict(zip(names, [*batch.columns, *map(pa.array, more)], strict=True))
        return RowBatch(positions, _rows(positions, names, batch, more), columns)

    def where(self, position: int) -> str:
        return f"{self.uri}: row {position}"


def partition_values(uri: Uri) -> dict[str, str | None]:
    """Return the columns from the folders `NAME=VALUE` above a file."""
    found: dict[str, str | None] = {}
    for folder in takewhile(lambda name: "=" in name, reversed(uri.path.split("/")[:-1])):
        name, _, value = printable(folder).partition("=")
        found.setdefault(unquote(name), None if value == _HIVE_NULL else unquote(value))
    return found


def extra_columns(uri: Uri, schema: pa.Schema, rows: int) -> ExtraColumns:
    """Return the columns from a file's folders, and from its pandas index."""
    found: dict[str, range | str | Unusable | None] = {**partition_values(uri)}
    for name, numbers in range_indexes(schema).items():
        found[name] = numbers if len(numbers) == rows else _LOST
    own = set(map(plain_name, schema.names))
    return {name: values for name, values in found.items() if plain_name(name) not in own}


def range_indexes(schema: pa.Schema) -> dict[str, range]:
    """Return the named, evenly spaced indexes, which pandas keeps in the metadata alone."""
    with suppress(ValueError, TypeError, KeyError):
        indexes = json.loads((schema.metadata or {})[b"pandas"])["index_columns"]
        named = (each for each in indexes if isinstance(each, dict) and each["name"] is not None)
        return {
            str(each["name"]): range(each["start"], each["stop"], each["step"]) for each in named
        }
    return {}


def cells_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Convert a column to Python values."""
    kind = getattr(column.type, "value_type", column.type)
    dtype = np.dtype(kind.to_pandas_dtype() if pa.types.is_floating(kind) else object)
    try:
        return with_precision(column.to_pylist(), dtype)
    except (ValueError, OverflowError, KeyError, pa.ArrowException):
        return [_UNREADABLE] * len(column)


def _rows(positions: range, names: list[str], batch: pa.RecordBatch, more: list[Any]) -> Rows:
    columns = [*map(cells_of, batch.columns), *more]
    for position, cells in zip(positions, zip(*columns, strict=True), strict=True):
        if any(cell is not None for cell in cells[: batch.num_columns]):
            yield position, row_of(names, cells)
