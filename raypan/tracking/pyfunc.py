"""What `mlflow.pyfunc.load_model` gives for a raypan model."""

from typing import Any

import pandas as pd

from raypan.core.dataframes import score_frame
from raypan.core.predictor import Predictor
from raypan.utils.storage.uri import Uri


class Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        return score_frame(self.predictor, model_input, is_served=True)


def _load_pyfunc(path: str) -> Pyfunc:
    return Pyfunc(Predictor.load(Uri.of(path)))
