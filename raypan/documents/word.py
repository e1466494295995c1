"""Word's .docx files, as they read with every tracked change accepted."""

from collections.abc import Iterator
from io import BytesIO
from itertools import groupby
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from raypan.documents import blocks, packages, plain
from raypan.documents.blocks import Block, Content
from raypan.utils.errors import BadRecord

_OLE = b"\xd0\xcf\x11\xe0"  # How a .doc file begins, and an encrypted .docx file.
_PARTS = {
    "header": blocks.HEADS,
    "footer": blocks.HEADS,
    "footnotes": blocks.NOTES,
    "endnotes": blocks.NOTES,
    "comments": blocks.EDITS,
}
_GALLERIES = {"Table of Contents": blocks.CONTENTS, "Bibliographies": blocks.REFERENCES}
_SIGNS = {"w:tab": " ", "w:ptab": " ", "w:br": "\n", "w:cr": "\n", "w:noBreakHyphen": "-"}
_CHARACTERS = {qn(tag): sign for tag, sign in _SIGNS.items()}
_P, _RUN, _VALUE = qn("w:p"), qn("w:r"), qn("w:val")
_TEXTS, _DELETED = (qn("w:t"), qn("w:delText")), (qn("w:del"), qn("w:moveFrom"))
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_TWIPS = 20  # To a point.


def parse(content: bytes, encoding: str) -> Content:
    if content.startswith(_OLE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in content
        raise BadRecord(packages.ENCRYPTED if is_encrypted else "is a .doc file. Save it as .docx")
    packages.opened(content)
    document = docx.Document(BytesIO(content))
    reader = _Reader(document.styles.element)
    found = list(reader.blocks(document.element.body, None))
    for link in document.part.rels.values():
        if not link.is_external and (kind := _PARTS.get(link.reltype.rpartition("/")[2])):
            found += reader.blocks(parse_xml(link.target_part.blob), kind)
    return Content(found)


def _find(element: Any, path: str) -> Any:
    return element.find("/".join(map(qn, path.split("/"))))


def _value(element: Any, path: str) -> str:
    return "" if (found := _find(element, path)) is None else found.get(_VALUE, "")


class _Reader:
    def __init__(self, styles: Any) -> None:
        self._styles = {each.get(qn("w:styleId")): each for each in styles.iter(qn("w:style"))}

    def blocks(self, element: Any, kind: str | None) -> Iterator[Block]:
        """A text box is written twice, and its second form is the fallback."""
        for child in element:
            if child.tag == _P:
                yield from self._paragraph(child, kind)
            if child.tag == qn("w:sdt"):
                gallery = _value(child, "w:sdtPr/w:docPartObj/w:docPartGallery")
                yield from self.blocks(child, kind or _GALLERIES.get(gallery))
            elif child.tag != _FALLBACK:
                yield from self.blocks(child, kind)

    def _paragraph(self, paragraph: Any, kind: str | None) -> Iterator[Block]:
        text = ""
        for form, runs in groupby(self._runs(paragraph), lambda run: run[0]):
            own = "".join(each for _, each in runs)
            if form == "hidden":
                yield Block(own, blocks.EDITS)
            else:
                text += blocks.raised(own) if form == "superscript" else own
        styles = self._lineage(paragraph, "w:pPr/w:pStyle")
        kind = kind or blocks.kind_of_style(_value(each, "w:name") for each in styles)
        yield from plain.broken_up(text, kind, _indent(styles))

    def _runs(self, element: Any, is_deleted: bool = False) -> Iterator[tuple[str, str]]:
        """The form and the text of each."""
        for child in element:
            if child.tag == _RUN:
                yield "hidden" if is_deleted else self._form(child), "".join(_characters(child))
            elif child.tag != _FALLBACK:
                yield from self._runs(child, is_deleted or child.tag in _DELETED)

    def _form(self, run: Any) -> str:
        styles = self._lineage(run, "w:rPr/w:rStyle")
        hidden = _first(styles, "w:rPr/w:vanish")
        if hidden is not None and hidden.get(_VALUE) not in ("0", "false", "off"):
            return "hidden"
        position = _first(styles, "w:rPr/w:vertAlign")
        return "" if position is None else position.get(_VALUE)

    def _lineage(self, element: Any, path: str) -> list[Any]:
        """The element, its style, and the styles that that is based on."""
        found, name = [element], _value(element, path)
        while (style := self._styles.get(name)) is not None and style not in found:
            found.append(style)
            name = _value(style, "w:basedOn")
        return found


def _first(styles: list[Any], path: str) -> Any:
    return next((found for each in styles if (found := _find(each, path)) is not None), None)


def _characters(run: Any) -> Iterator[str]:
    for child in run:
        if child.tag == qn("w:ruby"):
            yield from (each.text or "" for each in _find(child, "w:rubyBase").iter(*_TEXTS))
        else:
            yield (child.text or "") if child.tag in _TEXTS else _CHARACTERS.get(child.tag, "")


def _indent(styles: list[Any]) -> float | None:
    is_in_table = next(styles[0].iterancestors(qn("w:tc")), None) is not None
    if is_in_table or _first(styles, "w:pPr/w:numPr") is not None:
        return None
    indents = [found for each in styles if (found := _find(each, "w:pPr/w:ind")) is not None]

    def length(*names: str) -> float:
        given = next((v for each in indents for n in names if (v := each.get(qn(n)))), "0")
        return blocks.points(given) if given[-1].isalpha() else float(given) / _TWIPS

    return length("w:left", "w:start") - length("w:hanging")
