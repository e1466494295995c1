"""The lines of each page, from PDFium's characters. Lengths are in points, and y runs downwards."""

import ctypes
import math
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeVar

import pypdfium2 as pdfium
import pypdfium2.raw as raw
import regex

from raypan.documents import blocks, packages
from raypan.documents.pdf import letters
from raypan.documents.pdf.letters import Character
from raypan.utils.errors import BadRecord

MOST_PAGES, MOST_ON_A_PAGE = 2000, 50_000
_FEWEST_ON_A_PAGE = 100  # A scanner may stamp its name on a picture.
_LINE_END_HYPHEN = 2  # PDFium's code for it.
_ITALIC = 1 << 6  # Among a font's flags.
_ARTIFACT = "Artifact\0".encode("utf-16-le")
_LOCK = threading.Lock()  # PDFium is not thread-safe.
# TeX's bitmap fonts do not say which letters they show, but their order is known.
_TEX = dict(enumerate("ﬀﬁﬂﬃﬄ“”„«»\u2013—\u200b\u200b\u0131ȷﬀﬁﬂﬃﬄ", 0x0B)) | {
    0xD7: "Œ",
    0xF7: "œ",
    0xFF: "ß",
}
_TEX |= dict(enumerate("ĂĄĆČĎĚĘĞĹĽŁŃŇŊŐŔŘŚŠŞŤŢŰŮŸŹŽŻĲİđ§ăąćčďěęğĺľłńňŋőŕřśšşťţűůÿźžżĳ¡¿£", 0x80))
# What Calibri's ligatures become in the files of some programs.
_CALIBRI = {"Ɵ": "ti", "Ʃ": "tt", "ƫ": "tti", "ƞ": "tf", "Ō": "ft"}
_MISNAMED = regex.compile(r"(?<=[a-z])[ƟƩƫƞŌ]|[ƟƩ](?=[a-z])")
_UNKNOWN = regex.compile(r"[\x00-\x1f\x80-\x9f]|(?<=\p{L})\p{Co}|\p{Co}(?=\p{Ll})")

T = TypeVar("T")


class Word(NamedTuple):
    """Characters with no space between them."""

    text: str
    left: float
    right: float


@dataclass(eq=False)
class Line:
    """Words on one baseline, in the order of reading."""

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
    """A page that has been turned upright."""

    lines: list[Line]  # In the order in which they were written.
    height: float
    is_scan: bool
    is_recognised: bool


def read(content: bytes) -> list[Page]:
    """Return a file's pages, or raise `BadRecord` if it is encrypted or past a limit."""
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
            return [_read(page, 0) for page in document]


