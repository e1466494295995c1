"""Excel workbooks, read into the cells that their sheets show.

Only filled cells take memory. The libraries for this format either build a grid up to the farthest
cell, or cannot give merged ranges, error values and number formats together.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from lxml import etree

from raypan.corpus.reading.fields import Unusable
from raypan.utils.errors import BadRecord, first_line

Cell = str | Unusable

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, etree.LxmlError, EOFError, RuntimeError),
    *(LookupError, ValueError),
)
_EXACT = 10**15  # Excel keeps 15 digits of a number.
_NOT_CALCULATED = Unusable("a formula that has no saved result")
# Of the built-in number formats, which a file names only by number, the ones for dates and times.
_DATES = (*range(14, 23), *range(27, 37), 45, 47, *range(50, 59))
_BUILT_IN = {str(number): "d" for number in _DATES} | {"46": "[h]"}
# In a number format: text that is shown as it is, or a colour, a locale or padding.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|([-+() $])|[_*].|\[(?![hmsHMS]+\]|[<>=])[^]]*\]')
_OF_TIME, _DIGITS = re.compile("[dmyhs]"), re.compile("#*0+")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


class MergedRange(NamedTuple):
    last_row: int
    columns: range


@dataclass(frozen=True)
class Worksheet:
    """The filled cells of one sheet. Rows count from 1, and columns from 0."""

    rows: Mapping[int, Mapping[int, Cell]]
    merged: Mapping[int, Sequence[MergedRange]]  # By their first row.
    is_hidden: bool = False


def read(content: bytes, most_bytes: int) -> dict[str, Worksheet]:
    """Return the worksheets by name. A hidden one is not parsed, and has no cells."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise BadRecord("not an Excel workbook, or one with a password") from None
    try:
        return _Reader(archive, most_bytes).sheets()
    except _DAMAGE as error:
        raise BadRecord(f"not an Excel workbook, or a damaged one: {first_line(error)}") from None


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, most_bytes: int) -> None:
        self._archive, self._most_bytes, self._characters = archive, most_bytes, 0
        self._parts = {each.filename.replace("\\", "/").lower(): each for each in archive.filelist}
        self._check_size(sum(each.file_size for each in archive.filelist), "when unpacked")
        self._strings: list[str] = []
        self._formats: list[str] = []
        self._epoch = datetime(1899, 12, 30)

    def sheets(self) -> dict[str, Worksheet]:
        book = dict(self._links("").values())["officeDocument"]
        links = self._links(book)
        for kind, part in links.values():
            if kind == "sharedStrings":
                self._strings = [_text(each) for each in self._elements(part, "si")]
            elif kind == "styles":
                self._formats = self._number_formats(part)
        found = {}
        for each in self._elements(book, "workbookPr", "sheet"):
            if each.get("date1904") in ("1", "true"):
                self._epoch = datetime(1904, 1, 1)
            link = next((value for key, value in each.items() if key.endswith("}id")), None)
            if link and links[link][0] == "worksheet":
                if each.get("state", "visible") == "visible":
                    found[each.get("name")] = self._sheet(links[link][1])
                else:
                    found[each.get("name")] = Worksheet({}, {}, is_hidden=True)
        return found

    def _elements(self, part: str, *tags: str) -> Iterator[Any]:
        """Stream the elements with these names, and free each after its use."""
        with self._archive.open(self._parts[part.lower()]) as file:
            names = [f"{{*}}{tag}" for tag in tags]
            for _, element in etree.iterparse(file, tag=names, resolve_entities=False):
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the kind and path of each part that this one refers to, by the link's id."""
        folder, name = posixpath.split(part)
        found = {}
        for link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
            path = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            found[link.get("Id")] = posixpath.basename(link.attrib["Type"]), path
        return found

    def _number_formats(self, part: str) -> list[str]:
        codes, used = dict(_BUILT_IN), []
        for element in self._elements(part, "numFmts", "cellXfs"):
            for each in element.iterchildren("{*}numFmt"):
                codes[each.get("numFmtId")] = each.get("formatCode", "")
            used += [each.get("numFmtId") for each in element.iterchildren("{*}xf")]
        return [codes.get(each, "") for each in used]

    def _sheet(self, part: str) -> Worksheet:
        rows: dict[int, dict[int, Cell]] = {}
        merged: dict[int, list[MergedRange]] = {}
        number = 0
        for element in self._elements(part, "row", "mergeCell"):
            if _name(element.tag) == "row":
                number = int(element.get("r") or number + 1)
                if cells := dict(self._cells(element)):
                    rows.setdefault(number, {}).update(cells)
                    self._count(sum(len(each) for each in cells.values() if isinstance(each, str)))
            elif corners := re.fullmatch(r"([A-Z]+)(\d+):([A-Z]+)(\d+)", element.get("ref", "")):
                columns = range(_column(corners[1]), _column(corners[3]) + 1)
                top, bottom = int(corners[2]), int(corners[4])
                merged.setdefault(top, []).append(MergedRange(bottom, columns))
                repeated = str(rows.get(top, {}).get(columns.start, ""))
                self._count(len(repeated) * min(bottom - top, len(rows)))
        return Worksheet(rows, merged)

    def _cells(self, row: Any) -> Iterator[tuple[int, Cell]]:
        column = -1
        for cell in row:
            if _name(cell.tag) != "c":
                continue
            column = _column(name.rstrip("0123456789")) if (name := cell.get("r")) else column + 1
            if len(cell) and (value := self._value(cell)):
                yield column, value

    def _value(self, cell: Any) -> Cell:
        parts = {_name(each.tag): each for each in cell}
        kind, value = cell.get("t", "n"), parts["v"].text if "v" in parts else None
        if "is" in parts:
            return _text(parts["is"])
        if not value:
            return _NOT_CALCULATED if "f" in parts and kind != "str" else ""
        if kind == "s":
            return self._strings[int(value)]
        if kind == "e":
            return Unusable(f"the error {value}")
        if kind == "b":
            return str(value in ("1", "true"))
        if kind != "n":
            return _unescaped(value)
        style = int(cell.get("s", 0))
        code = self._formats[style] if style < len(self._formats) else ""
        return _shown(float(value), code, self._epoch)

    def _count(self, characters: int) -> None:
        """A text is stored once, however many cells show it."""
        self._characters += characters
        self._check_size(self._characters, "when each repeated text is written out")

    def _check_size(self, size: int, when: str) -> None:
        if size > self._most_bytes:
            raise BadRecord(
                f"is larger than the limit of {self._most_bytes >> 20} MiB {when}. Save it as CSV"
            )


