"""Scoring what is in memory: records, data frames and Arrow tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.core.task import Task
from raypan.corpus.reading.authors import first_spellings
from raypan.corpus.reading.fields import Row, name, optional_tag, plain_name, row_of, text
from raypan.corpus.reading.parquet import cells_of, range_indexes
from raypan.corpus.reading.tables import listed
from raypan.corpus.records import Record, table_of
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.pipeline import chunks

if TYPE_CHECKING:
    import pandas as pd

_MOST_AT_ONCE = 1024


def answers(predictor: Predictor, records: Sequence[Record]) -> list[dict[str, Any]]:
    """A row of the task's answers for each record."""
    rows = []
    for some in chunks(records, min(predictor.model.shard_size, _MOST_AT_ONCE)):
        table = table_of([{"id": each.id, "texts": [0] * len(each.texts)} for each in some])
        rows += predictor.task.answers(table, predictor.score(some)).to_pylist()
    return rows


def is_frame(data: object) -> bool:
    """A pandas or polars frame, or an Arrow table."""
    return hasattr(data, "columns")


def score_frame(predictor: Predictor, data: Any, is_served: bool = False) -> "pd.DataFrame":
    """A row of answers for each row of `text1` and `text2`, or of a document's `text`.

    A bad row is an error, as in a file. In a served batch it gets a reason, and fails no other.
    """
    import pandas as pd

    task, (given, index, rows) = predictor.task, _rows(data)
    records, faults, has_ids = [], {}, any(row.get("id") not in (None, "") for row in rows)
    for number, row in enumerate(rows, 1):
        try:
            record = task.parse(row)
        except BadRecord as error:
            if not is_served or (number == 1 and _lacks_columns(task, row)):
                raise UserError(f"row {number}: {error}. The columns are {listed(given)}") from None
            id_ = optional_tag(row, "id") if has_ids else str(number)
            faults[number] = {"id": id_, "value": NO_ANSWER, "reason": str(error), "log10_lr": 0.0}
        else:
            record.id = record.id if has_ids else str(number)
            records.append(record)
    scored = iter(answers(predictor, records))
    found = [faults.get(number) or next(scored) for number in range(1, len(rows) + 1)]
    names = dict.fromkeys([*task.answer_schema.names, *["reason"] * bool(faults)])
    return pd.DataFrame(found, index, list(names))


def by_author(known: Any) -> Mapping[Any, Any] | None:
    """The texts of a frame of `text` and `author`, or of a Series that is indexed by author."""
    if is_frame(known):
        try:
            pairs = [(name(row, "author"), text(row, "text")) for row in _rows(known)[2]]
        except BadRecord as error:
            raise UserError(f"a frame of known texts needs text and author: {error}") from None
    elif _is_indexed_by_author(known):
        pairs = [(str(author), each) for author, each in known.items()]
    else:
        return known if isinstance(known, Mapping) else None
    spelling = first_spellings(author for author, _ in pairs)
    texts = defaultdict[str, list[Any]](list)
    for author, each in pairs:
        texts[spelling[author]] += each if isinstance(each, list | tuple) else [each]
    return texts


def texts_of(data: Any) -> list[tuple[str, str | None]]:
    """Each text of a frame of `text`, or of `text1` and `text2`, with any `author`."""
    given, _, rows = _rows(data)
    names = [each for each in ("text", "text1", "text2") if each in map(plain_name, given)]
    if not names:
        raise UserError(f"a frame of reference texts needs text. The columns are {listed(given)}")
    try:
        return [(text(row, each), optional_tag(row, "author")) for row in rows for each in names]
    except BadRecord as error:
        raise UserError(f"a frame of reference texts: {error}") from None


def _is_indexed_by_author(given: Any) -> bool:
    """An index of row numbers or dates does not count."""
    index = getattr(given, "index", None)
    if index is None or not hasattr(index, "inferred_type"):
        return False
    holds_names = index.inferred_type in ("string", "categorical")
    return holds_names or plain_name(str(index.name)) == "author"


def _lacks_columns(task: Task, row: Row) -> bool:
    try:
        task.parse({key: ["", ""] if key == "pair" else "" for key in row})
    except BadRecord:
        return True
    return False


def _rows(data: Any) -> tuple[list[str], Any, list[Row]]:
    """The columns as they are given, the index, and each row by our names for its columns."""
    import pandas as pd

    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame):
        data = _from_arrow(pa.table(data))
    frame = pd.DataFrame(data)
    given = list(map(str, frame.columns))
    columns = [frame.iloc[:, number] for number in range(len(given))]
    for level, label in enumerate(frame.index.names):
        if label is not None and plain_name(str(label)) not in map(plain_name, given):
            given.append(str(label))
            columns.append(frame.index.get_level_values(level))

    def plain(cell: Any) -> Any:
        if isinstance(cell, list | tuple | np.ndarray):
            return list(cell) if np.iterable(cell) else None
        return None if pd.isna(cell) is True else cell

    names = list(map(plain_name, given))
    cells = zip(*(map(plain, each.tolist()) for each in columns), strict=True)
    return given, frame.index, [row_of(names, each) for each in cells]


def _from_arrow(table: pa.Table) -> "pd.DataFrame":
    """Cell by cell, so that whole numbers stay whole beside a null."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(map(cells_of, table.columns))), dtype=object)
    frame.columns = pd.Index(table.column_names)
    for label, numbers in range_indexes(table.schema).items():
        if len(numbers) == len(frame):
            frame.index = pd.RangeIndex.from_range(numbers, label)
    return frame
