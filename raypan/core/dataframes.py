"""Scores and embeds what is in memory: records, data frames and Arrow tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER
from raypan.core.task import Task
from raypan.core.text_vectors import TextVectors, text_vectors
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row, optional_tag
from raypan.corpus.reading.objects import frame_rows
from raypan.corpus.reading.tables import listed
from raypan.corpus.records import Record, table_of
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.pipeline import chunks

if TYPE_CHECKING:
    import pandas as pd

_MOST_AT_ONCE = 1024


def answers(predictor: Predictor, records: Sequence[Record]) -> list[dict[str, Any]]:
    """Return a row of the task's answers for each record."""
    rows = []
    for some in chunks(records, min(predictor.model.shard_size, _MOST_AT_ONCE)):
        table = table_of([{"id": each.id, "texts": [0] * len(each.texts)} for each in some])
        rows += predictor.task.answers(table, predictor.score(some)).to_pylist()
    return rows


def score_frame(predictor: Predictor, data: Any, is_served: bool = False) -> "pd.DataFrame":
    """Return a row of answers for each row of `text1` and `text2`, or of a document's `text`.

    A bad row is an error, as in a file. In a served batch it gets a reason, and fails no other.
    """
    import pandas as pd

    task, (given, index, rows) = predictor.task, frame_rows(data)
    records, faults, has_ids = [], {}, any(row.get("id") not in (None, "") for row in rows)
    for number, row in enumerate(rows, 1):
        try:
            record = task.parse(row)
        except BadRecord as error:
            if not is_served or (number == 1 and _lacks_columns(task, row)):
                raise UserError(f"row {number}: {error}. The columns are {listed(given)}") from None
            id_ = optional_tag(row, "id") if has_ids else str(number)
            faults[number] = {"id": id_} | _no_answer(error)
        else:
            record.id = record.id if has_ids else str(number)
            records.append(record)
    scored = iter(answers(predictor, records))
    found = [faults.get(number) or next(scored) for number in range(1, len(rows) + 1)]
    names = task.answer_schema.names
    if faults and "reason" not in names:
        names.append("reason")
    return pd.DataFrame(found, index, names)


def answer_table(predictor: Predictor, rows: Sequence[Row]) -> pa.Table:
    """Return the answers of rows, without ids. A bad row gets a reason, and fails no other."""
    records, faults = [], {}
    for number, row in enumerate(rows):
        try:
            records.append(predictor.task.parse(row))
        except BadRecord as error:
            faults[number] = _no_answer(error)
    scored, schema = iter(answers(predictor, records)), predictor.task.answer_schema
    kinds = dict(zip(schema.names, schema.types, strict=True)) | {"reason": pa.string()}
    found = [faults.get(number) or next(scored) for number in range(len(rows))]
    return pa.Table.from_pylist(found, pa.schema(kinds)).drop_columns("id")


def vectors(predictor: Predictor, cells: Sequence[object]) -> TextVectors:
    """Return each cell's vector as `raypan embed` gives it, or else NaN and a whole reason."""
    texts, reasons = dict[int, str](), list[str | None]()
    for number, cell in enumerate(cells):
        try:
            texts[number] = fields.text({"text": cell}, "text")
            reasons.append(None)
        except BadRecord as error:
            reasons.append(str(error))
    found = text_vectors(predictor, list(texts.values()))
    rows = np.full((len(cells), found.rows.shape[1]), np.nan, np.float32)
    rows[list(texts)] = found.rows
    for number, reason in zip(texts, found.reasons, strict=True):
        reasons[number] = reason and f"the text {reason}"
    return TextVectors(rows, reasons)


def _no_answer(error: BadRecord) -> dict[str, Any]:
    return {"value": NO_ANSWER, "reason": str(error), "log10_lr": 0.0}


def _lacks_columns(task: Task, row: Row) -> bool:
    try:
        task.parse({key: ["", ""] if key == "pair" else "" for key in row})
    except BadRecord:
        return True
    return False
