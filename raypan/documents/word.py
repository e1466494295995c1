"""Word's .docx files, with the author's tracked changes accepted and a reviewer's rejected."""

import posixpath
from collections import Counter
from urllib.parse import unquote

from lxml.etree import _Element as Element

from raypan import documents
from raypan.documents import blocks, markup, packages
from raypan.documents.blocks import Content
from raypan.documents.markup import Role
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode, Notice, listed

_OLE = b"\xd0\xcf\x11\xe0"  # How a .doc file begins, and an encrypted .docx file.
_STRICT = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
_USUAL = b"http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_W = f"{{{_USUAL.decode()}}}"
_PARTS = {"header": blocks.HEADS, "footer": blocks.HEADS, "comments": blocks.EDITS}
_PARTS |= {"footnotes": blocks.NOTES, "endnotes": blocks.NOTES}
_GALLERIES = {"Table of Contents": blocks.CONTENTS, "Bibliographies": blocks.REFERENCES}
_SIGNS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_ROLES = {name: Role(text=sign) for name, sign in _SIGNS.items()}
_ROLES |= dict.fromkeys(("pPr", "rPr", "sdtPr", "sectPr", "rt", "Fallback"), Role(text=""))
_ROLES |= {"tc": Role(is_paragraph=True, indent=None), "txbxContent": Role(is_aside=True)}
_ROLES |= {"oMath": Role(blocks.CODE)}
# How each format of an imported part begins. One that begins otherwise is plain text.
_CHUNKS = {b"PK": ".docx", b"{\\rtf": ".rtf", b"<": ".html", b"MIME-": ".eml", b"From:": ".eml"}
_LEAST_SHARE = 0.2  # Of the text. A creator with less only made the template.


