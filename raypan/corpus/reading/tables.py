"""Opening a table: finds its format, header and shape, and cuts it into slices."""

import codecs
import csv
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from raypan.corpus.reading import loaded_tables, parquet
from raypan.corpus.reading.fields import Row, plain_name, renaming, renaming_for, repeated, shown
from raypan.corpus.reading.input_splits import Parsed, parsed
from raypan.corpus.reading.slices import Delimited, JsonLines, Slice
from raypan.corpus.records import Record, Source
from raypan.storage import archives, lines
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError, first_line

log = logging.getLogger(__name__)

SPLIT_BYTES = 32 * 2**20
FORMATS = "a .jsonl, .json, .csv, .tsv, .xlsx or .parquet file"
_ROWS_ABOVE_HEADER = 50
_UTF8_BY_CHANCE = 3
_SEPARATORS = ",;\t|"
_LISTS = {"pair"}  # Columns that a table of plain cells cannot have.

T = TypeVar("T")
Shape = tuple[str, ...]  # The columns that a kind of table must have.


@dataclass(frozen=True)
class Table:
    shape: Shape | None = None  # None for an empty file, or one that has none of the shapes.
    columns: Sequence[str] = ()  # By raypan's names.
    slices: Sequence[Slice] = ()
    given: Sequence[str] = ()  # The columns as the file names them.
    not_read: Mapping[str, str] = field(default_factory=dict)  # Why, for each sheet or row.

    def input_splits(self, parse: Callable[[Row], Record]) -> list[Parsed]:
        return [Parsed(each, parse) for each in self.slices]

    def parsed(self, parse: Callable[[Row], T]) -> Iterator[tuple[T, Slice, int]]:
        """Parse a small table in this process, and yield each row's value, slice and position."""
        for each in self.slices:
            for position, value in parsed(each.rows(), parse):
                if isinstance(value, BadRecord):
                    raise UserError(f"{each.where(position)}: {value}")
                yield value, each, position

    def read(self, parse: Callable[[Row], tuple[str, Any]]) -> dict[str, tuple[Any, Slice, int]]:
        """Return what `parsed` yields by each row's id, which may not be repeated."""
        found: dict[str, tuple[Any, Slice, int]] = {}
        for (id_, value), each, position in self.parsed(parse):
            if id_ in found:
                _, earlier, line = found[id_]
                cause = f"the id {id_!r} is repeated from {earlier.where(line)}"
                raise UserError(f"{each.where(position)}: {cause}")
            found[id_] = value, each, position
        return found

    def warn_of_unread(self, uri: Uri) -> None:
        """Log the sheets and rows that are not read, for a caller that has no inventory."""
        for where, why in self.not_read.items():
            log.warning(f"{uri}: not read: {where} {why}")

    def mismatch(self, shapes: Sequence[Shape]) -> str:
        wanted = "; or ".join(", ".join(shape) for shape in shapes)
        return (
            f"found the columns {listed(self.given)}, but needs {wanted}."
            " Other names can be mapped with --column (in training, data.columns)"
        )

    def check_header(self, uri: Uri) -> None:
        if twice := {"id", *(self.shape or ())}.intersection(repeated(self.columns)):
            raise UserError.of_file(uri, f"the header has the column {min(twice)!r} twice")


class NotATable(UserError):
    """A JSON file that is not a table."""


def format_of(name: str) -> str | None:
    stem, _, suffix = lines.unpacked_name(name).lower().rpartition(".")
    return suffix if stem and suffix in _OPENERS else None


def listed(columns: Iterable[str]) -> str:
    names = list(columns)
    return repr(", ".join(name if len(name) < 40 else shown(name) for name in names[:30]))


def open_table(uri: Uri, shapes: Sequence[Shape], source: Source) -> Table:
    """Find which of the shapes a file has, and cut it into slices."""
    table = inspect_table(uri, shapes, source)
    if table.given and not table.shape:
        raise UserError(f"{uri}:1: {table.mismatch(shapes)}")
    table.check_header(uri)
    return table


def inspect_table(uri: Uri, shapes: Sequence[Shape], source: Source) -> Table:
    """Open a table as `open_table` does, but accept a file that has none of the shapes."""
    kind = format_of(uri.name)
    if kind is None or (size := uri.entry().size) is None:
        raise UserError.of_file(uri.existing(), f"a table must be {FORMATS}")
    is_binary = kind in ("xlsx", "parquet")
    encoding = source.encoding if is_binary else _encoding_of(uri, source.encoding)
    file = JsonLines(uri, encoding, renaming(source.columns))
    return _OPENERS[kind](file, shapes) if size else Table()


