"""Python objects as the rows of a table: strings, lists, dictionaries, Series and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from raypan.corpus.reading import column_types, fields, kept_cells
from raypan.corpus.reading.fields import Row, plain_name
from raypan.corpus.reading.parquet import cells_of, range_indexes
from raypan.utils.errors import BadRecord, UserError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class InMemory:
    """The rows that a Python object stands for. Errors call it by its argument's `name`."""

    name: str
    rows: Sequence[Row]
    given: Sequence[str] = ()  # A frame's columns, as it names them.
    columns: Sequence[str] = ("text",)  # By raypan's names.
    is_list: bool = False  # It names neither ids nor authors.
    is_frame: bool = False
    kept: pa.Table | None = None  # A frame's kept columns, as one batch of `kept_cells`.

    @classmethod
    def of(cls, given: Any, name: str, keep: Mapping[str, str] | None = None) -> Self:
        """Convert a string, a list, texts by author, or a frame with any columns to `keep`."""
        if is_frame(given):
            return replace(cls.of_frame(given, name), kept=_kept(given, keep) if keep else None)
        if (by_author := _by_author(given)) is None:
            return cls(name, [{"text": text} for text in strings(given)], is_list=True)
        rows: list[Row] = []
        for author, own in by_author:
            if not (texts := strings(own)):
                raise UserError(f"{name}: {author!r} has no texts. Give at least one {name} text")
            rows += ({"author": author, "text": text} for text in texts)
        return cls(name, rows, columns=("text", "author"))

    @classmethod
    def of_reference(cls, given: Any, name: str, columns: Mapping[str, str]) -> Self:
        """Convert as `of` does. A list may also hold pairs, and an author may have no texts."""
        if is_frame(given):
            return cls.of_frame(given, name, columns)
        by_author = _by_author(given)
        rows = [
            {"author": author, "text": text}
            for author, own in ([(None, given)] if by_author is None else by_author)
            for item in as_list(own)
            for text in strings(item)
        ]
        return cls(name, rows)

    @classmethod
    def by_id(cls, given: Any, name: str) -> Self:
        """Convert texts whose ids are keys, a frame's `id` or index, or a list's places from 0."""
        if is_frame(given):
            columns, index, rows = frame_rows(given)
            named = [{"id": key, **row} for key, row in zip(_labels(index), rows, strict=True)]
            return cls(name, named, columns, list(map(plain_name, columns)), is_frame=True)
        entries = _items(given) if hasattr(given, "items") else enumerate(as_list(given))
        return cls(name, [{"id": key, "text": _string(text)} for key, text in entries])

    @classmethod
    def of_frame(cls, frame: Any, name: str, columns: Mapping[str, str] | None = None) -> Self:
        """Convert a frame. `columns` has its names for raypan's columns."""
        given, _, rows = frame_rows(frame, columns)
        return cls(name, rows, given, _our_names(given, columns), is_frame=True)

    def where(self, position: int) -> str:
        return f"{self.name}, row {position}"


def is_frame(data: object) -> bool:
    """Return whether this is a pandas or polars frame, or an Arrow table."""
    return hasattr(data, "columns")


def as_list(given: Any) -> list[Any]:
    """Return the items of an iterable. A string is one item."""
    if isinstance(given, str):
        return [given]
    if isinstance(given, bytes | Mapping) or not isinstance(given, Iterable):
        raise UserError(f"expected a string or a list, not {fields.shown(given)}")
    return list(given)


def strings(given: Any) -> list[str]:
    """Return a string, or an iterable of strings, as a list."""
    return list(map(_string, as_list(given)))


def frame_rows(
    data: Any, columns: Mapping[str, str] | None = None
) -> tuple[list[str], Any, list[Row]]:
    """Return a frame's columns as it names them, its index, and its rows by raypan's names."""
    import pandas as pd

    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame):
        data = _from_arrow(pa.table(data))
    frame = pd.DataFrame(data)
    given = list(map(str, frame.columns))
    series = [frame.iloc[:, number] for number in range(len(given))]
    for level, label in enumerate(frame.index.names):
        if label is not None and plain_name(str(label)) not in map(plain_name, given):
            given.append(str(label))
            series.append(frame.index.get_level_values(level))

    def plain(cell: Any) -> Any:
        if isinstance(cell, list | tuple | np.ndarray):
            return list(cell) if np.iterable(cell) else None
        return None if pd.isna(cell) is True else cell

    names = _our_names(given, columns)
    cells = zip(*(map(plain, _cells(each)) for each in series), strict=True)
    return given, frame.index, [fields.row_of(names, each) for each in cells]


def _kept(frame: Any, keep: Mapping[str, str]) -> pa.Table:
    import pandas as pd

    columns: dict[str, Any]
    if isinstance(frame, pd.DataFrame):
        levels = {str(n): frame.index.get_level_values(n) for n in frame.index.names if n}
        columns = levels | {str(name): column for name, column in frame.items()}
    else:
        frame = pa.table(frame)
        columns = dict(zip(frame.column_names, frame.columns, strict=True))
    found = {"line": np.arange(1, len(frame) + 1)}
    for name, column in keep.items():
        if own := kept_cells.named(column, columns):
            found[kept_cells.KEPT + name] = column_types.decoded(_in_arrow(columns[own]))
    return pa.table(found)


def _in_arrow(column: Any) -> Any:
    import pandas as pd

    if isinstance(column, pa.ChunkedArray):
        return column
    if column.dtype == object:
        return column_types.of_values([None if pd.isna(x) is True else x for x in column])
    return pa.array(column)


def _our_names(given: Sequence[str], columns: Mapping[str, str] | None) -> list[str]:
    renamed = fields.renaming_for(fields.renaming(columns or {}), given)
    return [fields.our_name(name, renamed) for name in given]


def _string(text: object) -> str:
    try:
        return fields.as_text(text, "text")
    except BadRecord as error:
        raise UserError(*error.args) from None


def _cells(series: Any) -> list[Any]:
    return fields.with_precision(series.tolist(), np.asarray(series).dtype)


def _labels(keys: Any) -> list[object]:
    """A key may be anything, such as a date. A float stays one, since it may have lost digits."""
    keys = _cells(keys) if hasattr(keys, "tolist") else keys
    return [key if isinstance(key, float | fields.Unusable | None) else str(key) for key in keys]


def _items(given: Any) -> list[tuple[object, Any]]:
    """Return the entries of a dictionary or a Series."""
    return list(zip(_labels(given.keys()), (value for _, value in given.items()), strict=True))


def _by_author(given: Any) -> list[tuple[object, Any]] | None:
    """Return each author with their texts, or None for a list or a Series by row number or date."""
    index: Any = getattr(given, "index", None)
    if not hasattr(index, "inferred_type"):
        return _items(given) if isinstance(given, Mapping) else None
    for level, label in enumerate(index.names):
        if plain_name(str(label)) == "author":
            return _items(given.set_axis(index.get_level_values(level)))
    return _items(given) if index.inferred_type in ("string", "categorical") else None


def _from_arrow(table: pa.Table) -> "pd.DataFrame":
    """Convert cell by cell, so that whole numbers stay whole beside a null."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(map(cells_of, table.columns))), dtype=object)
    frame.columns = pd.Index(table.column_names)
    for label, numbers in range_indexes(table.schema).items():
        if len(numbers) == len(frame):
            frame.index = pd.RangeIndex.from_range(numbers, label)
    return frame
