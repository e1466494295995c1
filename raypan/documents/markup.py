"""Turns a tree of elements into paragraphs. Each format only says what its elements are for."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

import regex
from lxml.etree import _Element as Element

from raypan.documents import blocks, plain
from raypan.documents.blocks import TextBlock
from raypan.text.repairs import without_unspaced_wraps

_LENGTH = regex.compile(r"\s*(-?\d*\.?\d+)\s*(pt|in|cm|mm|px|r?em|$)")
_POINTS = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835, "px": 0.75, "em": 12, "rem": 12, "": 0.05}
_STYLES = {
    blocks.QUOTATIONS: r"quot(?:e|ation)|block ?text|zitat|citaat|^cita(?:tion|zione)?$",
    blocks.REFERENCES: r"bibliogra|literaturverzeichnis",
    blocks.CONTENTS: r"^(?:mso)?(?:toc|contents) ?(?:\d|heading)",
    blocks.NOTES: r"^(?:mso)?(?:foot|end)note(?: ?text)?$",
    blocks.CODE: r"^source ?code$",
    blocks.PLACEHOLDERS: r"^placeholder ?text$",
}
_STYLE_NAMES = {kind: regex.compile(f"(?i){names}") for kind, names in _STYLES.items()}


class Role(NamedTuple):
    """What an element does to the text in it."""

    kind: str | None = None  # Why it is left out.
    is_paragraph: bool = False
    indent: float | None = 0  # Adds to that of the elements around it. None makes it mean nothing.
    text: str | None = None  # Stands for all that is in the element.
    is_raised: bool = False
    is_preformatted: bool = False
    is_aside: bool = False  # It stands in a paragraph and is no part of it, as a text box does.


INLINE = Role()


class Walker:
    """Gathers `blocks` from a tree, whose elements a subclass gives their roles."""

    def __init__(self) -> None:
        self.blocks: list[TextBlock] = []
        self.goes_on = False  # The last paragraph is continued by the next.
        self.runs: list[tuple[bool, str]] = []  # Whether it is raised, and its text.

    def role(self, element: Element) -> Role:
        """Return the element's own role. Unless overridden, it only holds text."""
        return INLINE

    def walk(self, element: Element, outer: Role = INLINE) -> None:
        """Read an element, but not the text after it."""
        own = self.role(element) if isinstance(element.tag, str) else Role(text="")
        role = outer if own == INLINE else _within(own, outer)
        is_aside = own.is_aside or (role.kind != outer.kind and not own.is_paragraph)
        if own.is_paragraph and not self.goes_on:
            self.end(outer, element.getparent())
        around = self.runs
        if is_aside:
            self.runs = []
        if own.text is None:
            self.add(element.text, role)
            for child in element:
                self.walk(child, role)
                self.add(child.tail, role)
        else:
            self.runs.append((role.is_raised, own.text))
        if own.is_paragraph:
            self.goes_on = self.is_continued(element)
        if is_aside or (own.is_paragraph and not self.goes_on):
            self.end(role, element)
        if is_aside:
            self.runs = around

    def is_continued(self, paragraph: Element) -> bool:
        """Return whether the next paragraph is really the rest of this one."""
        return False

    def end(self, role: Role, element: Element | None = None) -> None:
        """End the paragraph that the runs so far make."""
        if self.runs and (text := self.take()).strip():
            self.blocks += plain.broken_up(text, role.kind, role.indent)

    def take(self) -> str:
        """Remove the runs so far, and return their text."""
        text = ""
        for is_raised, runs in groupby(self.runs, lambda run: run[0]):
            own = "".join(each for _, each in runs)
            text += blocks.raised(own) if is_raised else own
        self.runs.clear()
        return text

    def add(self, text: str | None, role: Role) -> None:
        """Add the text that stands between tags, in which a line may end as any space does."""
        if text and "\n" in text and not role.is_preformatted:
            text = without_unspaced_wraps(text).replace("\n", " ")
        if text:
            self.runs.append((role.is_raised, text))


def _within(own: Role, outer: Role) -> Role:
    return Role(
        outer.kind or own.kind,
        indent=None if own.indent is None or outer.indent is None else own.indent + outer.indent,
        is_raised=own.is_raised or outer.is_raised,
        is_preformatted=own.is_preformatted or outer.is_preformatted,
    )


def inherited(own: Callable[[str], dict[str, str]], parent: str, name: str) -> dict[str, str]:
    """Return a style's properties with its ancestors', and as "kind" why its text is left out."""
    lineage: list[dict[str, str]] = []
    while (style := own(name)) and style not in lineage:
        lineage.append(style)
        name = style.get(parent, "")
    kind = kind_of_style(each.get("name", "").replace("_20_", " ") for each in lineage)
    return dict(ChainMap({"kind": kind or ""}, *lineage))


def local(name: str) -> str:
    """Return the name of an element or an attribute without its namespace."""
    return name.rpartition("}")[2]


def kind_of_style(names: Iterable[str]) -> str | None:
    """Return why text is left out, by the names of its style and of that style's ancestors."""
    found = (kind for name in names for kind, style in _STYLE_NAMES.items() if style.search(name))
    return next(found, None)


def points(length: str) -> float:
    """Convert a length to points. One without a unit is in Word's twentieths of a point."""
    match = _LENGTH.match(length)
    return float(match[1]) * _POINTS[match[2]] if match else 0
