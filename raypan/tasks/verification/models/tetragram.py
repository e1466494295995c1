"""PAN's tetragram baseline: the cosine of TF-IDF vectors of character 4-grams."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from safetensors.numpy import load, save

from raypan.config.settings import Count, ModelSettings
from raypan.core.calibration import Calibration
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import WEIGHTS, Embedder, Feature, Files, as_json
from raypan.core.scores import NO_ANSWER
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import neighbours
from raypan.tasks.verification.baselines import tetragrams
from raypan.tasks.verification.explanation import top_features
from raypan.tasks.verification.measures import measures
from raypan.tasks.verification.sampling import fitting_sample
from raypan.utils.errors import UserError
from raypan.utils.notices import Notice, TextCode
from raypan.utils.pipeline import chunks

VOCABULARY = "vocabulary.json"

_THRESHOLDS = [n / 100 for n in range(1, 99)]
_BAND = 0.49, 0.51
_PAIRS_IN_CACHE = 32


class TetragramSettings(ModelSettings):
    vocabulary: Count = 3000
    """How many of the commonest character 4-grams to use as features."""
    sample: Count = 5000
    """The most training pairs to fit on. The seed determines the sample, and its texts are held in
    memory."""


def unit_vectors(counts: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """Return a unit vector for each text, or zeros for one with no known 4-gram."""
    vectors = counts * idf
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return np.asarray(vectors, np.float32)


def cosines(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's cosine, or NaN where a text has the zero vector."""
    products = [
        np.einsum("ij,ij->i", vectors[some[:, 0]], vectors[some[:, 1]], dtype=np.float64)
        for some in chunks(pairs, _PAIRS_IN_CACHE)
    ]
    nonzero = np.asarray(vectors.any(1))
    return np.where(nonzero[pairs].all(1), np.concatenate([[], *products]), np.nan)


def stretch(cosine: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map cosines from `low` to `high` onto the band, and the others onto the rest of [0, 1]."""
    values = np.interp(cosine, [0, low, high, 1], [0, *_BAND, 1])
    return np.where(np.isnan(cosine), NO_ANSWER, values)


def rescale(cosine: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map values up to `low` onto [0, 0.49], from `high` onto [0.51, 1], and others to 0.5."""
    return Calibration(band=_BAND).apply(stretch(cosine, low, high))


def best_band(labels: np.ndarray, cosine: np.ndarray) -> tuple[float, float]:
    """Return the two thresholds on the grid that give the highest overall score."""
    order = np.argsort(cosine, kind="stable")  # Sorted values are quicker to rank for the AUC.
    labels, cosine = labels[order], cosine[order]
    bands = combinations(_THRESHOLDS, 2)
    return max(bands, key=lambda band: measures(labels, rescale(cosine, *band))["overall"])


class Tetragram(ClassicalModel, Embedder):
    Settings = TetragramSettings

    @classmethod
    def fit(cls, settings: TetragramSettings, corpus: Corpus, job: FitContext) -> Files:
        sample = fitting_sample(corpus, settings.sample, job.seed)
        keys, rows = np.unique(neighbours(sample.records), return_inverse=True)
        texts = sample.store.texts(keys)
        vocabulary = tetragrams.commonest(texts, settings.vocabulary)
        if not vocabulary:
            raise UserError("the training texts are too short: none has four characters")
        counts = tetragrams.count(texts, vocabulary)
        holders = np.count_nonzero(counts, axis=0)
        idf = (1 + np.log((1 + len(texts)) / (1 + holders))).astype(np.float32)
        band = best_band(sample.labels, cosines(unit_vectors(counts, idf), rows.reshape(-1, 2)))
        return {
            VOCABULARY: as_json(vocabulary),
            WEIGHTS: save({"idf": idf, "band": np.array(band)}),
        }

    @cached_property
    def _vocabulary(self) -> list[str]:
        return list(self.read_json(VOCABULARY))

    @cached_property
    def _fitted(self) -> dict[str, np.ndarray]:
        return load(self.files[WEIGHTS])

    def screen(self, text: str) -> Notice | None:
        return TextCode.UNDER_FOUR_CHARACTERS() if len(text) < tetragrams.SIZE else None

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        return tetragrams.count(texts, self._vocabulary)

    def embed(self, encoded: np.ndarray) -> np.ndarray:
        return unit_vectors(encoded, self._fitted["idf"])

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return stretch(cosines(vectors, pairs), *self._fitted["band"])

    def banded(self, values: np.ndarray) -> np.ndarray:
        return Calibration(band=_BAND).apply(values)

    def explain(self, first: str, second: str) -> list[Feature]:
        """Return the 4-grams that weigh most.

        The cosine is the sum of the products, and also 1 less half the squared differences.
        """
        counts = self.encode_texts([first, second])
        one, other = self.embed(counts)
        weights = one * other - (one - other) ** 2 / 2
        return top_features(
            weights, counts, [first, second], lambda n: ("characters", self._vocabulary[n])
        )


MODEL = Tetragram
