"""Detects damage that cannot be repaired, such as lost case, and texts that are not prose."""

import csv
import json
from io import StringIO
from itertools import islice

import regex

from raypan.utils.notices import Notice, TextCode

TRAITS = {  # Model folders store these names.
    "lower case": TextCode.LOWER_CASE,
    "upper case": TextCode.UPPER_CASE,
    "title case": TextCode.TITLE_CASE,
    "no punctuation": TextCode.NO_PUNCTUATION,
    "symbols": TextCode.SYMBOLS,
}
CASES = "lower case", "upper case", "title case"

_SAMPLED = 5000  # Characters.
_FEWEST_LETTERS = 250  # A few lines may well have no capital or comma.
_UPPER, _LOWER = regex.compile(r"\p{Lu}+"), regex.compile(r"\p{Ll}+")
_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}|[\p{Thai}\p{Lao}]")  # Those use spaces.
_SYMBOL = regex.compile(r"[#$%&+/<=>@\\^{|}~\[\]\ufffd]")
_MOST_SYMBOLS = 0.03
_ROWS = 30
_JSON_START, _JSON_KEY = regex.compile(r'[\[\s]*\{\s*"'), regex.compile(r'\{\s*(".*?")\s*:')


def middle(text: str, length: int) -> str:
    """Return the middle of a text, which avoids a title page or a list of contents."""
    start = max(len(text) - length, 0) // 2
    return text[start : start + length]


def traits_of(text: str) -> set[str]:
    has_capitals, text = _UPPER.search(text), middle(text, _SAMPLED)
    capitals, small = _UPPER.findall(text), _LOWER.findall(text)
    upper, lower = sum(map(len, capitals)), sum(map(len, small))
    is_cased = upper + lower >= max(_FEWEST_LETTERS, len(text) / 3)
    found = {
        "lower case": is_cased and not has_capitals,
        "upper case": is_cased and upper > lower,
        "title case": is_cased and upper <= lower and len(capitals) > 0.7 * len(small),
        "no punctuation": len(text) >= 2 * _FEWEST_LETTERS and not _PUNCTUATION.search(text),
        "symbols": len(_SYMBOL.findall(text)) > _MOST_SYMBOLS * max(len(text), _FEWEST_LETTERS),
    }
    return {name for name, is_there in found.items() if is_there}


def refuse_table(text: str) -> Notice | None:
    """Return the notice that a text is a table, or None for prose."""
    return TextCode.TABLE() if is_table(text) else None


def is_table(text: str) -> bool:
    """Return whether a text is delimited rows or JSON.

    Any two tables look alike, whoever wrote them.
    """
    start = text[: 20 * _SAMPLED].lstrip("\ufeff \t\r\n")
    if _JSON_START.match(start) and (key := _JSON_KEY.search(start)):
        return _is_json(key[1])
    first = start[: start.find("\n") + 1]
    return any(_has_columns(start, separator) for separator in ",;\t|" if separator in first)


def _is_json(text: str) -> bool:
    try:
        return json.loads(text) is not None
    except ValueError:
        return False


def _has_columns(text: str, separator: str) -> bool:
    """Prose has a space after a comma, and no equal number of them in line after line."""
    reader = csv.reader(StringIO(text, newline=""), delimiter=separator)
    header = next(reader)
    if len(header) < 2 or not header[1].strip() or header[1].startswith(" "):
        return False
    rows = [row for row in islice(reader, _ROWS) if any(row)]
    has_names = all(len(cell.split()) <= 3 for cell in header)
    if len(rows) < (1 if has_names else 4) or (len(header) < 3 and not has_names):
        return False
    alike = sum(len(row) == len(header) and not row[1].startswith(" ") for row in rows)
    return alike >= 0.8 * len(rows)
