"""HTML pages. Only the file itself is read: nothing that it links to is fetched."""

import warnings
from collections import defaultdict
from copy import deepcopy
from typing import NamedTuple

import regex
from lxml import etree, html
from lxml.etree import _Element as Element

from raypan.documents import blocks, charsets, markup
from raypan.documents.blocks import Content, TextBlock
from raypan.documents.markup import Role
from raypan.utils.errors import BadRecord

_BOXES = ("html", "body", "main", "article", "section", "div", "td", "form", "center")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MARGINS = ("nav", "aside", "footer", "dialog")
_ITEMS = ("li", "dd", "td", "th")
_PARAGRAPHS = {*_BOXES, *_HEADINGS, *_MARGINS, *_ITEMS, "p", "pre", "blockquote", "hr", "header"}
_PARAGRAPHS |= {"ul", "ol", "dl", "dt", "table", "tr", "caption", "figure", "figcaption"}
_PARAGRAPHS |= {"address", "details", "summary"}
_UNSEEN = "title", "script", "style", "template", "noscript", "svg", "iframe", "object", "select"
_KINDS = {"blockquote": blocks.QUOTATIONS, "del": blocks.EDITS, "s": blocks.EDITS}
_KINDS |= {"math": blocks.CODE} | dict.fromkeys((*_MARGINS, "button"), blocks.SURROUNDINGS)
# An element's id, class or role, as word processors and publishers write it.
_NAMES = {
    blocks.NOTES: r"(?:doc-|sd)?(?:foot|end)notes?\d*|(?:ftn|edn|fn:?)\d+",
    blocks.REFERENCES: r"doc-bibliography|bibliography|references|ref-?list|csl-bib-body",
    blocks.CONTENTS: r"(?:doc-)?toc",
    blocks.SURROUNDINGS: r"navigation|navbar|nav|menu|sidebar|banner|contentinfo|footer",
}
_NAMED = {kind: regex.compile(f"(?i){names}") for kind, names in _NAMES.items()}
# Words in the names of what follows an article. Around it or before it, they mean other things.
_AFTERWARDS = regex.compile(
    r"(?i)(?<!(?:has|with|no|tag|category)[-_]\S*)(?<![a-z](?-i:(?=[a-z])))(?:(?P<comments>"
    r"[ck]omm?ent(?!ary|ed|ing|ator)|repl(?:y|ies)|respon(?:d|se)|disqus)|related|teaser|promo\b"
    r"|recommended|newsletter|shar(?:e|ing)\b)"
)
_COMMENTS = regex.compile(r"(?i)\W*\d[\d,]* (?:[ck]omm?ent|repl|respons|thoughts on|коммент).*")
_HIDDEN = regex.compile(r"(?i)display\s*:\s*none")
_INDENT = regex.compile(r"(?i)(?:(?:margin|padding)-left\s*:|text-indent\s*:(?=\s*-))([^;]+)")
_CODE = regex.compile(r"[{}=_<>\\|$#/]|\w[(.\[]\w|\w\(\)|(?:^|\s)--?\w")
_CHARSET = regex.compile(rb"""(?i)<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""")
_TEASER = 400  # Characters. A container with a link and less than this only leads elsewhere.
_PROSE = 80  # Characters. A shorter paragraph may be a label, or repeat the article by chance.


class _Placed(NamedTuple):
    block: TextBlock
    element: Element
    box: Element  # The nearest container.


def parse(content: bytes, encoding: str) -> Content:
    """Read a page's article. trafilatura is asked where it is only if the markup leaves doubt."""
    declared = _CHARSET.search(content[:4096])
    label = declared[1].decode().lower().replace("utf-16", "utf-8") if declared else None
    root, reader = tree(charsets.decoded(content, label, encoding)), Reader()
    main = next((each for each in root.iter("main") if each.text_content().strip()), root)
    reader.walk(main)
    is_site = main is root and any(each.kind == blocks.SURROUNDINGS for each in reader.blocks)
    if _leave_out_links(reader.kept) or is_site:
        _keep_article([each for each in reader.kept if not each.block.kind], main)
    main.clear(keep_tail=True)
    return Content([*reader.blocks, TextBlock(root.text_content(), blocks.SURROUNDINGS)])


