"""OpenDocument's .odt files, as LibreOffice writes them."""

from lxml.etree import _Element as Element

from raypan.documents import blocks, markup, packages
from raypan.documents.blocks import Content
from raypan.documents.markup import Role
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
        found = (_attributes(*each, each) for each in styles)
        self._styles = {(each.get("family"), each.get("name")): each for each in found}

    def role(self, element: Element) -> Role:
        name = element.tag.rpartition("}")[2]
        if name not in ("p", "h", "span"):
            return _ROLES.get(name, Role())
        family, lineage = "text" if name == "span" else "paragraph", list[dict[str, str]]()
        parent = _attributes(element).get("style-name")
        while (found := self._styles.get((family, parent))) and found not in lineage:
            lineage.append(found)
            parent = found.get("parent-style-name")
        style = {key: value for each in reversed(lineage) for key, value in each.items()}
        kind = blocks.EDITS if style.get("display") == "none" else None
        if name == "span":
            return Role(kind, is_raised=not style.get("text-position", "0").startswith(_NOT_RAISED))
        kind = kind or markup.kind_of_style(each["name"].replace("_20_", " ") for each in lineage)
        hanging = min(markup.points(style.get("text-indent", "")), 0)
        return Role(kind, True, markup.points(style.get("margin-left", "")) + hanging)


def _attributes(*elements: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for each in elements for key, value in each.items()}
