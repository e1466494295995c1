"""A verifier from outside raypan: Cosine Delta, on the commonest words of the training texts."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from raypan.plugins import (
    ClassicalModel,
    Corpus,
    Embedder,
    Files,
    FitContext,
    ModelSettings,
    as_json,
)


class FunctionWordsSettings(ModelSettings):
    words: int = 150
    """How many words to count."""


def shares(text: str, words: Sequence[str]) -> list[float]:
    counts = Counter(re.findall(r"\w+", text.lower()))
    return [counts[word] / max(counts.total(), 1) for word in words]


class FunctionWords(ClassicalModel, Embedder):
    Settings = FunctionWordsSettings

    @classmethod
    def fit(cls, settings: FunctionWordsSettings, corpus: Corpus, job: FitContext) -> Files:
        texts = corpus.sample_texts(1000, np.random.default_rng(job.seed))
        counts = Counter(re.findall(r"\w+", " ".join(texts).lower()))
        words = [word for word, _ in counts.most_common(settings.words)]
        table = np.array([shares(text, words) for text in texts])
        fitted = [words, table.mean(0).tolist(), (table.std(0) + 1e-9).tolist()]
        return {"fitted.json": as_json(fitted)}

    def embed(self, encoded: Sequence[str]) -> np.ndarray:
        words, mean, spread = self.read_json("fitted.json")
        rows = (np.array([shares(text, words) for text in encoded]) - mean) / spread
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        cosines = np.vecdot(vectors[pairs[:, 0]], vectors[pairs[:, 1]], dtype=np.float64)
        return ((1 + cosines) / 2).clip(0, 1)
