"""Removes what typesetting and file formats did to a text, and keeps what its author did.

Model folders store hashes of what these functions return, so their output must never change.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from string import ascii_letters, digits

import regex

from raypan.text.characters import INVISIBLE, UNSPACED, beyond_ascii

# Each applies to text in NFKD, which has already folded ligatures, odd spaces and "…".
_FOLDS = [
    (regex.compile(r"[\p{Quotation_Mark}\u02b9-\u02bd\u02ee\u2032\u2035]"), "'"),
    (regex.compile(r"[\u2014\u2015\u2e3a\u2e3b]"), "--"),
    (regex.compile(r"[\p{Dash}]"), "-"),
    (regex.compile(rf"[{INVISIBLE}\p{{Surrogate}}]"), ""),
]
_PLAIN_QUOTES = bytes.maketrans(b'"`', b"''")
_DROPPED = b"_*" + bytes(code for code in (*range(32), 127) if not chr(code).isspace())
_PLAIN_SPACES = bytes(32 if code < 128 and chr(code).isspace() else code for code in range(256))
_NO_MARKS = f"{ascii_letters}{digits} ".encode()
_QUOTES = re.compile("''+")
_DOTS = re.compile(r"\.(?: ?\.)+")
_DASHES = re.compile(r"-(?P<spaced>(?<= -))?[ -]*")
_ALONE = regex.compile(rf"[\p{{P}}\p{{S}}{UNSPACED}]")
_CACHED_TEXTS, _CACHED_LENGTH = 256, 50_000
_IN_RUNS = frozenset("-.!?")
_QUOTE = regex.compile(r"[\p{Quotation_Mark}`\u00b4\u02bc]")
_DASH = regex.compile(r"\p{Dash}")
_DROPPED_WITH_ACCENTS = regex.compile(rf"[{INVISIBLE}\p{{Surrogate}}\u0300-\u036f_*]")


def _cached(change: Callable[[str], str]) -> Callable[[str], str]:
    """A batch's texts are cleaned for screening, and again for each model that reads them."""
    recent = lru_cache(_CACHED_TEXTS)(change)
    return wraps(change)(lambda text: (recent if len(text) < _CACHED_LENGTH else change)(text))


@_cached
def clean(text: str) -> str:
    """Return one line, with `'` for a quote, ` -- ` for a dash and `...` for an ellipsis.

    Double quotes are folded too, because PAN's texts have them where an apostrophe belongs.
    """
    if not text.isascii():
        # NFKD would turn an acute accent that stands for an apostrophe into a space.
        text = unicodedata.normalize("NFKD", text.replace("\u00b4", "'"))
        text = _without_typography(text)
    text = text.encode().translate(_PLAIN_QUOTES, _DROPPED).decode()
    text = unicodedata.normalize("NFC", _single_spaced(text))
    text = _DOTS.sub("...", _QUOTES.sub("'", text) if "''" in text else text)
    return (_DASHES.sub(_hyphen_or_dash, text) if "-" in text else text).strip()


def _single_spaced(text: str) -> str:
    """Return `" ".join(text.split())`, without making a string of each word where it can."""
    if not text.isascii():
        return " ".join(text.split())
    text = text.encode().translate(_PLAIN_SPACES).decode()
    while "  " in text:
        text = text.replace("  ", " ")
    return text.strip()


def _without_typography(text: str) -> str:
    for character in set(beyond_ascii(text)):
        if (plain := _plain(character)) != character:
            text = text.replace(character, plain)
    return text


@cache
def _plain(character: str) -> str:
    return next((plain for pattern, plain in _FOLDS if pattern.match(character)), character)


def _hyphen_or_dash(match: re.Match[str]) -> str:
    """A line may be wrapped after a hyphen, so a space there does not make it a dash."""
    if match["spaced"] is not None:
        return "-- "
    return "-" if match[0] in ("-", "- ") else " -- "


@_cached
def folded(text: str) -> str:
    """Clean a text, fold its case, and put a space on each side of a mark or a run of one mark.

    Processing can destroy case and spacing, so a model must not depend on them. In a script
    without spaces each character becomes a word.
    """
    text = clean(text).casefold().replace("\u0131", "i").replace("i\u0307", "i")
    marks = set(text.encode().translate(None, _NO_MARKS).decode())
    for mark in filter(_stands_alone, marks):
        text = text.replace(mark, f" {mark} ")
    text = _single_spaced(text)
    for mark in _IN_RUNS & marks:
        split, joined = f"{mark} {mark}", 2 * mark
        text = text.replace(split, joined).replace(split, joined)  # Matches overlap in a run.
    return text


def unaccented(character: str) -> str:
    """Return the plain characters that stand for one, with `'` for a quote and `-` for a dash.

    Accents go, because a file may have them composed or not, and this sees one character alone.
    """
    if _QUOTE.match(character):
        return "'"
    return _DASH.sub("-", _DROPPED_WITH_ACCENTS.sub("", unicodedata.normalize("NFKD", character)))


@cache
def _stands_alone(character: str) -> bool:
    return bool(_ALONE.match(character))
