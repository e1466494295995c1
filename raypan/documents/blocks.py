"""The paragraphs that a format gives, and the document that they become."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import regex

from raypan.text.characters import as_typed
from raypan.utils.notices import DocumentCode, Notice

# The kinds of text that are left out, as the user reads them.
HEADS = "running heads and page numbers"
LINE_NUMBERS = "line numbers"
NOTES = "footnotes"
REFERENCES = "reference lists"
QUOTATIONS = "block quotations"
CONTENTS = "tables of contents"
EDITS = "comments and deleted or hidden text"
EDITORS = "an editor's or reviewer's words"
PLACEHOLDERS = "placeholders"
CODE = "code, formulas and metadata"
SURROUNDINGS = "menus and margins"
COMMENTS = "readers' comments"
REPLIES = "quoted mail"
SIGNATURES = "signatures"

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
LIST_MARK = regex.compile(r"(?:[-*\u2013•◦▪●‣\p{Co}]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)])\s")

_NOTE_MARK = regex.compile(r"\[?(?:\d{1,3}(?:[,\u2013-] ?\d{1,3})*|[ivxl]{1,6}|[*†‡]{1,3})\]?")
_RAISED = str.maketrans("0123456789", SUPERSCRIPTS)
_SENTENCE_END = regex.compile(
    rf"(?r)[\p{{STerm}}:…」』][\p{{Pe}}\p{{Pf}}\p{{Pi}}\"'{SUPERSCRIPTS}]*\Z"
)


@dataclass(slots=True)
class TextBlock:
    """A paragraph, on one line."""

    text: str
    kind: str | None = None  # Why it is left out.
    indent: float | None = None  # Of all its lines, in points. None where it means nothing.

    def __post_init__(self) -> None:
        self.text = " ".join(as_typed(self.text).split())


class Content(NamedTuple):
    """What a format's parser found, and what the user should know about it."""

    blocks: Sequence[TextBlock]
    caveats: Sequence[Notice] = ()


@dataclass(frozen=True)
class Document:
    """An author's own prose, with an account of the rest of the file."""

    text: str
    left_out: Mapping[str, int] = field(default_factory=dict)  # Characters, by their kind.
    caveat: Notice | None = None

    @property
    def notice(self) -> Notice | None:
        """Return what to tell the user, if anything."""
        return joined([self.caveat, left_out_notice(self.left_out, len(self.text))])


def joined(notices: Iterable[Notice | None]) -> Notice | None:
    """Return one notice that says them all."""
    if not (found := [each for each in notices if each]):
        return None
    return reduce(lambda first, second: DocumentCode.BOTH(first=first, second=second), found)


def left_out_notice(left_out: Mapping[str, int], kept: int, files: int = 1) -> Notice | None:
    """Return the notice of how many characters of each kind were left out, if any were."""
    if not (total := sum(left_out.values())):
        return None
    share = f"{total / (total + kept):.0%}" if 99 * total >= kept else "under 1%"
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(left_out).most_common())
    return DocumentCode.LEFT_OUT(
        has="has" if files == 1 else "have", total=total, share=share, kinds=kinds
    )


def counted(blocks: Iterable[TextBlock]) -> dict[str, int]:
    """Count the characters that are left out, by their kind."""
    counts = Counter[str]()
    for each in blocks:
        if each.kind and each.text:
            counts[each.kind] += len(each.text)
    return dict(counts.most_common())


def raised(text: str) -> str:
    """Write a superscript as plain text. A note's mark becomes superscript digits, or a zero."""
    if not _NOTE_MARK.fullmatch(mark := text.strip()):
        return text
    return text.replace(mark, ("".join(filter(str.isdigit, mark)) or "0").translate(_RAISED))


def ends_sentence(text: str) -> bool:
    """Return whether a text ends as a sentence does."""
    return bool(_SENTENCE_END.match(text.rstrip()))
