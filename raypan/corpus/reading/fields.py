"""The fields of a table's row: their column names, and their checked values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypan.text.repairs import without_surrogates
from raypan.utils.errors import BadRecord

Row = Mapping[str, Any]

# The start of a spreadsheet formula, after any escaping apostrophes.
FORMULA = "'*[-=+@\t\r\n\uff0b\uff0d\uff1d\uff20]"

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # What `str.strip` takes.
_YES, _NO = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_TRUTH = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)


@dataclass(frozen=True)
class Unusable:
    """Stands in for an unreadable cell. It causes an error only if a record needs that field."""

    why: str

    def __repr__(self) -> str:
        return self.why


_TWICE = Unusable("two columns of that name")


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def required(row: Row, name: str) -> Any:
    if row.get(name) is None:
        raise BadRecord(f'"{name}" is missing')
    return row[name]


def as_text(value: object, name: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold: it becomes U+FFFD."""
    if not isinstance(value, str):
        raise BadRecord(f'"{name}" must be text, not {shown(value)}')
    return without_surrogates(value)


def as_name(value: object, name: str) -> str | None:
    """An id, an author or a topic. A blank one is unknown."""
    if value is None:
        return None
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return as_text(value, name).strip() or None


def as_tag(value: object, name: str) -> str | None:
    """An optional name, such as a topic. It may also be a number or a date."""
    if isinstance(value, Unusable):
        return None
    if isinstance(value, float):
        value = None if value != value else str(value).removesuffix(".0")
    return as_name(value if value is None else str(value), name)


def names(column: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """`as_name` of each cell, or None if the column's type cannot hold names."""
    kind = getattr(column.type, "value_type", None) if pa.types.is_dictionary(column.type) else None
    kind = kind or column.type
    if not (pa.types.is_integer(kind) or kind in (pa.null(), pa.string(), pa.large_string())):
        return None
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    trimmed = pc.utf8_trim(whole.cast(pa.string()), _SPACES)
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
    """A cell of a CSV file that raypan wrote, without the apostrophe that escapes a formula."""
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def label(row: Row, column: str) -> int:
    value = required(row, column)
    truth = _TRUTH.get(str(value).strip().lower())
    if truth is None:
        raise BadRecord(f'"{column}" must be true or false, not {shown(value)}')
    return truth


def two(row: Row, column: str) -> list[Any]:
    value = required(row, column)
    if not isinstance(value, list) or len(value) != 2:
        raise BadRecord(f'"{column}" must be a list of two, not {shown(value)}')
    return value


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """From a user's `--column` flags: our name for each of theirs."""
    return {plain_name(theirs): plain_name(ours) for ours, theirs in columns.items()}


def renaming_for(renamed: Mapping[str, str], given: Iterable[str]) -> dict[str, str]:
    """The part of a renaming that is for a table with these columns."""
    names = set(map(plain_name, given))
    return {theirs: ours for theirs, ours in renamed.items() if theirs in names}


def our_name(name: str, renamed: Mapping[str, str]) -> str:
    """ "Text 1", "TEXT_1" and a column mapped to it all become "text1"."""
    plain = plain_name(name)
    if plain in renamed:
        return renamed[plain]
    return "" if plain in renamed.values() else plain


def repeated(names: Collection[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if name and count > 1]


def row_of(names: Sequence[str], cells: Iterable[Any]) -> Row:
    row = dict(zip(names, cells, strict=False))
    return row if len(row) == len(names) else row | dict.fromkeys(repeated(names), _TWICE)
