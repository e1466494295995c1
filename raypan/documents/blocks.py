"""The paragraphs that a format gives, and the document that they become."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

# The kinds of text that are left out, as the user reads them.
HEADS = "running heads and page numbers"
NOTES = "footnotes"
REFERENCES = "reference lists"
QUOTATIONS = "block quotations"
CONTENTS = "tables of contents"
EDITS = "comments and deleted or hidden text"
SURROUNDINGS = "menus and margins"
REPLIES = "quoted mail"
SIGNATURES = "signatures"

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
LIST_MARK = regex.compile(r"(?:[-*\u2013•◦▪●‣\p{Co}]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)])\s")
NOTE_MARK = regex.compile(r"\[?(?:\d{1,3}(?:[,\u2013-] ?\d{1,3})*|[ivxl]{1,6}|[*†‡]{1,3})\]?")

_RAISED = str.maketrans("0123456789", SUPERSCRIPTS)
_LIGATURES = {c: unicodedata.normalize("NFKC", chr(c)) for c in range(0xFB00, 0xFB07)}
_SENTENCE_END = regex.compile(rf"(?r)[\p{{STerm}}:…][\p{{Pe}}\p{{Pf}}\p{{Pi}}\"'{SUPERSCRIPTS}]*\Z")
_UNPRINTED = regex.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ufffc\p{Cs}]")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\u3001-\u303f\u30fc\uff01-\uff60]"
)
_LENGTH = regex.compile(r"\s*(-?\d*\.?\d+)\s*(pt|in|cm|mm|px|r?em)")
_POINTS = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835, "px": 0.75, "em": 12, "rem": 12}
_STYLES = {
    QUOTATIONS: regex.compile(
        r"(?i)quot(?:e|ation)|block ?text|zitat|citaat|^cita(?:tion|zione)?$"
    ),
    REFERENCES: regex.compile(r"(?i)bibliogra|literaturverzeichnis"),
    CONTENTS: regex.compile(r"(?i)^(?:mso)?(?:toc|contents) ?(?:\d|heading)"),
    NOTES: regex.compile(r"(?i)^(?:mso)?(?:foot|end)note(?: ?text)?$"),
}


@dataclass(slots=True)
class Block:
    """A paragraph, on one line."""

    text: str
    kind: str | None = None  # Why it is left out.
    indent: float | None = None  # Of all its lines, in points. None where it means nothing.

    def __post_init__(self) -> None:
        text = _UNPRINTED.sub("", self.text)
        self.text = " ".join((text if text.isascii() else text.translate(_LIGATURES)).split())


class Content(NamedTuple):
    blocks: Sequence[Block]
    caveat: str | None = None  # About what is not text, worded to follow the file's name.


@dataclass(frozen=True)
class Document:
    text: str
    left_out: Mapping[str, int] = field(default_factory=dict)  # Characters, by their kind.
    caveat: str | None = None

    @property
    def note(self) -> str | None:
        """What to tell the user, worded to follow the file's name."""
        notes = [self.caveat] if self.caveat else []
        if self.left_out:
            notes.append(f"has {described(self.left_out, len(self.text))}")
        return ", and ".join(notes) or None


def counted(blocks: Iterable[Block]) -> dict[str, int]:
    counts = Counter[str]()
    for each in blocks:
        if each.kind and each.text:
            counts[each.kind] += len(each.text)
    return dict(counts.most_common())


def described(left_out: Mapping[str, int], kept: int) -> str:
    total = sum(left_out.values())
    share = f"{total / (total + kept):.0%}" if 99 * total >= kept else "under 1%"
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(left_out).most_common())
    return f"{total:,} characters that were left out ({share}): {kinds}"


def raised(text: str) -> str:
    """A superscript as plain text. A note's mark becomes superscript digits, or else a zero."""
    if not NOTE_MARK.fullmatch(mark := text.strip()):
        return text
    return text.replace(mark, ("".join(filter(str.isdigit, mark)) or "0").translate(_RAISED))


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.match(text.rstrip()))


def space_between(line: str, after: str) -> str:
    """What a line's end stands for. Some scripts have no spaces, and most dashes have none."""
    if _UNSPACED.match(line[-1:]) and _UNSPACED.match(after):
        return ""
    is_dash = regex.match(r"(?r)\S(?:[\u2013\u2014]|--)\Z", line) or regex.match(r"\u2014\w", after)
    return "" if is_dash else " "


def kind_of_style(names: Iterable[str]) -> str | None:
    """By the names of a paragraph's style and of those that it is based on."""
    found = (kind for name in names for kind, style in _STYLES.items() if style.search(name))
    return next(found, None)


def points(length: str) -> float:
    """A length as CSS and OpenDocument write it."""
    match = _LENGTH.match(length)
    return float(match[1]) * _POINTS[match[2]] if match else 0
