"""Undoes escaping, markup and line wrapping, which would make unrelated texts look alike.

A stray `&amp;` or ` ,` may be the author's own, so most repairs wait until their mark is common.
"""

import quopri
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import unquote

import regex

from raypan.text.characters import UNSPACED_WITH_MARKS, visible
from raypan.text.hyphens import dehyphenated, without_soft_breaks
from raypan.utils.notices import Notice, TextCode

_ROUNDS = 4  # A text may have been escaped twice, or escaped and then wrapped.
_RAREST = 1 / 2000  # The least rate of a mark, per character, that triggers its repair.

_ENTITY = regex.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,30});")
_BLOCKS = "p|br|div|li|ul|ol|tr|td|th|table|h[1-6]|hr|blockquote|pre|html|head|body|title|section"
_INLINE = "a|b|i|u|s|em|strong|span|font|img|sub|sup|code|small|big|center|meta|link"
_TAG = regex.compile(rf"(?i)</?(?:(?P<block>{_BLOCKS})|{_INLINE})(?:\s[^<>]{{0,500}})?/?>")
_BACKSLASH = regex.compile(r"""\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|[nrt"'])""")
_QUOTED_PRINTABLE = regex.compile(r"=(?:[\dA-F]{2}|\r?\n)")
_PERCENT = regex.compile(r"%[\dA-F]{2}")
_MOJIBAKE = regex.compile(
    r"[\xc2-\xef][\x80-\xbf\u0152-\u0192\u02c6\u02dc\u2013-\u203a\u20ac\u2122]"
)
_QUOTED_LINES = regex.compile(r"(?m)(?:^[^\n]{0,200}:[ \t\r]*\n[ \t\r\n]{0,4})?(?:^ {0,3}>.*\n?)+")
_QUOTE_MARKS = regex.compile(r"(?m)^(?: {0,3}>)+ ?")
_LOOSE_STOP, _TIGHT_STOP = regex.compile(r"\w [,.](?!\.| \.|\d)"), regex.compile(r"\w[,.]\s")
_FEWEST_LOOSE_STOPS = 3
_TIGHT_HYPHEN = regex.compile(r"\p{L}-\p{L}")
_SPACED = [
    (regex.compile(r"  +"), " "),  # First, or the others would be quadratic in a run of spaces.
    (regex.compile(r"(?<=\S) +(?=[,.;:!?%)\]}\u201d\u2026])|(?<=[(\[{\u201c\xbf\xa1$]) +"), ""),
    (regex.compile(r"(?i) +(?=n['\u2019]t\b)"), ""),
    (regex.compile(r"(?i)(?<=\p{L}) +(['\u2019]) *(?=(?:s|t|d|m|re|ve|ll)\b)"), r"\1"),
    (regex.compile(r'" +([^"]{1,2000}?) +"'), r'"\1"'),
    (regex.compile(r"(?<=-) +(?=-)"), ""),
]

_UNSPACED_WRAP = regex.compile(
    rf"(?<=[{UNSPACED_WITH_MARKS}])[ \t\r]*\n[ \t]*(?=[{UNSPACED_WITH_MARKS}])"
)
_FEWEST_FULL_LINES = 6


@dataclass(frozen=True)
class Repair:
    """One kind of damage, and how to undo it."""

    name: str
    undo: Callable[[str], str]  # Gives the same text where there is nothing to undo.
    notice: Notice | None = None  # What to tell the user.


def _has_many(mark: regex.Pattern[str], sign: str, text: str, rarest: float = _RAREST) -> bool:
    return sign in text and len(mark.findall(text)) >= rarest * len(text)


def _entities(text: str) -> str:
    if not _has_many(_ENTITY, "&", text):
        return text
    from ftfy.fixes import unescape_html

    return unescape_html(text)


def _tags(text: str) -> str:
    if not _has_many(_TAG, "<", text):
        return text
    return _TAG.sub(lambda tag: "\n" if tag["block"] else "", text)


