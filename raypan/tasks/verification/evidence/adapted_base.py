"""What every adapted verifier has: its reference's boilerplate, and perhaps a member."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from safetensors.numpy import load

from raypan.config.settings import Count, ModelSettings
from raypan.core.ensemble import files_without_weights, unpacked
from raypan.core.model import WEIGHTS, Embedder, Files, Runtime
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.embedding import unit
from raypan.tasks.verification.stylometry.ngram_model import NgramModel
from raypan.text import passages

BOILERPLATE = "boilerplate.safetensors"


class AdaptedSettings(ModelSettings):
    shortest: Count = 300
    """A text with fewer characters gets no answer. Short reference texts lower this, to 100."""


class AdaptedBase(NgramModel):
    """An adapted verifier.

    It keeps the model that it was adapted from, as a member, if that model's vectors help.
    """

    Settings = AdaptedSettings
    made_by = "raypan adapt"

    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        super().__init__(settings, files, runtime)
        self.members = [member.on(self.runtime) for member in unpacked(files)]
        self.wants_gpu = any(member.model.wants_gpu for member in self.members)
        self.ignores_case = all(member.model.ignores_case for member in self.members)

    @cached_property
    def _boilerplate(self) -> np.ndarray:
        return np.asarray(load(self.files[BOILERPLATE])["shingles"])

    def without_weights(self) -> Self:
        """Drop the member's weights, and keep those that say whether a text fits the reference."""
        files = {**files_without_weights(self, self.members), WEIGHTS: self.files[WEIGHTS]}
        return type(self)(self.settings, files, self.runtime)

    def without_boilerplate(self, text: str) -> str:
        return passages.without(text, self._boilerplate)

    def encode_for_member(self, texts: Sequence[str]) -> Any:
        """Return what `member_vectors` takes, or None if there is no member."""
        if not self.members:
            return None
        found, counts = windows.windows(texts, self.width)
        return self._member.encode_texts(found), counts

    def member_vectors(self, encoded: Any, centre: np.ndarray) -> np.ndarray:
        """Return the mean of the member's unit vectors for each text's windows."""
        vectors = self._member.vectors(self._member.embed(encoded[0]))
        return windows.pooled(unit(vectors.astype(np.float64) - centre), encoded[1])

    @property
    def _member(self) -> Embedder:
        return cast(Embedder, self.members[0].model.embedder())
