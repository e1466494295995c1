"""Word, punctuation and character n-gram frequencies under a learned metric. It needs no GPU."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from raypan.config.settings import Count, ModelSettings
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import WEIGHTS, Files, Model
from raypan.corpus.corpus import Corpus
from raypan.corpus.store import Store
from raypan.tasks.verification.sampling import AuthoredText
from raypan.tasks.verification.screen import Screen
from raypan.tasks.verification.stylometry import classifier, estimator, windows
from raypan.tasks.verification.stylometry.embedding import dot_products, levelled
from raypan.tasks.verification.stylometry.ngram_model import WINDOW, NgramModel, ngram_files
from raypan.text.folding import folded
from raypan.text.repairs import repaired
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import chunks

_TEXTS_AT_ONCE = 64


class StylometricSettings(ModelSettings):
    former_defaults: ClassVar = {"shortest": 1000}

    shortest: Count = 400
    """The fewest characters that a text needs to get an answer. If the training texts are short,
    raypan lowers this limit to suit them, but not below 100."""
    sample: int = Field(4000, ge=8)
    """The most training texts to fit on. The seed determines the sample, and each text takes about
    0.4 MB of memory."""


class Stylometric(ClassicalModel, NgramModel):
    Settings = StylometricSettings
    TRAITS = classifier.TRAITS
    ignores_case = True

    @classmethod
    def class_for(cls, files: Files) -> type[Model]:
        if WINDOW in files:
            return cls
        from raypan.tasks.verification.released.stylometric import LegacyStylometric

        return LegacyStylometric

    @classmethod
    def fit(cls, settings: StylometricSettings, corpus: Corpus, job: FitContext) -> Files:
        return cls.fit_to(settings, estimator.authored_texts(corpus), corpus.store, job.seed)

    @classmethod
    def fit_to(
        cls, settings: StylometricSettings, known: Sequence[AuthoredText], store: Store, seed: int
    ) -> Files:
        """Return the files of a model that is fitted to these of the store's texts."""
        known = estimator.select_texts(known, settings.sample, seeded_rng(seed, "fitting sample"))
        texts = [
            repaired(text[: 2 * windows.LONGEST])
            for keys in chunks(np.array([each.key for each in known]), _TEXTS_AT_ONCE)
            for text in store.texts(keys)
        ]
        screen = Screen.fit(texts, min(settings.shortest, windows.LONGEST))
        refusals = list(map(screen.refusal, texts))
        if all(refusals):
            raise UserError(
                f"no training text can be used: the first {refusals[0]}."
                " model.shortest sets the least length"
            )
        usable = [row for row, refusal in enumerate(refusals) if not refusal]
        known, texts = [known[row] for row in usable], [folded(texts[row]) for row in usable]
        width = windows.width_for(list(map(len, texts)))
        texts = [text[:width] for text in texts]
        vocabulary, weights = estimator.fit(known, texts, screen.shortest, seed)
        return {**ngram_files(screen, width, vocabulary), WEIGHTS: weights.to_safetensors()}

    @cached_property
    def weights(self) -> estimator.Weights:
        return estimator.Weights.load(self.files[WEIGHTS])

    def encode_texts(self, texts: Sequence[str]) -> Any:
        return self.count_windows(list(map(folded, texts)))

    def embed(self, encoded: Any) -> np.ndarray:
        return self.weights.encoder.rows(*encoded)

    def embed_vectors(self, encoded: Any) -> np.ndarray:
        return self.weights.encoder.vectors(*encoded)

    def search_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return levelled(vectors)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        cosines, traits = dot_products(self.vectors(vectors), pairs), vectors[:, -self.TRAITS :]
        return self.weights.classifier.probabilities(cosines, traits, pairs)

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        space, terms = self.weights.encoder.space, np.zeros(len(self.vocabulary.ngrams))
        terms[space.columns] = space.transform(self.vocabulary.counts(texts)).prod(0)
        return terms


MODEL = Stylometric
