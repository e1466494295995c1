"""What `mlflow.pyfunc.load_model` gives for a raypan model.

Registered models import `_load_pyfunc` from this module by name, so neither may move.
"""

from typing import Any

import pandas as pd

from raypan.core.dataframes import score_frame
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError


class Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Score the rows. A missing value is None, since MLflow would write NaN into its JSON."""
        answers = score_frame(self.predictor, _rows(model_input), is_served=True)
        gaps = answers.columns[answers.isna().any()]
        return answers.astype(dict.fromkeys(gaps, object)).where(answers.notna(), None)


def _rows(given: Any) -> Any:
    """Undo what MLflow does to an input that it has checked against the signature."""
    if not isinstance(given, pd.DataFrame):
        return given
    if given.columns.empty:
        raise UserError("the input needs the columns text1 and text2, or for style change text")
    is_folded = len(given) == 1 and all(isinstance(cell, list) for cell in given.iloc[0])
    return pd.DataFrame(given.iloc[0].to_dict()) if is_folded and "pair" not in given else given


def _load_pyfunc(path: str) -> Pyfunc:
    return Pyfunc(Predictor.load(Uri.of(path)))
