"""HTML pages. Only the file itself is read: nothing that it links to is fetched."""

import codecs
from contextlib import suppress
from dataclasses import dataclass, replace

import regex
from lxml import etree

from raypan.documents import blocks, plain
from raypan.documents.blocks import Block, Content
from raypan.storage import lines
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.utils.errors import BadRecord

_BLOCKS = regex.compile(
    "p|div|h[1-6]|li|[uod]l|d[td]|t[dhr]|table|caption|blockquote|pre|hr|body|main|article|section"
    "|aside|nav|header|footer|address|figure|figcaption|details|summary|form|center|dialog"
)
_UNSEEN = regex.compile("title|script|style|template|noscript|svg|iframe|object|select|textarea|rt")
_TAGS = {
    "blockquote": blocks.QUOTATIONS,
    "del": blocks.EDITS,
    **dict.fromkeys(("nav", "aside", "footer", "button", "dialog"), blocks.SURROUNDINGS),
}
# An element's id, class or role, as word processors, publishers and mail programs write it.
_NAMES = {
    blocks.NOTES: r"(?:doc-|sd)?(?:foot|end)notes?\d*|(?:ftn|edn|fn:?)\d+",
    blocks.REFERENCES: r"doc-bibliography|bibliography|references|ref-?list|csl-bib-body",
    blocks.CONTENTS: r"(?:doc-)?toc",
    blocks.SURROUNDINGS: r"navigation|navbar|nav|menu|sidebar|banner|contentinfo|footer|comments",
    blocks.REPLIES: r"gmail_quote|gmail_attr|moz-cite-prefix|yahoo_quoted",
    blocks.SIGNATURES: r"gmail_signature|moz-signature",
}
_NAMED = {kind: regex.compile(f"(?i){names}") for kind, names in _NAMES.items()}
_WHOLES = ("html", "body", "main", "article")
_HIDDEN = regex.compile(r"(?i)display\s*:\s*none")
_INDENT = regex.compile(r"(?i)(?:(?:margin|padding)-left\s*:|text-indent\s*:(?=\s*-))([^;]+)")
_CHARSET = regex.compile(rb"""(?i)<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""")
_SPACES = regex.compile(r"[ \t\r\n\f]+")


@dataclass(frozen=True)
class _Context:
    kind: str | None = None
    indent: float | None = 0
    is_preformatted: bool = False
    is_in_article: bool = False


def parse(content: bytes, encoding: str) -> Content:
    declared = _CHARSET.search(content[:4096])
    text = decoded(content, declared[1].decode() if declared else None, encoding)
    if "\0" in text:
        raise BadRecord("is binary, and not a page")
    return Content(blocks_of(text))


def decoded(content: bytes, declared: str | None, encoding: str) -> str:
    """As in a browser, Latin-1 and ASCII stand for cp1252."""
    if len(content) > MAX_RECORD_BYTES:
        raise BadRecord(f"has more markup than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    with suppress(LookupError, BadRecord):
        name = codecs.lookup(declared or "").name
        return lines.decode_file(content, "cp1252" if name in ("iso8859-1", "ascii") else name)
    return lines.decode_file(content, encoding)


def blocks_of(page: str) -> list[Block]:
    options = {"no_network": True, "huge_tree": True, "remove_comments": True, "remove_pis": True}
    parser = etree.HTMLParser(encoding="utf-8", **options)
    page = regex.sub(r"(?i)</(?:body|html)\s*>", "", page)  # A browser shows what follows them.
    root = etree.fromstring(page.encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():
        raise BadRecord("is damaged: its tags are nested too deeply")
    return [] if root is None else _Reader(root).found


class _Reader:
    def __init__(self, root: etree._Element) -> None:
        self.found: list[Block] = []
        self._parts: list[str] = []
        self._main = next((e for e in root.iter("main") if "".join(e.itertext()).strip()), None)
        self._contexts = [_Context(None if self._main is None else blocks.SURROUNDINGS)]
        walk = etree.iterwalk(root, ("start", "end"))
        for event, element in walk:
            if event == "end":
                self._close(element)
            elif not self._open(element):
                walk.skip_subtree()
        self._end_paragraph()

    def _open(self, element: etree._Element) -> bool:
        """Returns whether its children are still to be read."""
        tag, outer = element.tag, self._contexts[-1]
        context = _context(element, replace(outer, kind=None) if element is self._main else outer)
        if is_block := _BLOCKS.fullmatch(tag):
            self._end_paragraph()
        self._contexts.append(context)
        if _UNSEEN.fullmatch(tag):
            return False
        is_link = tag == "a" and element.get("href", "").startswith("#")
        if not is_block and (is_link or tag == "sup" or context.kind != outer.kind):
            text = "".join(element.itertext())
            if (is_link or tag == "sup") and blocks.NOTE_MARK.fullmatch(text.strip()):
                self._add(blocks.raised(text))
                return False
            if context.kind and context.kind != outer.kind:
                self.found.append(Block(text, context.kind))
                return False
        self._parts += ["\n"] * (tag == "br")
        self._add(element.text)
        return True

    def _close(self, element: etree._Element) -> None:
        if _BLOCKS.fullmatch(element.tag):
            self._end_paragraph()
        self._contexts.pop()
        self._add(element.tail)

    def _add(self, text: str | None) -> None:
        if text:
            is_kept = self._contexts[-1].is_preformatted
            self._parts.append(text if is_kept else _SPACES.sub(" ", text))

    def _end_paragraph(self) -> None:
        context, text = self._contexts[-1], "".join(self._parts)
        self._parts.clear()
        if text.strip():
            self.found += plain.broken_up(text, context.kind, context.indent)


def _context(element: etree._Element, outer: _Context) -> _Context:
    tag, indent = element.tag, outer.indent
    if tag in ("li", "dd", "td", "th"):
        indent = None
    elif indent is not None and _BLOCKS.fullmatch(tag):
        indent += sum(map(blocks.points, _INDENT.findall(element.get("style", ""))))
    return _Context(
        outer.kind or _kind(element, outer),
        indent,
        outer.is_preformatted or tag == "pre",
        outer.is_in_article or tag in ("main", "article", "section"),
    )


def _kind(element: etree._Element, outer: _Context) -> str | None:
    tag = element.tag
    if tag in _WHOLES:
        return None
    if element.get("hidden") is not None or _HIDDEN.search(element.get("style", "")):
        return blocks.EDITS
    if element.get("title") in ("header", "footer"):
        return blocks.HEADS
    if tag == "header" and not outer.is_in_article and element.find(".//h1") is None:
        return blocks.SURROUNDINGS
    if _BLOCKS.fullmatch(tag) and not regex.fullmatch(r"h\d", tag):
        names = " ".join(element.get(each, "") for each in ("id", "class", "role")).split()
        named = (kind for kind, known in _NAMED.items() if any(map(known.fullmatch, names)))
        styles = element.get("class", "").split() if tag == "p" else ()
        return next(named, None) or blocks.kind_of_style(styles) or _TAGS.get(tag)
    return _TAGS.get(tag)
