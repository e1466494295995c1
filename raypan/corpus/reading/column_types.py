"""The types of the user's own columns, where a file names none or several files disagree.

A column gets a type only if each of its values fits that type without loss. Otherwise it is text.
"""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypan.text.characters import without_surrogates

# Marks the text of a format that has no types. It stays text until the whole column is known.
_UNTYPED = {b"untyped": b"true"}
_NULLS = "", "NULL", "null", "\\N", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>"
_DATE, _TIME = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_SPELLINGS = {
    r"0|-?[1-9]\d*": (pa.int64(), pa.uint64()),
    r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE]-\d\d?)?": (pa.float64(),),
    "(?i)true|false": (pa.bool_(),),
    _DATE: (pa.date32(),),
    f"{_DATE}({_TIME})?": (pa.timestamp("us"), pa.timestamp("ns")),
    rf"{_DATE}{_TIME}(Z|\+00(:?00)?)": (pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")),
}
_MORE_DIGITS_THAN_A_FLOAT = r"[1-9](\.?\d){17}"
_MISFIT = pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError


def untyped(name: str) -> pa.Field:
    """Return the field for cells of CSV, of a workbook, or of a folder's name."""
    return pa.field(name, pa.string(), metadata=_UNTYPED)


def is_untyped(field: pa.Field) -> bool:
    """Return whether a column is text whose type is still to be found."""
    return bool(field.metadata == _UNTYPED)


def is_text(kind: pa.DataType) -> bool:
    """Return whether this is one of Arrow's string types."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(column: Any) -> Any:
    """Return a column without a dictionary or views, which are only ways to store its values."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    return next((column.cast(to) for view, to in plain.items() if column.type == view), column)


def of_values(cells: Sequence[Any]) -> pa.Array:
    """Convert Python's or JSON's values. Objects, and values of several kinds, become text."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:
        for kind in (None, pa.uint64()) if kinds == {int} else (None,):
            with suppress(*_MISFIT, OverflowError, UnicodeError):
                if "struct" not in str((column := pa.array(cells, kind)).type):
                    return column
    return pa.array(map(_spelled, cells), pa.string())


def typed(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column in its own type, which for untyped text follows from its spelling."""
    if not is_untyped(field):
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column))])
    cells = _without_markers(column)
    for pattern, kinds in _SPELLINGS.items():
        if pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py():
            for kind in kinds:
                if kind == pa.float64() and _has_too_many_digits(cells):
                    continue
                with suppress(*_MISFIT):
                    return cells.cast(kind)
    return column


def converted(field: pa.Field, column: pa.ChunkedArray, kind: pa.DataType) -> Any:
    """Return a column in this type, or None if a value would change."""
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), kind)])
    if is_text(kind):
        return as_text(column).cast(kind)
    if is_untyped(field) and _without_markers(column).null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), kind)])
    column = typed(field, column)
    if column.type == kind:
        return column
    if _family(column.type) == _family(kind):
        with suppress(*_MISFIT):
            if (found := column.cast(kind)).cast(column.type).equals(column):
                return found
    return None


def choices(kinds: Iterable[pa.DataType]) -> list[pa.DataType]:
    """Return the types that columns of these types may share, the most exact first, text last."""
    given = [kind for kind in dict.fromkeys(kinds) if kind != pa.null()]
    return sorted([*given, pa.string()], key=_rank) if given else [pa.null()]


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell a column of any type. Lists and objects become JSON."""
    if not (isinstance(column.type, pa.BaseExtensionType) or "binary" in str(column.type)):
        with suppress(*_MISFIT):
            if not pa.types.is_duration(column.type):
                return column.cast(pa.string())
    return pa.chunked_array([pa.array(map(_spelled, column.to_pylist()), pa.string())])


def for_json(value: Any) -> Any:
    """Return a cell as JSON can hold it: a time in ISO form, bytes in hex, and NaN as null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: for_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def _spelled(value: Any) -> str | None:
    if (value := for_json(value)) is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return without_surrogates(text)


def _without_markers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Among numbers or dates, `NULL` and its like stand for no value."""
    cells = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(cells, pa.array(_NULLS)), None, cells)


def _has_too_many_digits(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, _MORE_DIGITS_THAN_A_FLOAT)).as_py())


def _family(kind: pa.DataType) -> object:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "numbers"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "moments", getattr(kind, "tz", None) is None
    return "nested" if pa.types.is_nested(kind) else str(kind)


def _rank(kind: pa.DataType) -> tuple[bool, bool, int, str]:
    """pandas writes whole numbers as floats in just those files that have a null among them."""
    is_integer = pa.types.is_integer(kind)
    return is_text(kind), not is_integer, -kind.bit_width if is_integer else 0, str(kind)
