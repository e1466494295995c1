"""Slices of a table in JSONL, CSV or TSV, read as rows or as blocks of columns."""

import csv
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from raypan.corpus.reading.fields import Row, our_name, repeated, row_of, shown
from raypan.storage import lines
from raypan.storage.lines import MAX_RECORD_BYTES, TOO_LARGE
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

T = TypeVar("T")
Rows = Iterator[tuple[int, Row | BadRecord]]

_BLOCK_BYTES = 2**20
_JSON_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}


@dataclass(frozen=True)
class RowBatch:
    """A batch of rows. `columns` has the same cells, if all the rows are whole and alike."""

    positions: Sequence[int]
    rows: Rows
    columns: Mapping[str, pa.Array] | None


@dataclass(frozen=True)
class Slice(ABC):
    """The share of a table that one process reads, with raypan's names for the columns."""

    uri: Uri
    encoding: str
    renamed: Mapping[str, str]
    keeps_names: bool = field(default=False, kw_only=True)  # Unmapped.
    given: Sequence[str] = field(default=(), kw_only=True)  # The header, as the file has it.
    is_json: ClassVar[bool] = False  # Its cells have types, and each row names its own columns.

    @abstractmethod
    def rows(self) -> Rows: ...

    def blocks(self) -> Iterator[RowBatch]:
        """Yield the rows in batches. Short rows are read many times faster as columns."""
        yield RowBatch((), self.rows(), None)

    def where(self, position: int) -> str:
        return f"{self.uri}:{position}"

    def unmapped(self) -> Self:
        """Return the slice with the file's own names for the columns."""
        return replace(self, keeps_names=True)

    def column(self, name: str) -> str:
        return name if self.keeps_names else our_name(name, self.renamed)


@dataclass(frozen=True)
class JsonLines(Slice):
    start: int = 0
    end: int | None = None
    is_json = True

    def rows(self) -> Rows:
        return self._rows(self._lines())

    def blocks(self) -> Iterator[RowBatch]:
        for positions, some in _in_blocks((n, line, len(line)) for n, line in self._lines()):
            rows = self._rows(zip(positions, some, strict=True))
            yield RowBatch(positions, rows, self._columns(some))

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        return enumerate(lines.lines(self.uri, self.encoding, self.start, self.end), 1)

    def _columns(self, some: list[bytes]) -> Mapping[str, pa.Array] | None:
        """Parse with the first line's types, or Arrow would turn some ids into dates."""
        try:
            first = json.loads(some[0])
            schema = pa.schema({name: _JSON_TYPES[type(cell)] for name, cell in first.items()})
            content = pa.BufferReader(b"".join(some))
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=2 * _BLOCK_BYTES)
            parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
            table = pyarrow.json.read_json(content, reading, parsing)
            table.validate(full=True)
        except (ValueError, KeyError, AttributeError, RecursionError):
            return None
        names = list(map(self.column, table.schema.names))
        is_whole = len(table) == len(some) and not repeated(names)
        return dict(zip(names, table.columns, strict=True)) if is_whole else None

    def _rows(self, numbered: Iterable[tuple[int, bytes]]) -> Rows:
        for number, line in numbered:
            try:
                if row := self._parse(line):
                    yield number, row
            except BadRecord as error:
                yield number, error

    def where(self, position: int) -> str:
        return super().where(lines.lines_before(self.uri, self.start) + position)

    def _parse(self, line: bytes) -> Row | None:
        if len(line) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        text = lines.decode(line)
        if not text or text.isspace():
            return None
        if not text.lstrip().startswith("{"):
            raise BadRecord(f"each line must be one JSON object, not {shown(text.strip())}")
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadRecord(f"not valid JSON: {getattr(error, 'msg', error)}") from None
        if not value:
            raise BadRecord(f"each line must be one JSON object with fields, not {shown(value)}")
        return row_of(list(map(self.column, value)), value.values())