def tree(page: str) -> Element:
    """Parse a page, without the elements that show no text."""
    if "\0" in page:
        raise BadRecord("is binary, and not a page")
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    page = regex.sub(r"(?i)</(?:body|html)\s*>", "", page)  # A browser shows what follows them.
    root = etree.fromstring(f"{page}<p>".encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():
        raise RecursionError
    etree.strip_elements(root, *_UNSEEN, "textarea", "rt", "rp", with_tail=False)
    etree.strip_tags(root, "font", "b", "i", "u", "em", "strong")
    return root


class Reader(markup.Walker):
    """Reads a page by what its elements and their names say."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: list[_Placed] = []
        self._has_prose, self._commented = False, set[Element]()

    def role(self, element: Element) -> Role:
        tag, style = element.tag, element.get("style", "")
        kind = None if tag in ("html", "body", "main") else self._kind(element)
        if kind in (blocks.SURROUNDINGS, blocks.COMMENTS):  # Nothing in these needs a look.
            return Role(kind, tag in _PARAGRAPHS, text=" ".join(element.text_content().split()))
        if tag not in _PARAGRAPHS:
            is_raised = tag == "sup" or element.get("href", "").startswith("#")
            return Role(kind, text="\n" if tag == "br" else None, is_raised=is_raised)
        indent = None if tag in _ITEMS else sum(map(markup.points, _INDENT.findall(style)))
        return Role(kind, True, indent, is_preformatted=tag == "pre")

    def end(self, role: Role, element: Element | None = None) -> None:
        count = len(self.blocks)
        super().end(role)
        if element is not None and not role.kind and self.blocks[count:]:
            box = element if element.tag in _BOXES else next(element.iterancestors(*_BOXES))
            self.kept += (_Placed(each, element, box) for each in self.blocks[count:])
            self._has_prose |= len(self.blocks[-1].text) > _PROSE

    def _kind(self, element: Element) -> str | None:
        tag = element.tag
        if element.get("hidden") is not None or _HIDDEN.search(element.get("style", "")):
            return blocks.EDITS
        if tag == "a" and element.text_content().startswith(("http://", "https://")):
            return blocks.CODE
        if tag == "code":
            return blocks.CODE if _is_code(element) else None
        if element.getparent() in self._commented:
            return blocks.COMMENTS
        if tag in _HEADINGS[1:] and self._has_prose and _COMMENTS.fullmatch(element.text_content()):
            self._commented.add(element.getparent())
            return blocks.COMMENTS
        if tag not in _PARAGRAPHS or tag in _HEADINGS:
            return _KINDS.get(tag)
        if element.get("title") in ("header", "footer"):
            return blocks.HEADS
        if tag != "header" and not element.attrib:
            return _KINDS.get(tag)
        names = " ".join(element.get(each, "") for each in ("id", "class", "role", "itemprop"))
        if self._has_prose and (after := _AFTERWARDS.search(names)) and _may_follow(element):
            return blocks.COMMENTS if after["comments"] else blocks.SURROUNDINGS
        is_in_article = next(element.iterancestors("main", "article", "section"), None) is not None
        if tag == "header" and not is_in_article and element.find(".//h1") is None:
            return blocks.SURROUNDINGS
        named = (kind for kind, known in _NAMED.items() if any(map(known.fullmatch, names.split())))
        styles = element.get("class", "").split() if tag == "p" else ()
        return next(named, None) or markup.kind_of_style(styles) or _KINDS.get(tag)


def _leave_out_links(kept: list[_Placed]) -> bool:
    """Mark the menus and teasers, which begin with links, and return whether there are any."""
    boxes = defaultdict(list)
    for each in kept:
        boxes[each.box].append(each)
    sizes = {box: sum(len(each.block.text) for each in own) for box, own in boxes.items()}
    most = max(sizes.values(), default=0)
    links = set(filter(_is_link, {each.element for each in kept if each.element.tag != "h1"}))
    for block, element, box in kept:
        if element in links or (boxes[box][0].element in links and sizes[box] < min(_TEASER, most)):
            block.kind = blocks.SURROUNDINGS
    return any(each.block.kind for each in kept)


def _keep_article(kept: list[_Placed], main: Element) -> None:
    """Mark the blocks that lie apart from the article that trafilatura finds."""
    places = [each.box.get("class") or each.box for each in kept]
    if len(set(places)) < 2:
        return
    with warnings.catch_warnings(action="ignore"):  # About proxies, which it never uses here.
        import trafilatura
    page = html.Element("html")
    etree.SubElement(page, "body").append(deepcopy(main))
    article = trafilatura.extract(page, fast=True, favor_precision=True, include_comments=False)
    letters = "".join(filter(str.isalpha, article or ""))
    starts = ("".join(filter(str.isalpha, each.block.text[:_PROSE])) for each in kept)
    found = [n for n, start in enumerate(starts) if len(start) > _PROSE / 3 and start in letters]
    alike = {places[number] for number in found}
    for number, each in enumerate(kept if found else ()):
        is_inside = places[number] in alike or found[0] <= number <= found[-1]
        if not is_inside and each.element.tag != "h1":
            each.block.kind = blocks.SURROUNDINGS


def _may_follow(element: Element) -> bool:
    """An article's own section has an id that was made from its heading, such as related-work."""
    heading = element[0].text_content() if len(element) and element[0].tag in _HEADINGS else ""
    slug = "-".join(regex.findall(r"\p{L}+", heading.lower()))
    return element.find(".//h1") is None and (slug != element.get("id") or slug == "comments")


def _is_code(element: Element) -> bool:
    """A plain word in a typewriter font is prose, and so is a paragraph that was indented."""
    text = element.text_content()
    is_block = element.getparent().tag == "pre"
    return bool(_CODE.search(text) or (is_block and not blocks.ends_sentence(text)))


def _is_link(element: Element) -> bool:
    """Return whether nearly all of its text is links to other pages, or small print."""
    links = element.xpath("(.//a[@href][not(starts-with(@href, '#'))] | .//small)")
    linked = sum(len(each.text_content().strip()) for each in links)
    return bool(linked) and linked > 0.8 * len(" ".join(element.text_content().split()))
