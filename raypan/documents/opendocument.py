"""OpenDocument's .odt files, as LibreOffice writes them."""

from collections.abc import Iterator
from io import BytesIO

import odfdo
import regex
from odfdo import Element

from raypan.documents import blocks, packages, plain
from raypan.documents.blocks import Block, Content
from raypan.utils.errors import BadRecord

_PARAGRAPHS = ("text:p", "text:h")
_KINDS = {
    "text:note-body": blocks.NOTES,
    "text:bibliography": blocks.REFERENCES,
    "text:table-of-content": blocks.CONTENTS,
    "text:illustration-index": blocks.CONTENTS,
    "text:alphabetical-index": blocks.CONTENTS,
    "text:tracked-changes": blocks.EDITS,
    "office:annotation": blocks.EDITS,
}
_CHARACTERS = {"text:s": " ", "text:tab": " ", "text:line-break": "\n"}
_NOT_INLINE = ("text:note", "text:ruby-text", "text:number", "office:annotation")
_NOT_QUOTATIONS = ("text:list", "table:table")
_SPACES = regex.compile(r"[ \t\r\n]+")
_RAISED = regex.compile(r"super|[1-9]")


def parse(content: bytes, encoding: str) -> Content:
    package = packages.opened(content)
    manifests = (package.read(each) for each in package.namelist() if each.endswith("manifest.xml"))
    if any(b"encryption-data" in each for each in manifests):
        raise BadRecord(packages.ENCRYPTED)
    document = odfdo.Document(BytesIO(content))
    if not document.get_type().startswith("text"):
        raise BadRecord(f"is a {document.get_type()} file, and not a text")
    parts: list[odfdo.XmlPart] = [document.content]
    if "styles.xml" in package.namelist():
        parts.insert(0, document.styles)
    reader = _Reader([style for part in parts for style in part.get_elements("//style:style")])
    found = list(reader.blocks(document.body, None, True))
    for page in (page for part in parts for page in part.get_elements("//style:master-page")):
        found += reader.blocks(page, blocks.HEADS, False)
    return Content(found)


class _Reader:
    def __init__(self, styles: list[Element]) -> None:
        self._styles: dict[tuple[str, str], dict[str, str]] = {}
        for each in styles:
            own = {name: v for child in each.children for name, v in child.attributes.items()}
            own |= each.attributes
            self._styles[own.get("style:family", ""), own.get("style:name", "")] = own

    def blocks(self, element: Element, kind: str | None, may_quote: bool) -> Iterator[Block]:
        for child in element.children:
            if child.tag in _PARAGRAPHS:
                styles = self._lineage("paragraph", child)
                names = (each["style:name"].replace("_20_", " ") for each in styles)
                own = kind or (blocks.EDITS if _is_hidden(styles) else blocks.kind_of_style(names))
                hidden: list[str] = []
                text = self._text(child, hidden)
                yield from plain.broken_up(text, own, _indent(styles) if may_quote else None)
                yield Block("".join(hidden), blocks.EDITS)
            inner = kind or _KINDS.get(child.tag)
            yield from self.blocks(child, inner, may_quote and child.tag not in _NOT_QUOTATIONS)

    def _text(self, element: Element, hidden: list[str]) -> str:
        """Without the notes and frames in it, which have paragraphs of their own."""
        parts = [_SPACES.sub(" ", element.text or "")]
        for child in element.children:
            if child.tag in _CHARACTERS:
                parts.append(_CHARACTERS[child.tag])
            elif child.tag.startswith("text:") and child.tag not in _NOT_INLINE:
                text, styles = self._text(child, hidden), self._lineage("text", child)
                is_raised = _RAISED.match(_first(styles, "style:text-position"))
                text = blocks.raised(text) if is_raised else text
                (hidden if _is_hidden(styles) else parts).append(text)
            parts.append(_SPACES.sub(" ", child.tail or ""))
        return "".join(parts)

    def _lineage(self, family: str, element: Element) -> list[dict[str, str]]:
        """The properties of its style, and of that style's ancestors."""
        found: list[dict[str, str]] = []
        name = element.attributes.get("text:style-name", "")
        while name and (style := self._styles.get((family, name))) and style not in found:
            found.append(style)
            name = style.get("style:parent-style-name", "")
        return found


def _first(styles: list[dict[str, str]], name: str) -> str:
    return next((each[name] for each in styles if name in each), "")


def _is_hidden(styles: list[dict[str, str]]) -> bool:
    return _first(styles, "text:display") == "none"


def _indent(styles: list[dict[str, str]]) -> float:
    hanging = min(blocks.points(_first(styles, "fo:text-indent")), 0)
    return blocks.points(_first(styles, "fo:margin-left")) + hanging
