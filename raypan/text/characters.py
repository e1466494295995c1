"""The classes of characters that raypan treats alike. Each is written to go inside `[...]`."""

import unicodedata

import numpy as np
import regex

INVISIBLE = r"\p{Format}\p{Default_Ignorable_Code_Point}"
HYPHENS = r"\-\u2010"
SOFT_HYPHEN = "\xad"
# Scripts that put no spaces between words, so that a line may end anywhere.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_WITH_MARKS = rf"{UNSPACED}\u3001-\u303f\u30fc\uff01-\uff60"

_INVISIBLE = regex.compile(f"[{INVISIBLE}]")
_SURROGATE = regex.compile(r"\p{Surrogate}")
_UNPRINTED = regex.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u202a-\u202e\ufeff\ufffc]")
_LIGATURES = regex.compile(r"[\ufb00-\ufdef\ufe70-\ufefc]+")  # And the forms of Arabic letters.
_BLANK_BRAILLE = "\u2800"
_ASCII = bytes(range(128))


def code_points(text: str) -> np.ndarray:
    """Return a text's characters as a read-only array of numbers."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def beyond_ascii(text: str) -> str:
    """Return a text without its ASCII characters."""
    others = text.encode(errors="surrogatepass").translate(None, _ASCII)
    return others.decode(errors="surrogatepass")


def visible(text: str) -> str:
    """Remove the characters that nobody sees, such as zero-width spaces and soft hyphens."""
    if text.isascii():
        return text
    if _INVISIBLE.search(beyond_ascii(text)):
        text = _INVISIBLE.sub("", text)
    return text.replace(_BLANK_BRAILLE, " ")


def as_typed(text: str) -> str:
    """Spell out a program's ligatures, pair its surrogates, and remove its control characters."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = _LIGATURES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _UNPRINTED.sub("", text)


def without_surrogates(text: str) -> str:
    """Replace each half of a surrogate pair, which UTF-8 cannot hold, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
