"""Word, punctuation and character n-gram frequencies under a learned metric. It needs no GPU."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field
from safetensors.numpy import load, save

from raypan.corpus.corpus import Corpus
from raypan.mapping import chunks
from raypan.model import WEIGHTS, ClassicalModel, Embedder, Feature, Files, Fitting, as_json
from raypan.seeds import stream
from raypan.settings import Count, ModelSettings
from raypan.verification.cleaning import clean
from raypan.verification.explaining import heaviest
from raypan.verification.screening import Screen
from raypan.verification.stylometry import embedding, fitting, selection
from raypan.verification.stylometry.spelling import Speller
from raypan.verification.stylometry.vocabulary import Profiles, Vocabulary

SCREEN = "screen.json"
VOCABULARY = "vocabulary.safetensors"

_LONGEST_IN_TRAINING = 50_000  # Characters of a text.
_TEXTS_AT_ONCE = 64


class StylometricSettings(ModelSettings):
    shortest: Count = 1000
    """A text with fewer characters gets no answer. Short training texts lower this."""
    sample: int = Field(4000, ge=8)
    """The most training texts to fit on, drawn by the seed. Each takes about 0.7 MB of memory."""


class Stylometric(ClassicalModel, Embedder):
    Settings = StylometricSettings
    shard_size = 2**13  # A text's row takes 66 kB.

    @classmethod
    def fit(cls, settings: StylometricSettings, corpus: Corpus, job: Fitting) -> Files:
        rng = stream(job.seed, "fitting sample")
        known = selection.select(selection.authored(corpus), settings.sample, rng)
        texts = [
            clean(text)[:_LONGEST_IN_TRAINING]
            for keys in chunks(np.array([each.key for each in known]), _TEXTS_AT_ONCE)
            for text in corpus.store.texts(keys)
        ]
        screen = Screen.fit(texts, min(settings.shortest, _LONGEST_IN_TRAINING))
        usable = [row for row, text in enumerate(texts) if not screen.fault(text)]
        known, texts = [known[row] for row in usable], [texts[row] for row in usable]
        vocabulary, weights = fitting.fit(known, texts, screen.shortest, job.seed)
        arrays = {name: getattr(vocabulary, name) for name in ("common", "ngrams", "blocks")}
        return {
            SCREEN: as_json(screen.model_dump()),
            VOCABULARY: save(arrays),
            WEIGHTS: weights.serialised(),
        }

    @cached_property
    def _screen(self) -> Screen:
        return Screen(**self.read_json(SCREEN))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(**load(self.files[VOCABULARY]))

    @cached_property
    def _weights(self) -> fitting.Weights:
        return fitting.Weights.load(self.files[WEIGHTS])

    def screen(self, text: str) -> str | None:
        return self._screen.fault(text)

    def encode_texts(self, texts: Sequence[str]) -> Profiles:
        return self._vocabulary.profiles([clean(text) for text in texts])

    def embed(self, encoded: Profiles) -> np.ndarray:
        metric, cohort = self._weights.metric, self._weights.cohort
        rows = np.empty((len(encoded), cohort.shape[1] + embedding.TRAITS), np.float32)
        for some, out in zip(*(chunks(x, _TEXTS_AT_ONCE) for x in (encoded, rows)), strict=True):
            out[:] = embedding.embed(metric.place(some.roots), some.lengths, cohort)
        return rows

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return self._weights.judge.probabilities(embedding.features(vectors, pairs))

    def explain(self, first: str, second: str) -> list[Feature]:
        """An n-gram's weight is its term in the cosine of the two texts."""
        texts = [clean(first), clean(second)]
        points = self._weights.metric.place(self._vocabulary.profiles(texts).roots[:, 0])
        speller = Speller(self._vocabulary, texts)
        return heaviest(points[0] * points[1], speller.counts, texts, speller.spell)


MODEL = Stylometric
