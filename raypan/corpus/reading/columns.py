"""The names of a table's columns. A column matters only to a reader that asks for it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from raypan.corpus.reading.fields import Row, Unusable

_TWICE = Unusable("two columns of that name")


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """From a user's `--column` flags: our name for each of theirs."""
    return {plain_name(theirs): plain_name(ours) for ours, theirs in columns.items()}


def fitted(renamed: Mapping[str, str], given: Iterable[str]) -> dict[str, str]:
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
