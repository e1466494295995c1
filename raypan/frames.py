"""Scoring what is in memory: records, and pandas data frames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from raypan.corpus.records import Record, table_of
from raypan.errors import BadRecord, UserError
from raypan.mapping import chunks
from raypan.predictor import Predictor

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


def score_frame(predictor: Predictor, data: Any) -> "pd.DataFrame":
    """A row of answers for each row of `text1` and `text2`, or of a document's `text`."""
    import pandas as pd

    def plain(cell: Any) -> Any:
        if pd.api.types.is_list_like(cell):
            return list(cell)
        return None if pd.isna(cell) else cell

    task, frame, records = predictor.task, pd.DataFrame(data), []
    for number, row in enumerate(frame.to_dict("records"), 1):
        try:
            records.append(task.parse({key: plain(cell) for key, cell in row.items()}))
        except BadRecord as error:
            raise UserError(f"row {number}: {error}") from None
        records[-1].id = records[-1].id or str(number)
    return pd.DataFrame(answers(predictor, records), frame.index, task.answer_schema.names)
