"""The lines of each page, from PDFium's characters. Lengths are in points, and y runs downwards."""

import ctypes
import math
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeVar

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from raypan.documents import blocks, packages
from raypan.utils.errors import BadRecord

MOST_PAGES, MOST_ON_A_PAGE = 2000, 50_000
_FEWEST_ON_A_PAGE = 100  # A scanner may stamp its name on a picture.
_LINE_END_HYPHEN = 2  # PDFium's code for it.
_ITALIC = 1 << 6  # Among a font's flags.
_ARTIFACT = "Artifact\0".encode("utf-16-le")
_LOCK = threading.Lock()  # PDFium is not thread-safe.

T = TypeVar("T")


class Word(NamedTuple):
    text: str
    left: float
    right: float


@dataclass(eq=False)
class Line:
    words: list[Word]
    y: float  # Of its baseline.
    size: float
    is_artifact: bool = False  # The file's own tag for what is not content.
    is_italic: bool = False
    kind: str | None = None

    def __post_init__(self) -> None:
        self.text = " ".join(word.text for word in self.words)
        self.left = min(word.left for word in self.words)
        self.right = max(word.right for word in self.words)


class Page(NamedTuple):
    lines: list[Line]  # In the order in which they were written.
    height: float
    is_scan: bool
    is_recognised: bool


class _Character(NamedTuple):
    text: str
    left: float
    right: float
    y: float
    size: float
    angle: int  # In degrees.
    number: int  # PDFium's.
    starts_word: bool


def read(content: bytes) -> list[Page]:
    with _LOCK:
        try:
            document = pdfium.PdfDocument(content)
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise BadRecord(packages.ENCRYPTED) from None
            raise
        with closing(document):
            if len(document) > MOST_PAGES:
                raise BadRecord(f"has {len(document):,} pages, and the limit is {MOST_PAGES:,}")
            return [_page(page) for page in document]


def _page(page: pdfium.PdfPage) -> Page:
    with closing(page):
        return _read(page, 0)


def _read(page: pdfium.PdfPage, rotation: int) -> Page:
    """PDFium orders the text as it is shown, so the page is first turned upright."""
    page.set_rotation(rotation)
    with closing(page.get_textpage()) as text:
        if text.count_chars() > MOST_ON_A_PAGE:
            raise BadRecord(f"has a page with more than the limit of {MOST_ON_A_PAGE:,} characters")
        characters = list(_characters(text.raw))
        upright = _commonest(each.angle for each in characters) if characters else 0
        if upright and not rotation and upright % 90 == 0:
            return _read(page, upright % 360)
        lines = []
        for row in _rows(characters):
            lines.append(line := _line(row, text.raw))
            line.kind = None if abs(row[0].angle - upright) <= 5 else blocks.HEADS
        is_few = len(characters) < _FEWEST_ON_A_PAGE
        is_invisible = bool(characters) and _is_invisible(
            text.raw, characters[len(characters) // 2]
        )
        left, bottom, right, top = page.get_bbox()
        corners = [_turned(x, y, upright)[1] for x in (left, right) for y in (bottom, top)]
        for line in lines:
            line.y -= min(corners)
        is_scan = is_few and not is_invisible and _has_large_picture(page, bool(characters))
        return Page(lines, max(corners) - min(corners), is_scan, is_invisible)


def _has_large_picture(page: pdfium.PdfPage, has_text: bool) -> bool:
    bounds = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area > has_text * math.prod(page.get_size()) / 2)


def _turned(x: float, y: float, angle: int) -> tuple[float, float]:
    """As seen by a reader of text that runs at this angle."""
    if not angle:
        return x, -y
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return x * cos + y * sin, x * sin - y * cos


def _characters(text: object) -> Iterator[_Character]:
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    starts_word = True
    for number in range(raw.FPDFText_CountChars(text)):
        code = raw.FPDFText_GetUnicode(text, number)
        if code == _LINE_END_HYPHEN and raw.FPDFText_IsHyphen(text, number):
            code = ord("-")
        if (character := chr(code) if code < 0x110000 else "\ufffd").isspace():
            starts_word |= character not in "\r\n"
            continue
        raw.FPDFText_GetCharOrigin(text, number, x, y)
        raw.FPDFText_GetLooseCharBox(text, number, box)
        raw.FPDFText_GetMatrix(text, number, matrix)
        angle = round(math.degrees(math.atan2(matrix.b, matrix.a)))
        height = abs(_turned(matrix.c, matrix.d, angle)[1])
        size = round(abs(raw.FPDFText_GetFontSize(text, number)) * height, 1) or 1
        ends = _turned(box.left, box.top, angle)[0], _turned(box.right, box.bottom, angle)[0]
        baseline = _turned(x.value, y.value, angle)[1]
        yield _Character(
            character, min(ends), max(ends), baseline, size, angle, number, starts_word
        )
        starts_word = False


def _rows(characters: list[_Character]) -> Iterator[list[_Character]]:
    """Consecutive characters on one baseline, with their superscripts and subscripts."""
    row: list[_Character] = []
    for each in characters:
        if row:
            last, em = row[-1], max(each.size, row[-1].size)
            most = 0.6 * min(em, 1.8 * min(each.size, last.size))  # A drop cap is far larger.
            if abs(each.y - last.y) > most or abs(each.angle - last.angle) > 5:
                yield row
                row = []
        row.append(each)
    if row:
        yield row


def _line(row: list[_Character], text: object) -> Line:
    size = _commonest(each.size for each in row)
    baseline = _commonest(round(each.y, 1) for each in row if each.size == size)
    words: list[list[_Character]] = []
    for each in row:
        if not words or each.starts_word or each.left - words[-1][-1].right > size / 4:
            words.append([])
        words[-1].append(each)
    found = [word for each in words if (word := _word(each, baseline - size / 6)).text]
    found = found or [Word("", row[0].left, row[0].right)]
    is_italic = all(_is_italic(text, row[len(row) * n // 4].number) for n in range(4))
    return Line(found, baseline, size, _is_artifact(text, row[0].number), is_italic)


def _word(characters: list[_Character], raised_above: float) -> Word:
    text = ""
    for is_raised, some in groupby(characters, lambda each: each.y < raised_above):
        own = "".join(each.text for each in some)
        text += blocks.raised(own) if is_raised else own
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Word(text, min(c.left for c in characters), max(c.right for c in characters))


def _is_invisible(text: object, character: _Character) -> bool:
    """As recognised text is, which lies over its picture."""
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text, character.number))
    return bool(mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _is_italic(text: object, number: int) -> bool:
    name, flags = ctypes.create_string_buffer(128), ctypes.c_int()
    raw.FPDFText_GetFontInfo(text, number, name, len(name), flags)
    return bool(flags.value & _ITALIC) or b"Italic" in name.value or b"Oblique" in name.value


def _is_artifact(text: object, number: int) -> bool:
    item = raw.FPDFText_GetTextObject(text, number)
    name, size = (raw.FPDF_WCHAR * 16)(), ctypes.c_ulong()
    for index in range(raw.FPDFPageObj_CountMarks(item)):
        mark = raw.FPDFPageObj_GetMark(item, index)
        raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), size)
        if bytes(name).startswith(_ARTIFACT):
            return True
    return False


def _commonest(values: Iterator[T]) -> T:
    return Counter(values).most_common(1)[0][0]
