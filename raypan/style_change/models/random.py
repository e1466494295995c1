"""The second paper's random baseline: a fair coin at each boundary."""

from collections.abc import Sequence

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.model import ClassicalModel, Files, Fitting, as_json
from raypan.seeds import key_of, stream
from raypan.settings import ModelSettings

SEED = "seed.json"


class Random(ClassicalModel):
    @classmethod
    def fit(cls, settings: ModelSettings, corpus: Corpus, job: Fitting) -> Files:
        return {SEED: as_json(job.seed)}

    def predict(self, encoded: Sequence[Record]) -> np.ndarray:
        """A document's coins follow from the seed and its text, not from its name or its place."""
        seed = self.read_json(SEED)
        coins = [
            stream(seed, "coins", *map(key_of, record.texts)).integers(
                2, size=len(record.texts) - 1
            )
            for record in encoded
        ]
        return np.concatenate([np.empty(0), *coins])


MODEL = Random
