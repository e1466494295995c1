"""Texts in TEI's XML, as their authors wrote them and without what their editors added."""

from html.entities import name2codepoint

import regex
from lxml.etree import _Element as Element

from raypan.documents import blocks, markup, packages
from raypan.documents.blocks import Content
from raypan.documents.markup import Role
from raypan.utils.errors import BadRecord

_PARAGRAPHS = regex.compile(r"text|div\d?|p|ab|head|lg|item|cell|sp|label|opener|closer|trailer")
_KINDS = {"note": blocks.NOTES, "fw": blocks.HEADS, "del": blocks.EDITS}
_KINDS |= {"listBibl": blocks.REFERENCES, "formula": blocks.CODE, "epigraph": blocks.QUOTATIONS}
_KINDS |= dict.fromkeys(("titlePage", "figDesc", "desc"), blocks.EDITORS)
_EDITED = ("corr", "reg", "expan")  # Each stands in a choice beside what the source has.
_EDITORIAL = regex.compile(r"(?i)title.?page|contents|toc|editor.*|notes|imprint|colophon|advert.*")
_ENTITIES = {f"&{name};".encode(): b"&#%d;" % code for name, code in name2codepoint.items()}
_JOIN = "\uffff"  # No XML has it.
_JOINED = regex.compile(rf"[-¬]?\s*{_JOIN}\s*")


def parse(content: bytes, encoding: str) -> Content:
    """Read a file of TEI P5 or P4. The entities of P4's DTD are those of HTML."""
    root = packages.xml(regex.sub(rb"&\w+;", lambda m: _ENTITIES.get(m[0], m[0]), content))
    if not (texts := list(root.iter("{*}TEI", "TEI.2"))):
        raise BadRecord("is XML, but not TEI")
    if texts[1:]:
        raise BadRecord(f"is a corpus of {len(texts):,} texts. Give each a file of its own")
    reader = _Reader()
    for text in texts[0].iterchildren("{*}text"):
        reader.walk(text)
    return Content(reader.blocks)


class _Reader(markup.Walker):
    def role(self, element: Element) -> Role:
        name, parent = markup.local(element.tag), markup.local(element.getparent().tag)
        if name in ("lb", "pb", "cb"):
            before = self.runs[-1][1].rstrip() if self.runs else ""
            is_inside = element.get("break") == "no" or regex.match(r"(?r)\w[-¬]\Z", before)
            return Role(text=_JOIN if is_inside else " " if name == "lb" else "")
        if name == "l":
            self.runs.append((False, " "))
        is_variant = name == "rdg" and element.getprevious() is not None
        is_editorial = name.startswith("div") and _EDITORIAL.fullmatch(element.get("type", ""))
        if is_variant or is_editorial or (parent == "choice" and name in _EDITED):
            return Role(blocks.EDITORS)
        if name in ("quote", "cit") and (parent == "body" or parent.startswith("div")):
            return Role(blocks.QUOTATIONS, True)
        is_raised = name in ("ref", "ptr") or "sup" in element.get("rend", "")
        return Role(_KINDS.get(name), bool(_PARAGRAPHS.fullmatch(name)), None, is_raised=is_raised)

    def take(self) -> str:
        return _JOINED.sub("", super().take())
