"""Scores with the stylometric model folders of raypan 0.1.0, whose weights are of another kind."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from safetensors.numpy import load

from raypan.core.model import WEIGHTS
from raypan.core.scores import sigmoid
from raypan.tasks.verification.released.misfit import misfit_of
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.embedding import dot_products, rows_of, unit
from raypan.tasks.verification.stylometry.ngram_model import NgramModel
from raypan.tasks.verification.stylometry.ngrams import hashed
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import halves_of
from raypan.text.folding import clean
from raypan.text.traits import middle

_CLIP, _NEIGHBOURS, _LARGEST_LOGIT = 3, 40, 30
_NEVER_WINDOWED = 10_000  # Characters.
# Character n-grams that a vocabulary has only if the training texts had the trait.
_SIGNS = {"spacing": ["e , ", "s . "], "entities": ["&quo", "&#39"], "tags": ["</p>", "<br>"]}


class LegacyStylometric(NgramModel):
    TRAITS = 3  # Likeness to the training authors, the halves' likeness, and the log length.
    canonical = staticmethod(clean)

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        return {name: each.astype(np.float64) for name, each in load(self.files[WEIGHTS]).items()}

    @cached_property
    def _longest(self) -> int:
        """Return the longest training text's length, which a fit on few authors did not record."""
        return int(np.expm1(load(self.files[WEIGHTS])["limits"][1, -1])) or windows.LONGEST

    @cached_property
    def familiar_traits(self) -> frozenset[str]:  # type: ignore[override]
        found = {name for name, signs in _SIGNS.items() if any(map(self._knows, signs))}
        has_lower, has_upper = (
            any(self._knows(each, block=-2) for each in letters)
            for letters in ("aeiouаеοα", "AEIOTАВПΟΑΤ")  # noqa: RUF001
        )
        found |= {"lower case"} if has_lower and not has_upper else set()
        return frozenset(found | ({"upper case"} if has_upper and not has_lower else set()))

    def without_weights(self) -> "LegacyStylometric":
        """Keep the weights, which record how long the training texts were."""
        return self

    def misfit(self, text: str, usual_length: int) -> float:
        counts = self.vocabulary.counts([middle(clean(text), min(self._longest, windows.LONGEST))])
        # The folder has the roots of shares, which are those of counts at the usual length.
        totals, blocks = counts.totals[0] * usual_length / counts.lengths[0], self.vocabulary.blocks
        means, spread = (
            self._weights[name] * np.sqrt(totals + 1)[blocks] for name in ("mean", "spread")
        )
        space = FeatureSpace.from_roots(means, spread, blocks, totals)
        return misfit_of(space, counts, usual_length, 2 * len(self._weights["cohort"]))

    def encode_texts(self, texts: Sequence[str]) -> Any:
        found = []
        for text in map(clean, texts):
            is_long = len(text) > max(2 * self._longest, _NEVER_WINDOWED)
            found.append(windows.windows([text], self._longest)[0] if is_long else [text])
        every = [window for own in found for window in own]
        lengths = np.array(list(map(len, every)))
        return self._roots(every), lengths, np.array(list(map(len, found)), int)

    def embed(self, encoded: Any) -> np.ndarray:
        roots, lengths, counts = encoded
        cohort = self._weights["cohort"]
        nearest = min(_NEIGHBOURS, len(cohort) // 8 + 1)
        rows = np.empty((len(counts), cohort.shape[1] + self.TRAITS), np.float32)
        for texts, own in windows.groups(counts):
            whole, first, second = unit(self._transform(roots[own])).swapaxes(0, 1)
            familiarity = np.sort(whole @ cohort.T)[:, -nearest:].mean(1)
            parts = whole, familiarity, np.vecdot(first, second), np.log1p(lengths[own])
            rows[texts] = rows_of(*(windows.pooled(each, counts[texts]) for each in parts))
        return rows

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Score pairs with one regression for in-domain pairs, one for the others, and a gate."""
        weights, sides = self._weights["weights"], vectors[:, -self.TRAITS :][pairs]
        traits = np.hstack([sides.min(1), sides.max(1)]).astype(np.float64)
        traits = traits.clip(*self._weights["limits"])
        cosines = dot_products(self.vectors(vectors), pairs)[:, None]
        terms = np.hstack([cosines, traits, cosines * traits])
        logits = (terms[:, None] * weights[:, :-1]).sum(2) + weights[:, -1]
        inside, outside, gate = sigmoid(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)).T
        return np.asarray(inside + gate * (outside - inside))

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        return np.asarray(self._transform(self._roots(texts)[:, 0]).prod(0))

    def _knows(self, characters: str, block: int = -1) -> bool:
        ngram = hashed(characters, self.vocabulary.common)[block][1]  # The first has a space.
        return bool(ngram in self.vocabulary.ngrams[self.vocabulary.blocks == block % 6])

    def _roots(self, texts: Sequence[str]) -> np.ndarray:
        """Return the square roots of the n-grams' shares: in each whole text, and in its halves."""
        vocabulary = self.vocabulary
        roots = np.empty((len(texts), 3, len(vocabulary.ngrams)), np.float16)
        for row, text in enumerate(texts):
            halves = map(vocabulary.count, halves_of(text))
            counts, totals = (np.stack([a + b, a, b]) for a, b in zip(*halves, strict=True))
            roots[row] = np.sqrt(counts / np.maximum(totals, 1)[:, vocabulary.blocks])
        return roots

    def _transform(self, roots: np.ndarray) -> np.ndarray:
        weights = self._weights
        centred = roots.reshape(-1, roots.shape[-1]) - weights["mean"]
        points = centred / (_CLIP * weights["spread"])
        points = np.tanh(points, out=points) * (_CLIP * weights["scale"])
        points -= (points @ weights["directions"].T * weights["damping"]) @ weights["directions"]
        return np.asarray(points.reshape(roots.shape))
