"""The mean of several trained models' probabilities, such as `document`'s and `nli`'s."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from raypan.config.settings import ModelSettings, Name
from raypan.core.classical import FitContext
from raypan.core.ensemble import Ensemble, load_member, packed
from raypan.core.model import Files
from raypan.core.predictor import Encoded
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.utils.errors import UserError


class AverageSettings(ModelSettings):
    members: list[Name] = Field([])
    """Two or more trained models, as folders or URIs. Their calibrated probabilities are averaged,
    and their own thresholds are ignored."""


class Average(Ensemble):
    Settings = AverageSettings

    @classmethod
    def fit(cls, settings: AverageSettings, corpus: Corpus, job: FitContext) -> Files:
        if len(settings.members) < 2:
            raise UserError("an average takes two or more trained models: add model.members=[A,B]")
        return packed([load_member(name, "style-change", job) for name in settings.members])

    def encode(self, records: Sequence[Record]) -> list[Encoded]:
        return [member.encode(records) for member in self.members]

    def predict(self, encoded: list[Encoded]) -> np.ndarray:
        parts = zip(self.members, encoded, strict=True)
        return np.asarray(np.mean([member.predict(own).values for member, own in parts], axis=0))


MODEL = Average
