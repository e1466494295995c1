"""Tables that are loaded whole, and so have a size limit: a JSON array, and Excel's sheets."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from raypan.corpus.reading.fields import row_of, shown
from raypan.corpus.reading.slices import Rows, Slice
from raypan.storage import archives, lines
from raypan.storage.listing import Entry
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError, first_line

MOST_BYTES = 256 * 2**20
MOST_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


@dataclass(frozen=True)
class JsonArray(Slice):
    def rows(self) -> Rows:
        for number, item in enumerate(_array(self.uri, self.uri.entry(), self.encoding), 1):
            if isinstance(item, dict) and item:
                yield number, row_of(list(map(self.column, item)), item.values())
            else:
                cause = f"each item must be a JSON object with fields, not {shown(item)}"
                yield number, BadRecord(cause)

    def where(self, position: int) -> str:
        return f"{self.uri}: item {position}"


@dataclass(frozen=True)
class Sheet(Slice):
    name: str = ""
    header: Sequence[str] = ()
    header_row: int = 0

    def rows(self) -> Rows:
        below = sheets(self.uri)[self.name][self.header_row :]
        for number, cells in enumerate(below, self.header_row + 1):
            if any(cell.strip() for cell in cells):
                yield number, row_of(self.header, cells)

    def where(self, position: int) -> str:
        return f"{self.uri}: sheet {self.name}, row {position}"


def sheets(uri: Uri) -> dict[str, list[list[str]]]:
    """By name, each sheet's cells as a CSV file would have them."""
    return _sheets(uri, uri.entry())


@lru_cache(maxsize=2)
def _array(uri: Uri, version: Entry, encoding: str) -> list[Any]:
    advice = "Save it as JSONL, with one object on each line"
    try:
        return list(json.loads(lines.decode(_content(uri, advice), encoding)))
    except json.JSONDecodeError as error:
        raise UserError(f"{uri}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (BadRecord, RecursionError, ValueError) as error:
        raise UserError(f"{uri}: {error}") from None


@lru_cache(maxsize=2)
def _sheets(uri: Uri, version: Entry) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    _check_workbook(uri)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_content(uri, "Save it as CSV")))
        names = (each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
        found = {name: book.get_sheet_by_name(name).to_python(False) for name in names}
    except CalamineError as error:
        raise UserError(f"{uri}: not an Excel workbook: {first_line(error)}") from None
    return {name: [list(map(_as_text, row)) for row in rows] for name, rows in found.items()}


def _check_workbook(uri: Uri) -> None:
    """calamine takes memory for every cell up to a sheet's last one, filled or not."""
    try:
        parts = archives.members(uri)
    except UserError as error:
        if "not a zip file" not in str(error):
            raise
        raise UserError(f"{uri}: not an Excel workbook, or one with a password") from None
    if sum(each.entry().size or 0 for each in parts.values()) > MOST_BYTES:
        raise _too_large(uri, "Save it as CSV")
    for columns, rows in _extents(parts):
        if columns * rows > MOST_CELLS:
            raise UserError(
                f"{uri}: a sheet spans {rows:,} rows and {columns:,} columns, and the limit is"
                f" {MOST_CELLS:,} cells. Delete the stray cells far from the table"
            )


def _extents(parts: dict[str, Uri]) -> Iterator[tuple[int, int]]:
    for name, part in parts.items():
        if "worksheets/" in name:
            with part.stream() as content:
                if found := _LAST_CELL.search(content.read(2**12)):
                    letters = enumerate(reversed(found[1]))
                    yield sum((code - 64) * 26**place for place, code in letters), int(found[2])


def _as_text(cell: Any) -> str:
    """Excel stores every number as a float, even an id."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _content(uri: Uri, advice: str) -> bytes:
    try:
        content = lines.first_bytes(uri, MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"{uri}: cannot be read: {error}") from None
    if len(content) > MOST_BYTES:
        raise _too_large(uri, advice)
    return content


def _too_large(uri: Uri, advice: str) -> UserError:
    return UserError(f"{uri}: is larger than the limit of {MOST_BYTES >> 20} MiB. {advice}")
