"""Parquet files of records, with a key in place of each text, and any kept columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypan.corpus.reading.kept_cells import KEPT
from raypan.corpus.records import SCHEMA
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of


@dataclass(frozen=True)
class Fragment:
    """One Parquet file of records, with its checksum and its place in the input."""

    file: Uri
    rows: int
    digest: int
    first_row: int = 0
    gaps: tuple[int, ...] = ()  # For each rejected row, how many of these rows came before it.

    @classmethod
    def write(cls, file: Uri, table: pa.Table, first_row: int = 0) -> "Fragment":
        """Write records as a fragment."""
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        content = sink.getvalue().to_pybytes()
        file.write(content)
        return cls(file, len(table), key_of(content), first_row)

    def only(self, kept: np.ndarray) -> "Fragment":
        """Write a fragment of the rows in this mask. Rows without an id keep their numbers."""
        table = self.with_kept(self.as_given()).filter(kept)
        written = Fragment.write(self.file.parent / f"kept-{self.file.name}", table)
        if not table["id"].null_count:
            return written
        before = np.concatenate([[0], np.cumsum(kept)])
        gaps = sorted(before[[*self.gaps, *np.flatnonzero(~kept)]].tolist())
        return replace(written, first_row=self.first_row, gaps=tuple(gaps))

    def read(self) -> pa.Table:
        """Read the records, each with an id."""
        return self.numbered(self.as_given())

    def numbered(self, table: pa.Table) -> pa.Table:
        """Give each record that came without an id its row number, counted from 1."""
        if not table["id"].null_count:
            return table
        rows = np.arange(self.rows)
        numbers = self.first_row + 1 + rows + np.searchsorted(self.gaps, rows, "right")
        return table.set_column(0, "id", pc.coalesce(table["id"], pc.cast(numbers, pa.string())))

    def as_given(self) -> pa.Table:
        """Read the records as they were written, after checking the checksum."""
        return self._opened().read(SCHEMA.names, use_threads=False).cast(SCHEMA)

    def kept(self) -> pa.Table:
        """Read the user's columns as they are stored. `corpus.kept` gives them their types."""
        table = self._kept()
        fields = [each.with_name(each.name.removeprefix(KEPT)) for each in table.schema]
        return pa.table(table.columns, schema=pa.schema(fields))

    def with_kept(self, records: pa.Table) -> pa.Table:
        """Add the user's columns to a table of this fragment's records, to write them again."""
        return beside(records, self._kept())

    def _kept(self) -> pa.Table:
        file = self._opened()
        names = [name for name in file.schema_arrow.names if name.startswith(KEPT)]
        return file.read(names, use_threads=False)

    def _opened(self) -> pq.ParquetFile:
        content = self.file.read()
        if key_of(content) != self.digest:
            raise UserError(f"{self.file}: damaged: it does not match its checksum")
        return pq.ParquetFile(pa.BufferReader(content))


def beside(table: pa.Table, more: pa.Table) -> pa.Table:
    """Return a table with another's columns after its own."""
    for field, column in zip(more.schema, more.columns, strict=True):
        table = table.append_column(field, column)
    return table


def joined(fragments: Iterable[Fragment]) -> pa.Table:
    """Read fragments into one table."""
    return pa.concat_tables([SCHEMA.empty_table(), *(fragment.read() for fragment in fragments)])
