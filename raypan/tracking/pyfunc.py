"""What `mlflow.pyfunc.load_model` gives for a raypan model.

Registered models import `_load_pyfunc` from this module by name, so neither may move.
"""

from typing import Any

import pandas as pd

from raypan.core.dataframes import score_frame, vectors
from raypan.core.predictor import Predictor
from raypan.corpus.reading.fields import optional_tag
from raypan.corpus.reading.objects import frame_rows
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

TEXT, VECTOR = "text", "vector"


class Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Score the rows, or for a verifier that gets a column `text` alone, embed them.

        A missing value is None, since MLflow would write NaN into its JSON.
        """
        given, task = _rows(model_input), self.predictor.task
        columns = {*getattr(given, "columns", ())}
        if TEXT in columns and not columns & {"pair", *task.text_columns}:
            answers = _vectors(self.predictor, given)
        else:
            answers = score_frame(self.predictor, given, is_served=True)
        gaps = answers.columns[answers.isna().any()]
        return answers.astype(dict.fromkeys(gaps, object)).where(answers.notna(), None)


def _vectors(predictor: Predictor, frame: pd.DataFrame) -> pd.DataFrame:
    """Return each row's id, and its vector or else the reason why it has none."""
    _, index, rows = frame_rows(frame)
    found = vectors(predictor, [row.get(TEXT) for row in rows])
    ids = [optional_tag(row, "id") for row in rows]
    columns = {
        "id": ids if any(ids) else [str(number) for number in range(1, len(rows) + 1)],
        VECTOR: [None if why else row.tolist() for row, why in zip(*found, strict=True)],
        "reason": found.reasons,
    }
    return pd.DataFrame(columns, index)


def _rows(given: Any) -> Any:
    """Undo what MLflow does to an input that it has checked against the signature."""
    if not isinstance(given, pd.DataFrame):
        return given
    if given.columns.empty:
        raise UserError(
            "the input needs the columns text1 and text2, or for vectors and style change text"
        )
    is_folded = len(given) == 1 and all(isinstance(cell, list) for cell in given.iloc[0])
    return pd.DataFrame(given.iloc[0].to_dict()) if is_folded and "pair" not in given else given


def _load_pyfunc(path: str) -> Pyfunc:
    return Pyfunc(Predictor.load(Uri.of(path)))
