"""What the verifiers that count stylometry's n-grams have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from raypan.core.model import Embedder, Feature
from raypan.tasks.verification.cleaning import clean, folded
from raypan.tasks.verification.explanation import top_features
from raypan.tasks.verification.screen import Screen
from raypan.tasks.verification.stylometry.decoder import NgramDecoder
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary

SCREEN = "screen.json"
VOCABULARY = "vocabulary.safetensors"
WINDOW = "window.json"

_EXPLAINED = 30_000  # Characters of a text.


class NgramModel(Embedder):
    TRAITS: ClassVar[int]  # How many numbers follow the vector in a row.
    shard_size = 2**13  # A text's row takes up to 66 kB.
    is_guarded = True
    canonical = staticmethod(folded)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(**self.read_json(SCREEN)).floored(self.settings.shortest)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.files[VOCABULARY])

    @cached_property
    def _width(self) -> int:
        return int(self.read_json(WINDOW)["characters"])

    def screen(self, text: str) -> str | None:
        return self._screen.fault(text)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : -self.TRAITS]

    @abstractmethod
    def terms(self, texts: Sequence[str]) -> np.ndarray:
        """Each n-gram's term in the cosine of two canonical texts."""

    def explain(self, first: str, second: str) -> list[Feature]:
        cleaned = [clean(each)[:_EXPLAINED] for each in (first, second)]
        texts = list(map(self.canonical, cleaned))
        speller = NgramDecoder(self._vocabulary, texts)
        return top_features(self.terms(texts), speller.counts, cleaned, speller.spell)
