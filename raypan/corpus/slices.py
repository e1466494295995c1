"""Parts of a table in JSONL, CSV, TSV or Parquet, read as rows or as blocks of columns."""

import csv
import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from raypan.corpus import lines
from raypan.corpus.fields import Row, shown
from raypan.corpus.records import MAX_RECORD_BYTES, TOO_LARGE
from raypan.errors import BadRecord, UserError, first_line
from raypan.storage import Uri

T = TypeVar("T")
Rows = Iterator[tuple[int, Row | BadRecord]]

_BLOCK_BYTES = 2**20
_JSON_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}


@dataclass(frozen=True)
class Block:
    """Some rows. `columns` has the same cells, where all the rows are whole and alike."""

    positions: Sequence[int]
    rows: Rows
    columns: Mapping[str, pa.Array] | None


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass(frozen=True)
class Slice(ABC):
    """Some rows of a table. "Text 1", "TEXT_1" and a column mapped to it all become "text1"."""

    uri: Uri
    encoding: str
    renamed: Mapping[str, str]

    @abstractmethod
    def rows(self) -> Rows: ...

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The same rows. For short ones, columns are many times quicker."""

    def where(self, position: int) -> str:
        return f"{self.uri}:{position}"

    def column(self, name: str) -> str:
        plain = plain_name(name)
        if plain in self.renamed:
            return self.renamed[plain]
        return "" if plain in self.renamed.values() else plain

    def _named(self, table: pa.Table | pa.RecordBatch) -> dict[str, pa.Array]:
        return dict(zip(map(self.column, table.schema.names), table.columns, strict=True))


@dataclass(frozen=True)
class JsonLines(Slice):
    start: int = 0
    end: int | None = None

    def rows(self) -> Rows:
        return self._rows(self._lines())

    def blocks(self) -> Iterator[Block]:
        for positions, some in _in_blocks((n, line, len(line)) for n, line in self._lines()):
            rows = self._rows(zip(positions, some, strict=True))
            yield Block(positions, rows, self._columns(some))

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        return enumerate(lines.lines(self.uri, self.encoding, self.start, self.end), 1)

    def _columns(self, some: list[bytes]) -> Mapping[str, pa.Array] | None:
        """With the first line's types: left to guess, Arrow would turn some ids into dates."""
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
        return self._named(table) if len(table) == len(some) else None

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
        return {self.column(name): cell for name, cell in value.items()}


@dataclass(frozen=True)
class Delimited(Slice):
    """A whole CSV or TSV file: a cell may hold line breaks, so the file cannot be cut blindly."""

    separator: str
    header: Sequence[str] = ()
    header_line: int = 0
    spaced: bool = False  # The header has a space after each separator, so the rows have too.

    def rows(self) -> Rows:
        return ((number, self._row(cells)) for number, cells, _ in self._cells())

    def blocks(self) -> Iterator[Block]:
        for positions, some in _in_blocks(self._cells()):
            columns = None
            if set(map(len, some)) == {len(self.header)}:
                arrays = (pa.array(cells, pa.string()) for cells in zip(*some, strict=True))
                unified = (pc.replace_substring(each, "\r\n", "\n") for each in arrays)
                columns = dict(zip(self.header, unified, strict=True))
            yield Block(positions, zip(positions, map(self._row, some), strict=True), columns)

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
            cause = TOO_LARGE if "limit" in str(error) else f"a cell is wrongly quoted ({error})"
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

    def _reader(self, quoted: bool) -> Any:
        body = islice(self.text_lines(), self.header_line, None)
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        return csv.reader(
            body,
            delimiter=self.separator,
            quoting=quoting,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def _is_plain_tsv(self) -> bool:
        """Many programs write TSV with no quoting: a cell may go on after its closing quote."""
        if self.separator == "\t":
            try:
                deque(self._reader(quoted=True), maxlen=0)
            except csv.Error as error:
                return "expected after" in str(error)
        return False

    def _row(self, cells: list[str]) -> Row | BadRecord:
        width = len(self.header)
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            return BadRecord(f"the row has {len(cells)} cells, and the header has {width}")
        cleaned = (cell.replace("\r\n", "\n") for cell in cells)
        return dict(zip(self.header, cleaned, strict=False))


@dataclass(frozen=True)
class RowGroup(Slice):
    groups: range = range(0)
    rows_before: int = 0

    def rows(self) -> Rows:
        for block in self._blocks(256):
            yield from block.rows

    def blocks(self) -> Iterator[Block]:
        return self._blocks(2**15)

    def _blocks(self, size: int) -> Iterator[Block]:
        first = self.rows_before + 1
        try:
            with self.uri.fs.open_input_file(self.uri.path) as file:
                for batch in pq.ParquetFile(file).iter_batches(size, list(self.groups)):
                    positions, columns = range(first, first + len(batch)), self._named(batch)
                    yield Block(positions, self._rows(positions, columns), columns)
                    first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.where(first)}: cannot be read: {first_line(error)}") from None

    def _rows(self, positions: range, columns: Mapping[str, pa.Array]) -> Rows:
        rows = zip(*(column.to_pylist() for column in columns.values()), strict=True)
        for position, cells in zip(positions, rows, strict=True):
            if any(cell is not None for cell in cells):
                yield position, dict(zip(columns, cells, strict=True))

    def where(self, position: int) -> str:
        return f"{self.uri}: row {position}"


def _in_blocks(items: Iterable[tuple[int, T, int]]) -> Iterator[tuple[list[int], list[T]]]:
    """From each row's position, content and size."""
    positions, contents, total = [], [], 0
    for position, content, size in items:
        positions.append(position)
        contents.append(content)
        if (total := total + size) >= _BLOCK_BYTES:
            yield positions, contents
            positions, contents, total = [], [], 0
    if positions:
        yield positions, contents