def _backslashes(text: str) -> str:
    """A text that was escaped has no line ends of its own, unlike one that quotes a program."""
    if not _has_many(_BACKSLASH, "\\", text) or "\n" in text.strip():
        return text
    from ftfy.fixes import fix_surrogates

    return fix_surrogates(_BACKSLASH.sub(lambda m: m[0].encode().decode("unicode-escape"), text))


def _transfer_codes(text: str) -> str:
    if _has_many(_QUOTED_PRINTABLE, "=", text, 1 / 300):
        return quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")
    return unquote(text) if _has_many(_PERCENT, "%", text, 1 / 30) else text


def _mojibake(text: str) -> str:
    if text.isascii() or not _MOJIBAKE.search(text):
        return text
    from ftfy import fix_encoding

    return fix_encoding(text)


def _invisibles(text: str) -> str:
    return visible(without_soft_breaks(text))


def _quoted_lines(text: str) -> str:
    """Remove quoted lines and the line that introduces them. A fully quoted text is unquoted."""
    if ">" not in text or not _QUOTE_MARKS.search(text):
        return text
    own = _QUOTED_LINES.sub("", text)
    if own.strip():
        return own
    return _QUOTE_MARKS.sub("", text) if text.lstrip().startswith(">") else own


def _spaced_punctuation(text: str) -> str:
    start = text[:5000]
    if start.count(" ,") + start.count(" .") < _FEWEST_LOOSE_STOPS:
        return text
    if len(_LOOSE_STOP.findall(start)) < _FEWEST_LOOSE_STOPS + 4 * len(_TIGHT_STOP.findall(start)):
        return text
    has_hyphens = _TIGHT_HYPHEN.search(text)
    for pattern, plain in _SPACED:
        text = pattern.sub(plain, text)
    return text if has_hyphens else regex.sub(r"(?<=\w) +- +(?=\w)", "-", text)


def without_unspaced_wraps(text: str) -> str:
    """Remove the line ends inside a script that has no spaces."""
    return text if text.isascii() else _UNSPACED_WRAP.sub("", text)


def _rejoined(text: str) -> str:
    """Join lines that were cut at a fixed width, even inside a word."""
    if "\n" not in text:
        return text
    text = without_unspaced_wraps(text)
    lines = text.replace("\r\n", "\n").split("\n")
    width = max(map(len, lines))
    full = [(line, after) for line, after in pairwise(lines) if len(line) == width]
    if len(full) < max(_FEWEST_FULL_LINES, len(lines) // 3) or width < 20:
        return text
    # Justified lines are as wide as each other too, but none of them ends in a space.
    if not 0 < sum(line.endswith(" ") for line, _ in full) < len(full) / 2:
        return text
    return "".join(line if len(line) == width else f"{line}\n" for line in lines)


REPAIRS = (
    Repair("transfer codes", _transfer_codes, TextCode.TRANSFER_CODES()),
    Repair("backslashes", _backslashes, TextCode.BACKSLASHES()),
    Repair("entities", _entities, TextCode.ENTITIES()),
    Repair("mojibake", _mojibake, TextCode.MOJIBAKE()),
    Repair("invisibles", _invisibles),
    Repair("tags", _tags, TextCode.TAGS()),
    Repair("quoted lines", _quoted_lines, TextCode.QUOTED_LINES()),
    Repair("wrapping", _rejoined),
    Repair("hyphenation", dehyphenated),
    Repair("spacing", _spaced_punctuation, TextCode.SPACING()),
)


def repair(text: str, keep: Collection[str] = ()) -> tuple[str, list[Repair]]:
    """Return the repaired text, and the repairs that changed it. Those in `keep` are left out."""
    made: dict[Repair, None] = {}
    for _ in range(_ROUNDS):
        before = text
        for each in REPAIRS:
            if each.name not in keep and (changed := each.undo(text)) != text:
                text, made[each] = changed, None
        if text == before:
            break
    return text, list(made)


def repaired(text: str, keep: Collection[str] = ()) -> str:
    """Return the repaired text."""
    return repair(text, keep)[0]