def _encoding_of(uri: Uri, named: str) -> str:
    """`--encoding` is for the tables that are not UTF-8. It would garble the ids of the others.

    A few Chinese or Japanese characters may be valid UTF-8 by chance, so they prove nothing.
    """
    encoding = lines.encoding_of(uri, named)
    if codecs.lookup(encoding).name.startswith("utf"):
        return encoding
    decoder, continuation_bytes = codecs.getincrementaldecoder("utf-8")(), 0
    with lines.reading(uri), lines.unpacked(uri) as stream:
        try:
            while block := stream.read(2**20):
                continuation_bytes += len(block) - len(decoder.decode(block))
            decoder.decode(b"", True)
        except UnicodeError:
            return encoding
    by_chance = _UTF8_BY_CHANCE if "山".encode(encoding, "ignore") else 0
    return "utf-8" if continuation_bytes > by_chance else encoding


def open_tables(files: Sequence[Uri], shapes: Sequence[Shape], source: Source) -> Table:
    """Open several files as one table. The first that is not empty decides its shape."""
    tables: list[Table] = []
    for file in files:
        table = open_table(file, [tables[0].shape or ()] if tables else shapes, source)
        if table.shape:
            tables.append(table)
    slices = [each for table in tables for each in table.slices]
    return replace(tables[0], slices=slices) if tables else Table()


class _Header(NamedTuple):
    file: Slice  # With the part of the renaming that fits these columns.
    given: list[str]
    columns: list[str]
    shape: Shape | None

    def table(self, slices: Sequence[Slice]) -> Table:
        named = [replace(each, given=self.given) for each in slices if self.shape]
        return Table(self.shape, self.columns, named, self.given)

    @property
    def common(self) -> tuple[Uri, str, Mapping[str, str]]:
        """Return the first arguments of every kind of slice."""
        return self.file.uri, self.file.encoding, self.file.renamed


def _header(file: Slice, given: Iterable[str], shapes: Sequence[Shape]) -> _Header:
    names = list(given)
    own = replace(file, renamed=renaming_for(file.renamed, names))
    columns = list(map(own.column, names))
    return _Header(own, names, columns, next((s for s in shapes if set(s) <= set(columns)), None))


def _header_of_cells(file: Slice, cells: list[str], shapes: Sequence[Shape]) -> _Header:
    while cells and not cells[-1].strip():
        cells = cells[:-1]
    return _header(file, cells, [shape for shape in shapes if _LISTS.isdisjoint(shape)])


def _header_of_objects(file: Slice, shapes: Sequence[Shape]) -> _Header:
    """Any of the first objects may lack a field, or be broken."""
    given, broken = dict[str, str](), None
    for position, row in islice(file.unmapped().rows(), _ROWS_ABOVE_HEADER):
        if isinstance(row, BadRecord):
            broken = broken or f"{file.where(position)}: {row}"
            continue
        given |= {plain_name(name): name for name in row}
        header = _header(file, given.values(), shapes)
        if header.shape and len(header.file.renamed) == len(file.renamed):
            break
    if broken and not given:
        raise UserError(broken)
    return _header(file, given.values(), shapes)


def _open_jsonl(file: Slice, shapes: Sequence[Shape]) -> Table:
    header = _header_of_objects(file, shapes)
    if not lines.is_seekable(file.uri, file.encoding):
        return header.table([header.file])
    starts = range(0, file.uri.entry().size or 0, SPLIT_BYTES)
    return header.table([JsonLines(*header.common, at, at + SPLIT_BYTES) for at in starts])


def _open_json(file: Slice, shapes: Sequence[Shape]) -> Table:
    """Open an array of objects, or JSONL under another name, as Spark writes it."""
    start = lines.beginning(file.uri, file.encoding).lstrip()
    if start[:1] in "{" and start.partition("\n")[0].strip() != "{":
        return _open_jsonl(file, shapes)
    if not start.startswith("[") or start[1:].lstrip()[:1] not in "{]":
        raise NotATable.of_file(file.uri, "is JSON, but not an array of objects")
    array = loaded_tables.JsonArray(file.uri, file.encoding, file.renamed)
    header = _header_of_objects(array, shapes)
    return header.table([header.file])


