"""Word's .docx files, with the author's tracked changes accepted and a reviewer's rejected."""

import posixpath
from collections import Counter
from functools import cache, partial
from urllib.parse import unquote

from lxml.etree import _Element as Element

from raypan import documents
from raypan.documents import blocks, markup, packages
from raypan.documents.blocks import Content
from raypan.documents.markup import Role, local, points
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
_OFF = "0", "false", "off"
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
        found = {each.get(f"{_W}styleId"): each for part in styles for each in part}

        def own(name: str) -> dict[str, str]:
            return _properties(*found[name], found[name]) if name in found else {}

        self._style = cache(partial(markup.inherited, own, "basedOn"))
        self._linked, self._encoding, self._reviewers = linked, encoding, set[str]()
        self._paragraph: dict[str, str] = {}  # The properties of the one that is being read.

    def find_reviewers(self, body: Element, creator: str) -> None:
        """Find who else inserted text than the author: the creator, or whoever inserted most."""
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
        if (name := local(element.tag)) in ("t", "delText"):
            return Role(text=element.text or "")
        if name == "r":
            own = _properties(*element.iterchildren(f"{_W}rPr"))
            own = self._style(own.get("rStyle", "")) | own
            is_hidden = own.get("vanish", self._paragraph.get("vanish", "0")) not in _OFF
            kind = blocks.PLACEHOLDERS if own["kind"] == blocks.PLACEHOLDERS else None
            is_raised = own.get("vertAlign") == "superscript"
            return Role(blocks.EDITS if is_hidden else kind, is_raised=is_raised)
        if name == "p":
            own = _properties(*element.iterchildren(f"{_W}pPr"))
            self._paragraph = own = self._style(own.get("pStyle", "")) | own
            indent = points(own.get("left", own.get("start", ""))) - points(own.get("hanging", ""))
            return Role(own["kind"] or None, True, None if "numPr" in own else indent)
        if name in ("ins", "moveTo", "del", "moveFrom") and self._is_undone(element):
            return Role(blocks.EDITORS if name == "ins" else blocks.EDITS)
        if name == "sdt":
            own = _properties(*element.xpath("*[1] | *[1]/*"))
            if own.get("showingPlcHdr", "0") not in _OFF:
                return Role(blocks.PLACEHOLDERS)
            return Role(_GALLERIES.get(own.get("docPartGallery", "")))
        if name == "altChunk":
            self._import(next(iter(element.attrib.values()), ""))
        return _ROLES.get(name, markup.INLINE)

    def add(self, text: str | None, role: Role) -> None:
        """Ignore what stands between tags, because Word has an element for text."""

    def is_continued(self, paragraph: Element) -> bool:
        """Return whether it is a drop cap, or its mark was deleted."""
        marks = paragraph.iterfind(f"{_W}pPr/{_W}rPr/*")
        is_deleted = any(local(m.tag) in ("ins", "del") and self._is_undone(m) for m in marks)
        return is_deleted or self._paragraph.get("dropCap", "none") != "none"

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


def _properties(*holders: Element) -> dict[str, str]:
    """Return each child's value by its name, and its other attributes by theirs."""
    found: dict[str, str] = {}
    for each in (child for holder in holders for child in holder.iterchildren("*")):
        own = {local(name): value for name, value in each.items()}
        found |= own | {local(each.tag): own.get("val", "on")}
    return found


def _length(element: Element) -> int:
    return sum(len(each.text or "") for each in element.iter(f"{_W}t"))