@lru_cache(maxsize=1024)
def _name(tag: object) -> str:
    """Strip a tag's namespace. For each cell, this is much faster than lxml's matching of tags."""
    return str(tag).rpartition("}")[2]


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError(f"there is no column {letters!r}")
    return sum((ord(each) - 64) * 26**place for place, each in enumerate(letters[::-1])) - 1


def _text(string: Any) -> str:
    """Join the runs of a string, without its phonetic guides."""
    if len(string) == 1 and _name((only := string[0]).tag) == "t":
        return _unescaped(only.text or "")
    runs = (each for each in string.iter("{*}t") if _name(each.getparent().tag) != "rPh")
    return _unescaped("".join(each.text or "" for each in runs))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).replace("\r\n", "\n")


@lru_cache(maxsize=1024)
def _symbols(code: str) -> str:
    """Return a number format's part for positive numbers, without its fixed text."""
    return _LITERAL.sub("", code).partition(";")[0].lower()


def _shown(number: float, code: str, epoch: datetime) -> str:
    """Spell a number in full, but a date in ISO form and an id as its format shows it."""
    if not abs(number) < _EXACT:
        return f"{number:.14E}"
    symbols = _symbols(code)
    if _OF_TIME.search(symbols) and 0 <= number < 2_900_000:
        span = timedelta(milliseconds=round(number * 86_400_000))
        moment = epoch + span
        if re.search(r"\[[hms]", symbols):
            return str(span)
        if number < 1:
            return str(moment.time())
        return str(moment.date() if moment.time() == time() else moment)
    if not number.is_integer():
        return str(number)
    if number >= 0 and _DIGITS.fullmatch(symbols):
        return _padded(int(number), code.partition(";")[0])
    return str(int(number))


def _padded(number: int, code: str) -> str:
    """Apply a format of digits and fixed text, such as `00000` or `"S"000-000`."""
    places = re.findall(f"{_LITERAL.pattern}|([0#])", code)
    digits = list(str(number).zfill(sum(place[-1] == "0" for place in places)))
    first = next((at for at, place in enumerate(places) if place[-1]), 0)
    shown = ""
    for at, place in reversed(list(enumerate(places))):
        if place[-1]:
            taken = len(digits) if at == first else 1
            shown, digits = "".join(digits[-taken:]) + shown, digits[:-taken]
        else:
            shown = "".join(place) + shown
    return shown