def _open_delimited(file: Slice, shapes: Sequence[Shape]) -> Table:
    """The header is the first line that, under some separator, has the columns of a shape."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    head = Delimited(file.uri, file.encoding, file.renamed, ",").text_lines()
    first = _header(file, [], [])
    for number, line in enumerate(islice(head, _ROWS_ABOVE_HEADER), 1):
        readings = []
        for separator in _SEPARATORS:
            cells = csv.reader([line[: 2**20]], delimiter=separator, skipinitialspace=True)
            readings.append(header := _header_of_cells(file, next(cells, []), shapes))
            if header.shape:
                spaced = line.count(separator) == line.count(f"{separator} ")
                whole = Delimited(*header.common, separator, header.columns, number, spaced)
                return header.table([whole])
        if len(first.given) < 2 and line.strip(f"{_SEPARATORS} \r\n"):
            first = max(first, *readings, key=lambda each: len(each.given))
    return first.table([])


def _open_workbook(file: Slice, shapes: Sequence[Shape]) -> Table:
    """Take every visible sheet that has the most wanted shape of those that are there."""
    sheets = loaded_tables.sheets(file.uri)
    found = {name: _open_sheet(file, name, shapes) for name, each in sheets.items() if each.rows}
    ranks = {shape: rank for rank, shape in enumerate(shapes)}
    best = min(
        found.values(), key=lambda each: ranks.get(each.shape or (), len(ranks)), default=Table()
    )
    not_read = {f"sheet {name}": "is hidden" for name, each in sheets.items() if each.is_hidden}
    if not_read and not found:
        cause = "only its hidden sheets can hold a table. Unhide the one to read"
        raise UserError.of_file(file.uri, cause)
    slices: list[Slice] = []
    for name, table in found.items():
        if table.shape == best.shape:
            slices += table.slices
            not_read |= table.not_read
        else:
            not_read[f"sheet {name}"] = "has other columns than the sheets that are read"
    return replace(best, slices=slices, not_read=not_read)


def _open_sheet(file: Slice, name: str, shapes: Sequence[Shape]) -> Table:
    """The header is the first row that has the columns of a shape."""
    first, rows = Table(), loaded_tables.sheets(file.uri)[name].rows
    for number, cells in islice(rows.items(), _ROWS_ABOVE_HEADER):
        named = {column: str(cell) for column, cell in cells.items() if str(cell).strip()}
        header = _header_of_cells(file, list(named.values()), shapes)
        if header.shape:
            columns = dict(zip(named, header.columns, strict=True))
            sheet = loaded_tables.Sheet(*header.common, name, columns, number)
            strays = (f"sheet {name}, row {row}" for row in sheet.stray_rows())
            not_read = dict.fromkeys(strays, "is filled only outside the table's columns")
            return replace(header.table([sheet]), not_read=not_read)
        if not first.given:
            first = header.table([])
    return first


def _open_parquet(file: Slice, shapes: Sequence[Shape]) -> Table:
    try:
        with file.uri.open() as content:
            metadata = pq.read_metadata(content)
    except pa.ArrowException as error:
        raise UserError.of_file(file.uri, f"not a Parquet file: {first_line(error)}") from None
    schema = metadata.schema.to_arrow_schema().with_metadata(metadata.metadata or {})
    extra = parquet.extra_columns(file.uri, schema, metadata.num_rows)
    header = _header(file, [*schema.names, *extra], shapes)
    most = float("inf") if isinstance(file.uri, archives.Member) else SPLIT_BYTES
    slices: list[Slice] = []
    first = rows_before = rows = size = 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        size += metadata.row_group(group).total_byte_size
        if size >= most or group == metadata.num_row_groups - 1:
            groups = range(first, group + 1)
            slices.append(parquet.RowGroup(*header.common, groups, rows_before, extra))
            first, rows_before, size = group + 1, rows, 0
    return header.table(slices)


_OPENERS = {
    "jsonl": _open_jsonl,
    "ndjson": _open_jsonl,
    "json": _open_json,
    "csv": _open_delimited,
    "tsv": _open_delimited,
    "xlsx": _open_workbook,
    "parquet": _open_parquet,
}