def _read(page: pdfium.PdfPage, rotation: int) -> Page:
    """PDFium orders the text as it is shown, so the page is first turned upright."""
    page.set_rotation(rotation)
    with closing(page), closing(page.get_textpage()) as text:
        if text.count_chars() > MOST_ON_A_PAGE:
            raise BadRecord(f"has a page with more than the limit of {MOST_ON_A_PAGE:,} characters")
        characters = list(_characters(text.raw))
        upright = _commonest(each.angle for each in characters) if characters else 0
        if upright and not rotation and upright % 90 == 0:
            return _read(page, upright % 360)
        lines, written = [], "".join(each.text for each in characters)
        is_leftwards = 3 * len(letters.RIGHT_TO_LEFT.findall(written)) > len(written)
        for row in _rows(characters):
            lines.append(line := _line(letters.in_order(row, is_leftwards), text.raw, is_leftwards))
            line.kind = None if abs(row[0].angle - upright) <= 5 else blocks.HEADS
        is_few = len(characters) < _FEWEST_ON_A_PAGE
        is_invisible = bool(written) and _is_invisible(text.raw, characters[len(written) // 2])
        left, bottom, right, top = page.get_bbox()
        corners = [_turned(x, y, upright)[1] for x in (left, right) for y in (bottom, top)]
        for line in lines:
            line.y -= min(corners)
        is_scan = is_few and not is_invisible and _has_large_picture(page, bool(characters))
        return Page(lines, max(corners) - min(corners), is_scan, is_invisible)


def _has_large_picture(page: pdfium.PdfPage, has_text: bool) -> bool:
    bounds = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area > (math.prod(page.get_size()) / 2 if has_text else 0))


def _turned(x: float, y: float, angle: int) -> tuple[float, float]:
    """As seen by a reader of text that runs at this angle."""
    if not angle:
        return x, -y
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return x * cos + y * sin, x * sin - y * cos


def _characters(text: object) -> Iterator[Character]:
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    starts_word, last, last_y = True, "", None
    for number in range(raw.FPDFText_CountChars(text)):
        code = raw.FPDFText_GetUnicode(text, number)
        character = chr(code) if code < 0x110000 else "\ufffd"
        if code == _LINE_END_HYPHEN and raw.FPDFText_IsHyphen(text, number):
            character = "-"
        elif code in _TEX and raw.FPDFText_HasUnicodeMapError(text, number):
            character = character if _font(text, number)[0] else _TEX[code]
        elif code < 0x20 and "\u0620" <= last <= "\u06ff":  # LibreOffice's stretched letters.
            character = character if raw.FPDFText_IsGenerated(text, number) else "\u0640"
        if character.isspace():
            starts_word |= character not in "\r\n"
            continue
        raw.FPDFText_GetCharOrigin(text, number, x, y)
        raw.FPDFText_GetLooseCharBox(text, number, box)
        if starts_word or y.value != last_y:  # Along a word's baseline, these stay the same.
            raw.FPDFText_GetMatrix(text, number, matrix)
            angle = round(math.degrees(math.atan2(matrix.b, matrix.a)))
            height = abs(_turned(matrix.c, matrix.d, angle)[1])
            size = round(abs(raw.FPDFText_GetFontSize(text, number)) * height, 1) or 1
        ends = _turned(box.left, box.top, angle)[0], _turned(box.right, box.bottom, angle)[0]
        origin, baseline = _turned(x.value, y.value, angle)
        left = min(ends) if unicodedata.combining(character) else origin
        yield Character(character, left, max(ends), baseline, size, angle, number, starts_word)
        starts_word, last, last_y = False, character, y.value


def _rows(characters: list[Character]) -> list[list[Character]]:
    """Group consecutive characters on one baseline, with their superscripts and subscripts."""
    rows, last = list[list[Character]](), None
    for each in characters:
        if last and unicodedata.combining(each.text):
            rows[-1].append(each)
            continue
        small, large = sorted((each.size, (last or each).size))
        most = 0.6 * min(large, 1.8 * small)  # A drop cap is far larger.
        if not last or abs(each.y - last.y) > most or abs(each.angle - last.angle) > 5:
            rows.append([])
        rows[-1].append(last := each)
    return rows


def _line(row: list[Character], text: object, is_leftwards: bool) -> Line:
    """A page that is read leftwards is mirrored, so that its lines begin on the left too."""
    size = _commonest(each.size for each in row)
    baseline = _commonest(round(each.y, 1) for each in row if each.size == size)
    words: list[list[Character]] = []
    for each in row:
        if not words or each.starts_word:
            words.append([])
        words[-1].append(each)
    found = [_word(each, baseline - size / 6) for each in words]
    if is_leftwards:
        found = [Word(each.text, -each.right, -each.left) for each in found]
    is_italic = all(_font(text, row[len(row) * n // 4].number)[1] for n in range(4))
    return Line(found, baseline, size, _is_artifact(text, row[0].number), is_italic)


def _word(characters: list[Character], raised_above: float) -> Word:
    text = ""
    for is_raised, some in groupby(characters, lambda each: each.y < raised_above):
        own = "".join(each.text for each in some)
        text += blocks.raised(own) if is_raised else own
    if not (text.isascii() and text.isprintable()):
        text = _MISNAMED.sub(lambda match: _CALIBRI[match[0]], _UNKNOWN.sub("\ufffd", text))
    return Word(text, min(c.left for c in characters), max(c.right for c in characters))


def _is_invisible(text: object, character: Character) -> bool:
    """As recognised text is, which lies over its picture."""
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text, character.number))
    return bool(mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _font(text: object, number: int) -> tuple[bytes, bool]:
    """Return its name, which a bitmap font lacks, and whether it is italic."""
    name, flags = ctypes.create_string_buffer(128), ctypes.c_int()
    raw.FPDFText_GetFontInfo(text, number, name, len(name), flags)
    return name.value, bool(flags.value & _ITALIC or regex.search(b"Italic|Oblique", name.value))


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
