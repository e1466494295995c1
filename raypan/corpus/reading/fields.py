"""The fields of a table's row: their column names, and their checked values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.text.characters import without_surrogates
from raypan.utils.errors import BadRecord

Row = Mapping[str, Any]

# The start of a spreadsheet formula, after any escaping apostrophes.
FORMULA = "'*[-=+@\t\r\n\uff0b\uff0d\uff1d\uff20]"

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # What `str.strip` takes.
_YES, _NO = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_TRUTH = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)
# A long number, as Excel, pandas, R and Spark write it once it has been a float. "1e3" is a name.
_ROUNDED = r"-?(?:\d[.,]\d+[eE](?:\+\d+|\d\d)|\d[eE]\+[1-9]\d|(?:9|\d\d+)\d{15}[.,]0+)"
# A spreadsheet's error value, in English, and #N/A in the languages that translate it.
_ERROR = (
    r"#(?:N/A|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!|NAME\?"
    r"|NV|N/D|N/B|I/T|SAKNAS!|PUUTTUU!|Н/Д)"  # noqa: RUF001
)
_NO_NAME = re.compile(f"({_ROUNDED})|{_ERROR}", re.ASCII)


@dataclass(frozen=True)
class Unusable:
    """A cell that cannot be read. It causes an error only if a record needs that field."""

    why: str

    def __repr__(self) -> str:
        return self.why


class _Rounded(float):
    """A float of under 64 bits that is too large to keep each whole number apart."""


_TWICE = Unusable("two columns of that name")


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def required(row: Row, name: str) -> Any:
    if row.get(name) is None:
        raise BadRecord(f'"{name}" is missing')
    return row[name]


def as_text(value: object, name: str) -> str:
    """Check that a cell is text. Half of a surrogate pair, which JSON can spell, becomes U+FFFD."""
    if not isinstance(value, str):
        raise BadRecord(f'"{name}" must be text, not {shown(value)}')
    return without_surrogates(value)


def as_name(value: object, name: str) -> str | None:
    """Return an id or an author as text, or None if it is blank.

    A value that may stand for several different names is refused, since it would merge them.
    """
    if isinstance(value, str):
        if found := _NO_NAME.fullmatch(value.strip()):
            if found[1]:
                raise _lost_digits(found[0], name)
            raise BadRecord(f'"{name}" must be a name, not the error {found[0]}')
        return without_surrogates(value).strip() or None
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, float) and value.is_integer():
        if isinstance(value, _Rounded) or abs(value) >= 2**53:
            raise _lost_digits(repr(value), name)
        return str(int(value))
    if isinstance(value, int | Decimal | UUID) and not isinstance(value, bool):
        return str(value)
    raise BadRecord(f'"{name}" must be a name, not {shown(value)}')


def _lost_digits(number: str, name: str) -> BadRecord:
    return BadRecord(
        f'"{name}" is {number}, a number that has lost digits as a float, so it may stand for'
        " several names. Export the column again from its source, as text"
    )


def with_precision(cells: list[Any], dtype: np.dtype[Any]) -> list[Any]:
    """Mark the cells of a narrow float column that are too large for `as_name` to trust."""
    if dtype not in (np.float16, np.float32):
        return cells
    exact = 2 ** (np.finfo(dtype).nmant + 1)
    return [_Rounded(x) if isinstance(x, float) and abs(x) >= exact else x for x in cells]


def as_tag(value: object, name: str) -> str | None:
    """Return a topic or a work as text, or None if it is unknown. It may be a number or a date."""
    if value is None or isinstance(value, Unusable):
        return None
    if isinstance(value, float):
        return None if value != value else str(value).removesuffix(".0")
    return as_text(str(value), name).strip() or None


def names(column: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """Apply `as_name` to a whole column. Return None if its cells must be checked one by one."""
    kind = getattr(column.type, "value_type", None) if pa.types.is_dictionary(column.type) else None
    kind = kind or column.type
    if not (pa.types.is_integer(kind) or kind in (pa.null(), pa.string(), pa.large_string())):
        return None
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    trimmed = pc.utf8_trim(whole.cast(pa.string()), _SPACES)
    if pc.any(pc.match_substring_regex(trimmed, f"^(?:{_NO_NAME.pattern})$")).as_py():
        return None
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def text(row: Row, name: str) -> str:
    return as_text(required(row, name), name)


def optional_name(row: Row, name: str) -> str | None:
    return as_name(row.get(name), name)


def optional_tag(row: Row, name: str) -> str | None:
    return as_tag(row.get(name), name)


def name(row: Row, column: str) -> str:
    value = optional_name(row, column)
    if value is None:
        raise BadRecord(f'"{column}" is missing')
    return value


def as_typed(cell: str) -> str:
    """Remove the apostrophe with which raypan escapes a formula in a CSV file that it writes."""
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def label(row: Row, column: str) -> int:
    value = required(row, column)
    truth = _TRUTH.get(str(value).strip().lower().replace(",", "."))
    if truth is None:
        raise BadRecord(f'"{column}" must be true or false, not {shown(value)}')
    return truth


def as_number(value: Any) -> float:
    """Return a cell as a number, or NaN if it is none. It may have a decimal comma."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return np.nan


def probability(value: object, name: str) -> float:
    if not 0 <= (number := as_number(value)) <= 1:
        raise BadRecord(f'"{name}" must be a number from 0 to 1, not {shown(value)}')
    return number


def two(row: Row, column: str) -> list[Any]:
    value = required(row, column)
    if not isinstance(value, list) or len(value) != 2:
        raise BadRecord(f'"{column}" must be a list of two, not {shown(value)}')
    return value


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def words(name: str) -> list[str]:
    """Return a column's words: `Pair ID` names the column `pair_id`, and `pairid` does not."""
    return re.findall(r"[^\s_-]+", name.casefold())


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """Return raypan's name for each column that `--column` maps."""
    return {plain_name(theirs): plain_name(ours) for ours, theirs in columns.items()}


def renaming_for(renamed: Mapping[str, str], given: Iterable[str]) -> dict[str, str]:
    """Return the part of a renaming that is for a table with these columns."""
    names = set(map(plain_name, given))
    return {theirs: ours for theirs, ours in renamed.items() if theirs in names}


def our_name(name: str, renamed: Mapping[str, str]) -> str:
    """Return raypan's name for a column, such as `text1` for `Text 1` or one mapped to it."""
    plain = plain_name(name)
    if plain in renamed:
        return renamed[plain]
    return "" if plain in renamed.values() else plain


def repeated(names: Collection[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count > 1]


def row_of(names: Sequence[str], cells: Iterable[Any]) -> Row:
    row = dict(zip(names, cells, strict=False))
    return row if len(row) == len(names) else row | dict.fromkeys(repeated(names), _TWICE)
