"""What `mlflow.pyfunc.load_model` gives for a raypan model."""

from typing import Any

import pandas as pd

from raypan.corpus.records import table_of
from raypan.errors import BadRecord, UserError
from raypan.mapping import chunks
from raypan.predictor import Predictor
from raypan.storage import Uri


class Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """A row of answers for each row of `text1` and `text2`, or of a document's `text`."""
        task, frame = self.predictor.task, pd.DataFrame(model_input)
        records = []
        for number, row in enumerate(frame.to_dict("records"), 1):
            try:
                records.append(task.parse({key: _plain(cell) for key, cell in row.items()}))
            except BadRecord as error:
                raise UserError(f"row {number}: {error}") from None
            records[-1].id = records[-1].id or str(number)
        answers = []
        for some in chunks(records, min(self.predictor.model.shard_size, 1024)):
            table = table_of([{"id": each.id, "texts": [0] * len(each.texts)} for each in some])
            answers += task.answers(table, self.predictor.score(some)).to_pylist()
        return pd.DataFrame(answers, frame.index, task.answer_schema.names)


def _plain(cell: Any) -> Any:
    if pd.api.types.is_list_like(cell):
        return list(cell)
    return None if pd.isna(cell) else cell


def _load_pyfunc(path: str) -> Pyfunc:
    return Pyfunc(Predictor.load(Uri.of(path)))
