"""Checked values from one row of a table."""

import re
from collections.abc import Mapping
from typing import Any

from raypan.errors import BadRecord

Row = Mapping[str, Any]

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTH = {"true": 1, "yes": 1, "1": 1, "1.0": 1, "false": 0, "no": 0, "0": 0, "0.0": 0}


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
    return value if value.isascii() else _LONE_SURROGATE.sub("\ufffd", value)


def as_name(value: object, name: str) -> str | None:
    """An id, an author or a topic. A blank one is unknown."""
    if value is None:
        return None
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return as_text(value, name).strip() or None


def text(row: Row, name: str) -> str:
    return as_text(required(row, name), name)


def optional_name(row: Row, name: str) -> str | None:
    return as_name(row.get(name), name)


def name(row: Row, column: str) -> str:
    value = optional_name(row, column)
    if value is None:
        raise BadRecord(f'"{column}" is missing')
    return value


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
