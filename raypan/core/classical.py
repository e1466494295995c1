"""Models that fit themselves in one call."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raypan.core.model import Files, Model
from raypan.core.predictor import Predictor
from raypan.corpus.corpus import Corpus


@dataclass(frozen=True)
class FitContext:
    """What a training job lends to a model that fits itself."""

    seed: int
    load: Callable[[str], Predictor]
    score: Callable[[Predictor, Corpus], np.ndarray]
    embed: Callable[[Predictor, Sequence[str]], np.ndarray]  # A row for each text.
    data: str | None = None  # The fingerprint of `data.train`, before any split.


class ClassicalModel(Model):
    """A model that fits itself in one process, and so skips the DeepSpeed loop."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, corpus: Corpus, job: FitContext) -> Files:
        """Fit the model, and return its files: JSON and safetensors."""

    @classmethod
    def loads_models(cls, settings: Any) -> bool:
        """Return whether `fit` calls `job.load`. It then runs in the job's driver."""
        return bool(getattr(settings, "members", None))
