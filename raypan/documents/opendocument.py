"""OpenDocument's .odt files, as LibreOffice writes them."""

from functools import cache, partial

from lxml.etree import _Element as Element

from raypan.documents import blocks, markup, packages
from raypan.documents.blocks import Content
from raypan.documents.markup import Role, local, points
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode

_INDEXES = "table-of-content", "illustration-index", "alphabetical-index"
_UNSEEN = "note-citation", "ruby-text", "number", "creator", "date", "desc", "binary-data"
_NOT_RAISED = "0", "-", "sub"
_ROLES = {
    **dict.fromkeys(_INDEXES, Role(blocks.CONTENTS)),
    **dict.fromkeys(_UNSEEN, Role(text="")),
    **dict.fromkeys(("tracked-changes", "annotation"), Role(blocks.EDITS)),
    **dict.fromkeys(("list", "table"), Role(indent=None)),
    **dict.fromkeys(("s", "tab"), Role(text=" ")),
    "line-break": Role(text="\n"),
    "note-body": Role(blocks.NOTES),
    "bibliography": Role(blocks.REFERENCES),
    "placeholder": Role(blocks.PLACEHOLDERS),
    "master-styles": Role(blocks.HEADS),
    "frame": Role(is_aside=True),
}


def parse(content: bytes, encoding: str) -> Content:
    """Read a file as if its tracked changes were accepted."""
    parts = packages.opened(content)
    if b"encryption-data" in parts["meta-inf/manifest.xml"]:
        raise BadRecord(packages.ENCRYPTED)
    shared, own = packages.xml(parts.get("styles.xml", b"<a/>")), packages.xml(parts["content.xml"])
    if (body := own.find("{*}body/{*}text")) is None:
        raise BadRecord("is an OpenDocument file, but not a text")
    reader = _Reader([*shared.iter("{*}style"), *own.iter("{*}style")])
    for part in body, *shared.iter("{*}master-styles"):
        reader.walk(part)
    is_tracked = body.find(".//{*}insertion") is not None
    return Content(reader.blocks, [DocumentCode.TRACKED()] if is_tracked else [])


class _Reader(markup.Walker):
    def __init__(self, styles: list[Element]) -> None:
        super().__init__()
        found = {_attributes(each).get("name"): each for each in styles}

        def own(name: str) -> dict[str, str]:
            return _attributes(*found[name], found[name]) if name in found else {}

        self._style = cache(partial(markup.inherited, own, "parent-style-name"))

    def role(self, element: Element) -> Role:
        if (name := local(element.tag)) not in ("p", "h", "span"):
            return _ROLES.get(name, markup.INLINE)
        style = self._style(_attributes(element).get("style-name", ""))
        kind = blocks.EDITS if style.get("display") == "none" else None
        if name == "span":
            return Role(kind, is_raised=not style.get("text-position", "0").startswith(_NOT_RAISED))
        hanging = min(points(style.get("text-indent", "")), 0)
        return Role(
            kind or style["kind"] or None, True, points(style.get("margin-left", "")) + hanging
        )


def _attributes(*elements: Element) -> dict[str, str]:
    return {local(key): value for each in elements for key, value in each.items()}