@dataclass(frozen=True)
class Delimited(Slice):
    """A whole CSV or TSV file: a cell may hold line breaks, so the file cannot be cut blindly."""

    separator: str
    header: Sequence[str] = ()
    header_line: int = 0
    spaced: bool = False  # The header has a space after each separator, so the rows have too.

    def rows(self) -> Rows:
        return ((number, self._row(cells)) for number, cells, _ in self._cells())

    def blocks(self) -> Iterator[RowBatch]:
        for positions, some in _in_blocks(self._cells()):
            columns = None
            if set(map(len, some)) == {len(self.header)}:
                arrays = (pa.array(cells, pa.string()) for cells in zip(*some, strict=True))
                unified = (pc.replace_substring(each, "\r\n", "\n") for each in arrays)
                columns = dict(zip(self.header, unified, strict=True))
            yield RowBatch(positions, zip(positions, map(self._row, some), strict=True), columns)

    def unmapped(self) -> Self:
        return replace(self, header=self.given)

    def _cells(self) -> Iterator[tuple[int, list[str], int]]:
        csv.field_size_limit(MAX_RECORD_BYTES)
        reader = self._reader(quoted=not self._is_plain_tsv())
        number = self.header_line + 1
        try:
            for cells in reader:
                if size := len("".join(cells).strip()):
                    yield number, cells, size
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            cause = f"a cell is wrongly quoted, or too large ({error})"
            raise UserError(f"{self.where(number)}: {cause}") from None

    def text_lines(self) -> Iterator[str]:
        number = 0
        for block in lines.lines(self.uri, self.encoding):
            if len(block) > MAX_RECORD_BYTES:
                raise UserError(f"{self.where(number + 1)}: {TOO_LARGE}")
            for line in block.splitlines(keepends=True):
                number += 1
                try:
                    yield lines.decode(line)
                except BadRecord as error:
                    raise UserError(f"{self.where(number)}: {error}") from None

    def _reader(self, quoted: bool, note: Callable[[str], None] | None = None) -> Any:
        body: Iterable[str] = islice(self.text_lines(), self.header_line, None)
        if note:
            body = (note(line) or line for line in body)
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        return csv.reader(
            body,
            delimiter=self.separator,
            quoting=quoting,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def _is_plain_tsv(self) -> bool:
        """Many programs write TSV with no quoting, and prose may begin with a quotation mark.

        Such a cell goes on after its closing quote, or seems to run over the rows below it.
        """
        if self.separator != "\t":
            return False
        taken: list[str] = []
        reader = self._reader(True, taken.append)
        try:
            for _ in reader:
                if self._are_rows(taken, reader.line_num):
                    return True
                taken.clear()
        except csv.Error:
            return not self._is_only_unclosed(taken) or self._are_rows(taken, reader.line_num)
        return False

    def _is_only_unclosed(self, taken: list[str]) -> bool:
        """Return whether one more quotation mark would make these lines a valid row."""
        options: Any = {"delimiter": self.separator, "skipinitialspace": self.spaced}
        with suppress(csv.Error):
            return bool(list(csv.reader([*taken, '"'], strict=True, **options)))
        return False

    def _are_rows(self, taken: list[str], last: int) -> bool:
        """Return whether the lines that quotation marks make one row are each a row alone."""
        if len(taken) < 2:
            return False
        tabs = len(self.header) - 1
        filled = [line for line in taken if line.strip()]
        is_row = [line.count("\t") >= tabs and not line.startswith("\t") for line in filled]
        if not is_row[1:] or not (is_row[0] and any(is_row[1:])):
            return False
        if not all(is_row):
            raise UserError(
                f"{self.where(self.header_line + last - len(taken) + 1)}: a quotation mark opens a"
                " cell that seems to hold the rows below it. Save the table as CSV"
            )
        return True

    def _row(self, cells: list[str]) -> Row | BadRecord:
        width = len(self.header)
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            return BadRecord(f"the row has {len(cells)} cells, and the header has {width}")
        cleaned = (cell.replace("\r\n", "\n") for cell in cells)
        return row_of(self.header, cleaned)


def _in_blocks(items: Iterable[tuple[int, T, int]]) -> Iterator[tuple[list[int], list[T]]]:
    """Group rows, given as position, content and size, into blocks of about one size."""
    positions, contents, total = [], [], 0
    for position, content, size in items:
        positions.append(position)
        contents.append(content)
        if (total := total + size) >= _BLOCK_BYTES:
            yield positions, contents
            positions, contents, total = [], [], 0
    if positions:
        yield positions, contents
