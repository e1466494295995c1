"""Opening a table: its format, its header and its shape. It comes back cut into slices."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raypan.corpus import lines
from raypan.corpus.fields import Row, shown
from raypan.corpus.records import MAX_RECORD_BYTES, Record, Source
from raypan.corpus.slices import Delimited, JsonLines, RowGroup, Slice, plain_name
from raypan.errors import BadRecord, UserError, first_line
from raypan.storage import Uri

PIECE_BYTES = 32 * 2**20
_ROWS_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"

Shape = tuple[str, ...]  # The columns that a kind of table must have.


@dataclass(frozen=True)
class Parsed:
    """A slice with the function that makes records of its rows: a `Piece`."""

    slice: Slice
    parse: Callable[[Row], Record]

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        for position, row in self.slice.rows():
            try:
                yield position, row if isinstance(row, BadRecord) else self.parse(row)
            except BadRecord as error:
                yield position, error

    def where(self, position: int) -> str:
        return self.slice.where(position)


@dataclass(frozen=True)
class Table:
    shape: Shape | None  # None for an empty file.
    columns: Sequence[str]
    slices: Sequence[Slice]

    def pieces(self, parse: Callable[[Row], Record]) -> list[Parsed]:
        return [Parsed(piece, parse) for piece in self.slices]

    def read(self, parse: Callable[[Row], tuple[str, Any]]) -> dict[str, tuple[Any, Slice, int]]:
        """A small table in this process: by id, each row's value and place."""
        found: dict[str, tuple[Any, Slice, int]] = {}
        for piece in self.slices:
            for position, row in piece.rows():
                try:
                    if isinstance(row, BadRecord):
                        raise row
                    id_, value = parse(row)
                    if id_ in found:
                        _, earlier, line = found[id_]
                        raise BadRecord(f"the id {id_!r} is repeated from {earlier.where(line)}")
                except BadRecord as error:
                    raise UserError(f"{piece.where(position)}: {error}") from None
                found[id_] = value, piece, position
        return found


def format_of(name: str) -> str | None:
    stem = name.lower()
    for ending in lines.COMPRESSIONS:
        stem = stem.removesuffix(ending)
    suffix = stem.rpartition(".")[2]
    return suffix if suffix in _OPENERS else None


def open_table(uri: Uri, shapes: Sequence[Shape], source: Source) -> Table:
    """Find which of the shapes a file has, and cut it into slices."""
    kind = format_of(uri.existing().name)
    if kind is None or uri.is_folder():
        raise UserError(f"{uri}: a table must be a .jsonl, .csv, .tsv or .parquet file")
    renamed = {plain_name(theirs): plain_name(ours) for ours, theirs in source.columns.items()}
    columns, slices = _OPENERS[kind](JsonLines(uri, source.encoding, renamed), shapes)
    shape = _match(columns, shapes)
    if columns and shape is None:
        wanted = "; or ".join(", ".join(shape) for shape in shapes)
        raise UserError(
            f"{uri}:1: found the columns {shown(', '.join(columns))}, but needs {wanted}."
            " Other names can be mapped with --column (in training, data.columns)"
        )
    repeated = sorted({name for name in columns if name and columns.count(name) > 1})
    if repeated:
        raise UserError(f"{uri}: the header has the column {repeated[0]!r} twice")
    return Table(shape, columns, slices if columns else [])


def open_tables(files: Sequence[Uri], shapes: Sequence[Shape], source: Source) -> Table:
    """Several files as one table. The first that is not empty decides its shape."""
    whole = Table(None, [], [])
    for file in files:
        part = open_table(file, [whole.shape] if whole.shape else shapes, source)
        first = whole if whole.shape else part
        whole = Table(first.shape, first.columns, [*whole.slices, *part.slices])
    return whole


def _match(columns: Sequence[str], shapes: Sequence[Shape]) -> Shape | None:
    return next((shape for shape in shapes if set(shape) <= set(columns)), None)


def _open_jsonl(file: Slice, shapes: Sequence[Shape]) -> tuple[list[str], list[Slice]]:
    head = islice(file.rows(), _ROWS_ABOVE_HEADER)
    columns: list[str] = []
    broken = None
    for position, row in head:
        if isinstance(row, BadRecord):
            broken = broken or f"{file.where(position)}: {row}"
        elif _match(list(row), shapes):
            columns = list(row)
            break
        else:
            columns = columns or list(row)
    if broken and not columns:
        raise UserError(broken)
    if not lines.is_seekable(file.uri, file.encoding):
        return columns, [file]
    starts = range(0, file.uri.info().size, PIECE_BYTES)
    return columns, [
        JsonLines(file.uri, file.encoding, file.renamed, at, at + PIECE_BYTES) for at in starts
    ]


def _open_delimited(file: Slice, shapes: Sequence[Shape]) -> tuple[list[str], list[Slice]]:
    """The header is the first line that, under some separator, has the columns of a shape."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    head = Delimited(file.uri, file.encoding, file.renamed, ",").text_lines()
    first: list[str] = []
    for number, line in enumerate(islice(head, _ROWS_ABOVE_HEADER), 1):
        readings = {}
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            header = readings[separator] = [file.column(cell) for cell in cells]
            while header and not cells[len(header) - 1].strip():
                header.pop()
            if _match(header, shapes):
                spaced = line.count(separator) == line.count(f"{separator} ")
                layout = separator, header, number, spaced
                return header, [Delimited(file.uri, file.encoding, file.renamed, *layout)]
        if not first and line.strip(f"{_SEPARATORS} \r\n"):
            first = max(readings.values(), key=len)
    return first, []


def _open_parquet(file: Slice, shapes: Sequence[Shape]) -> tuple[list[str], list[Slice]]:
    if not file.uri.info().size:
        return [], []
    try:
        metadata = pq.read_metadata(file.uri.path, filesystem=file.uri.fs)
    except pa.ArrowException as error:
        raise UserError(f"{file.uri}: not a Parquet file: {first_line(error)}") from None
    slices: list[Slice] = []
    first = rows_before = rows = size = 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        size += metadata.row_group(group).total_byte_size
        if size >= PIECE_BYTES or group == metadata.num_row_groups - 1:
            groups = range(first, group + 1)
            slices.append(RowGroup(file.uri, file.encoding, file.renamed, groups, rows_before))
            first, rows_before, size = group + 1, rows, 0
    return [file.column(name) for name in metadata.schema.to_arrow_schema().names], slices


_OPENERS = {
    "jsonl": _open_jsonl,
    "ndjson": _open_jsonl,
    "csv": _open_delimited,
    "tsv": _open_delimited,
    "parquet": _open_parquet,
}
