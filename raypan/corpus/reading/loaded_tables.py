"""Tables that are loaded whole, and so have a size limit: a JSON array, and Excel's sheets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from raypan.corpus.reading.fields import Unusable, row_of, shown
from raypan.corpus.reading.slices import Rows, Slice
from raypan.storage import lines
from raypan.storage.listing import Entry
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

if TYPE_CHECKING:
    from raypan.corpus.reading.workbooks import Cell, Worksheet

MOST_BYTES = 256 * 2**20
_COVERED = Unusable("a part of a merged cell that begins in another column")


@dataclass(frozen=True)
class JsonArray(Slice):
    is_json = True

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
    header: Mapping[int, str] = field(default_factory=dict)  # By the number of the column.
    header_row: int = 0

    def rows(self) -> Rows:
        """Yield the rows below the header. A merged cell's value counts in each of its rows."""
        sheet, names = sheets(self.uri)[self.name], list(self.header.values())
        merged: dict[int, tuple[int, Cell]] = {}
        for number, cells in sheet.rows.items():
            if number <= self.header_row or not self._has_any(cells):
                continue
            for last_row, columns in sheet.merged.get(number, ()):
                if value := cells.get(columns.start):
                    merged |= {
                        each: (last_row, _COVERED) for each in self.header if each in columns
                    }
                    merged[columns.start] = last_row, value
            filled = {column: value for column, (last, value) in merged.items() if number <= last}
            row = (filled.get(column) or cells.get(column, "") for column in self.header)
            yield number, row_of(names, row)

    def unmapped(self) -> Self:
        return replace(self, header=dict(zip(self.header, self.given, strict=True)))

    def stray_rows(self) -> list[int]:
        """Return the rows below the header that are filled only outside the table's columns."""
        return [
            number
            for number, cells in sheets(self.uri)[self.name].rows.items()
            if number > self.header_row
            and not self._has_any(cells)
            and any(str(cell).strip() for cell in cells.values())
        ]

    def _has_any(self, cells: Mapping[int, "Cell"]) -> bool:
        return any(column in self.header and str(cell).strip() for column, cell in cells.items())

    def where(self, position: int) -> str:
        return f"{self.uri}: sheet {self.name}, row {position}"


def sheets(uri: Uri) -> dict[str, "Worksheet"]:
    """Return a workbook's sheets by name."""
    return _sheets(uri, uri.entry())


@lru_cache(maxsize=2)
def _array(uri: Uri, version: Entry, encoding: str) -> list[Any]:
    content = _content(uri, "Save it as JSONL, with one object on each line")
    try:
        return list(json.loads(lines.decode(content, encoding)))
    except json.JSONDecodeError as error:
        raise UserError(f"{uri}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (BadRecord, RecursionError, ValueError) as error:
        raise UserError.of_file(uri, str(error)) from None


@lru_cache(maxsize=2)
def _sheets(uri: Uri, version: Entry) -> dict[str, "Worksheet"]:
    from raypan.corpus.reading import workbooks

    try:
        return workbooks.read(_content(uri, "Save it as CSV"), MOST_BYTES)
    except BadRecord as error:
        raise UserError.of_file(uri, str(error)) from None


def _content(uri: Uri, advice: str) -> bytes:
    with lines.reading(uri):
        content = lines.first_bytes(uri, MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        cause = f"is larger than the limit of {MOST_BYTES >> 20} MiB. {advice}"
        raise UserError.of_file(uri, cause)
    return content
