"""PAN's compression baseline: how well a character model of each text predicts the other."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field
from safetensors.numpy import load, save

from raypan.config.settings import Count, ModelSettings
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import WEIGHTS, Files
from raypan.core.scores import NO_ANSWER, sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.tasks.verification.baselines.ppm import pair_entropies
from raypan.tasks.verification.sampling import fitting_sample
from raypan.utils.notices import Notice, TextCode
from raypan.utils.progress import Progress


class CompressionSettings(ModelSettings):
    order: int = Field(5, ge=0, le=16)
    """The longest context that the character model uses, in characters."""
    band: float = Field(0.05, ge=0, lt=0.5)
    """A pair gets no answer if its probability is within this distance of 0.5."""
    sample: Count = 2000
    """The most training pairs to fit on. The seed determines the sample."""


def features(records: Sequence[Record], order: int) -> np.ndarray:
    """Return the mean and the absolute difference of each pair's two cross-entropies."""
    first, second = pair_entropies([record.texts for record in records], order).T
    return np.stack([(first + second) / 2, np.abs(first - second)], axis=1)


class Compression(ClassicalModel):
    Settings = CompressionSettings
    shard_size = 1024

    @classmethod
    def fit(cls, settings: CompressionSettings, corpus: Corpus, job: FitContext) -> Files:
        from sklearn.linear_model import LogisticRegression

        sample = fitting_sample(corpus, settings.sample, job.seed)
        progress, rows = Progress("Compressed pairs", len(sample)), []
        for records in sample.batches(cls.shard_size):
            rows.append(features(records, settings.order))
            progress.advance(len(records))
        fitted = LogisticRegression(max_iter=1000).fit(np.concatenate(rows), sample.labels)
        return {WEIGHTS: save({"weights": fitted.coef_[0], "intercept": fitted.intercept_})}

    @cached_property
    def _fitted(self) -> dict[str, np.ndarray]:
        return load(self.files[WEIGHTS])

    def screen(self, text: str) -> Notice | None:
        return None if text else TextCode.EMPTY()

    def encode(self, records: Sequence[Record]) -> np.ndarray:
        return features(records, self.settings.order)

    def predict(self, encoded: np.ndarray) -> np.ndarray:
        return sigmoid((encoded * self._fitted["weights"]).sum(1) + self._fitted["intercept"])

    def banded(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.abs(values - NO_ANSWER) <= self.settings.band, NO_ANSWER, values)


MODEL = Compression
