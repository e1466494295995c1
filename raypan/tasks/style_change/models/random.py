"""The random baseline of Kucukkaya, Sahin and Toraman: a fair coin at each boundary."""

from collections.abc import Sequence

import numpy as np

from raypan.config.settings import ModelSettings
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import Files, as_json
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.utils.hashing import key_of, seeded_rng

SEED = "seed.json"


class Random(ClassicalModel):
    @classmethod
    def fit(cls, settings: ModelSettings, corpus: Corpus, job: FitContext) -> Files:
        return {SEED: as_json(job.seed)}

    def predict(self, encoded: Sequence[Record]) -> np.ndarray:
        """Toss a coin for each boundary.

        A document's coins follow from the seed and its text, not from its name or its place.
        """
        seed, coins = self.read_json(SEED), []
        for record in encoded:
            rng = seeded_rng(seed, "coins", *map(key_of, record.texts))
            coins.append(rng.integers(2, size=len(record.texts) - 1))
        return np.concatenate([np.empty(0), *coins])


MODEL = Random