def parse(content: bytes, encoding: str) -> Content:
    """Read a file in the usual or the strict form of Office Open XML."""
    if content.startswith(_OLE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in content
        raise BadRecord(packages.ENCRYPTED if is_encrypted else "is a .doc file. Save it as .docx")
    parts = packages.opened(content)
    tops = dict(_links(parts, "").values())
    body, links = _xml(parts[tops["officeDocument"]]), _links(parts, tops["officeDocument"])
    styles = [_xml(parts[name]) for kind, name in links.values() if kind == "styles"]
    reader = _Reader(styles, {id_: parts[name] for id_, (_, name) in links.items()}, encoding)
    properties = _xml(parts.get(tops.get("core-properties", ""), b"<none/>"))
    reader.find_reviewers(body, properties.findtext("{*}creator", "").strip())
    reader.walk(body)
    for kind, name in links.values():
        if kind in _PARTS:
            reader.walk(_xml(parts[name]), Role(_PARTS[kind]))
    return Content(reader.blocks, reader.caveats)


def _xml(content: bytes) -> Element:
    return packages.xml(content.replace(_STRICT, _USUAL))


def _links(parts: dict[str, bytes], source: str) -> dict[str, tuple[str, str]]:
    """Return the type and target of each of a part's relationships that leads to a part."""
    folder, name = posixpath.split(source)
    found = {}
    for link in packages.xml(parts.get(posixpath.join(folder, f"_rels/{name}.rels"), b"<none/>")):
        target = posixpath.join(folder, unquote(link.get("Target", "")).replace("\\", "/"))
        if (target := posixpath.normpath(target).lstrip("/").lower()) in parts:
            found[link.get("Id")] = link.get("Type").rpartition("/")[2], target
    return found


class _Reader(markup.Walker):
    def __init__(self, styles: list[Element], linked: dict[str, bytes], encoding: str) -> None:
        super().__init__()
        self.caveats: list[Notice] = []
        self._styles = {s.get(f"{_W}styleId"): s for part in styles for s in part}
        self._linked, self._encoding, self._reviewers = linked, encoding, set[str]()
        self._paragraph: list[Element] = []  # The styles of the one that is being read.

    def find_reviewers(self, body: Element, creator: str) -> None:
        """The author is the file's creator, or else whoever inserted most of its text."""
        inserted = Counter[str]()
        for each in body.iter(f"{_W}ins"):
            inserted[each.get(f"{_W}author", "").strip()] += _length(each)
        if len(people := {creator, *+inserted} - {""}) < 2:
            return
        total, (author, most) = _length(body), inserted.most_common(1)[0]
        if creator and total - inserted.total() + inserted[creator] >= _LEAST_SHARE * total:
            author = creator
        elif 2 * most <= total:
            self.caveats.append(DocumentCode.SEVERAL_HANDS(people=listed(sorted(people))))
            return
        self._reviewers = set(+inserted) - {author}
        notice = DocumentCode.REVIEWED if self._reviewers else DocumentCode.TEMPLATE
        self.caveats.append(notice(author=author, others=listed(sorted(people - {author}))))

    def role(self, element: Element) -> Role:
        name = element.tag.rpartition("}")[2]
        if name in ("t", "delText"):
            return Role(text=element.text or "")
        if name == "r":
            styles = self._lineage(element, "rPr/rStyle") + self._paragraph
            kind = blocks.EDITS if _is_on(_first(styles, "rPr/vanish")) else _kind(styles[1:2])
            kind = kind if kind in (blocks.EDITS, blocks.PLACEHOLDERS) else None
            return Role(kind, is_raised=_value(styles, "rPr/vertAlign") == "superscript")
        if name == "p":
            self._paragraph = (styles := self._lineage(element, "pPr/pStyle"))[1:]
            return Role(_kind(styles[1:]), True, _indent(styles))
        if name in ("ins", "moveTo", "del", "moveFrom") and self._is_undone(element):
            return Role(blocks.EDITORS if name == "ins" else blocks.EDITS)
        if name == "sdt" and _is_on(_first([element], "sdtPr/showingPlcHdr")):
            return Role(blocks.PLACEHOLDERS)
        if name == "sdt":
            return Role(_GALLERIES.get(_value([element], "sdtPr/docPartObj/docPartGallery")))
        if name == "altChunk":
            self._import(next(iter(element.attrib.values()), ""))
        return _ROLES.get(name, Role() if len(element) else Role(text=""))

    def is_continued(self, paragraph: Element) -> bool:
        """A drop cap is a paragraph of its own, and a paragraph's mark may be deleted."""
        frame, marks = _first([paragraph], "pPr/framePr"), _first([paragraph], "pPr/rPr")
        if frame is not None and frame.get(f"{_W}dropCap", "none") != "none":
            return True
        changes = () if marks is None else marks.iterchildren(f"{_W}ins", f"{_W}del")
        return any(map(self._is_undone, changes))

    def _is_undone(self, change: Element) -> bool:
        is_rejected = change.get(f"{_W}author", "").strip() in self._reviewers
        return is_rejected == change.tag.endswith(("ins", "moveTo"))

    def _import(self, link: str) -> None:
        chunk = self._linked.pop(link, b"")
        start = chunk[:64].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        suffix = next((own for sign, own in _CHUNKS.items() if start.startswith(sign)), ".txt")
        try:
            found = documents.parse(chunk, suffix, self._encoding)
        except BadRecord as error:
            found = Content([], [DocumentCode.IMPORT_NOT_READ(reason=str(error))])
        self.blocks += found.blocks
        self.caveats += found.caveats
        documents.check_size(self.blocks)

    def _lineage(self, element: Element, path: str) -> list[Element]:
        """Return the element, its style, and the styles that that is based on."""
        found, name = [element], _value([element], path)
        while (style := self._styles.get(name)) is not None and style not in found:
            found.append(style)
            name = _value([style], "basedOn")
        return found


def _first(elements: list[Element], path: str) -> Element | None:
    path = _W + path.replace("/", f"/{_W}")
    return next((found for each in elements if (found := each.find(path)) is not None), None)


def _value(elements: list[Element], path: str, name: str = "val") -> str:
    return "" if (found := _first(elements, path)) is None else found.get(_W + name, "")


def _is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get(f"{_W}val") not in ("0", "false", "off")


def _kind(styles: list[Element]) -> str | None:
    return markup.kind_of_style(_value([each], "name") for each in styles)


def _length(element: Element) -> int:
    return sum(len(each.text or "") for each in element.iter(f"{_W}t"))


def _indent(styles: list[Element]) -> float | None:
    def length(*names: str) -> float:
        given = (_value([each], "pPr/ind", name) for each in styles for name in names)
        return markup.points(next(filter(None, given), ""))

    is_listed = _first(styles, "pPr/numPr") is not None
    return None if is_listed else length("left", "start") - length("hanging")
