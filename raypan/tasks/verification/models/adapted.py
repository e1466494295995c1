"""The evidence network with a reference of its own. `raypan adapt` and `--reference` make it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load

from raypan.core.model import WEIGHTS, Files, Model
from raypan.core.scores import sigmoid
from raypan.tasks.verification.evidence import subjects
from raypan.tasks.verification.evidence.adapted_base import AdaptedBase
from raypan.tasks.verification.evidence.network import (
    CONTEXT,
    KERNELS,
    VIEWS,
    Network,
    Standing,
    Views,
)
from raypan.tasks.verification.evidence.reference import Described, Reference
from raypan.tasks.verification.stylometry.embedding import (
    GRID_SCALE,
    Int8Matrix,
    dot_products,
    on_grid,
    unit,
)
from raypan.text.folding import folded
from raypan.utils.pipeline import chunks

REFERENCE = "reference.safetensors"

_TEXTS_AT_ONCE = 64
_PAIRS_AT_ONCE = 2**13


class _Tail(NamedTuple):
    """What follows the blocks' vectors in a row."""

    explained: np.ndarray
    borrowed: np.ndarray
    sizes: np.ndarray
    usual: np.ndarray
    spread: np.ndarray
    context: np.ndarray
    subject: np.ndarray
    rare: np.ndarray


class Adapted(AdaptedBase):
    """A text's row has a unit vector for each block of n-grams and for any member, and a tail."""

    weighs_evidence = True

    @classmethod
    def class_for(cls, files: Files) -> type[Model]:
        if REFERENCE in files:
            return cls
        from raypan.tasks.verification.released.adapted import LegacyAdapted

        return LegacyAdapted

    def misfit(self, text: str, usual_length: int) -> float:
        return self._network.misfit_of(self._reference.novelty(self.count_middle(text)))

    def encode_texts(self, texts: Sequence[str]) -> Any:
        return [
            (self._reference.describe(list(map(folded, some))), self.encode_for_member(some))
            for some in chunks(texts, _TEXTS_AT_ONCE)
        ]

    def embed(self, encoded: Any) -> np.ndarray:
        return np.concatenate([self._rows(*each) for each in encoded])

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        blocks = [vectors[:, start:end] for start, end in pairwise(self._edges)]
        cosines = np.stack([dot_products(each, pairs) for each in blocks]) / GRID_SCALE**2
        tail = self._tail(vectors)
        borrowed, explained = (
            np.stack([dot_products(view, pairs) for view in np.hsplit(each, VIEWS)])
            for each in (tail.borrowed, tail.explained)
        )
        corrections = borrowed - explained
        likeness = subjects.likeness(tail.rare, tail.subject, pairs)
        standing, ratios = Standing(tail.usual, tail.spread, tail.context), np.empty(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            own = slice(start, start + _PAIRS_AT_ONCE)
            sizes = tail.sizes[pairs[own]].prod(1).T
            found = self._views.from_products(cosines[:, own], corrections[:, own], sizes)
            sides = (Standing(*(each[rows] for each in standing)) for rows in pairs[own].T)
            ratios[own] = self._network.log_ratios(found.T, likeness[own], *sides)
        return sigmoid(ratios)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        scales = np.sqrt(self._network.mixes(self._share).mean(0), dtype=np.float32)
        return rows[:, : self._edges[-1]] * scales.repeat(np.diff(self._edges))

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        shares = self._network.mixes(0).mean(0)
        blocks = self._blocks(self._reference.describe(texts).z)
        return np.concatenate(
            [each.prod(0) * share for each, share in zip(blocks, shares, strict=True)]
        )

    def style_words(self) -> np.ndarray:
        return np.intersect1d(super().style_words(), self._arrays["style_words"])

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return load(self.files[REFERENCE])

    @cached_property
    def _reference(self) -> Reference:
        return Reference.from_arrays(self.vocabulary, self._arrays)

    @cached_property
    def _network(self) -> Network:
        return Network.load(self.files[WEIGHTS])

    @cached_property
    def _share(self) -> float:
        return float(self._arrays["member.share"][0]) if self.members else 0.0

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum([0, *(block.shape[1] for block in self._cohort)])

    @cached_property
    def _cohort(self) -> list[np.ndarray]:
        """Return the reference texts' vectors, in each block."""
        blocks = self._blocks(self._reference.z)
        if self.members:
            blocks.append(unit(Int8Matrix.from_arrays(self._arrays, "member").rows))
        return list(map(on_grid, blocks))

    @cached_property
    def _views(self) -> Views:
        cosines = self._cosines(self._cohort)
        return Views(self._network, cosines, self._reference.own_subjects, self._share)

    def _blocks(self, z: np.ndarray) -> list[np.ndarray]:
        edges = self._reference.edges.tolist()
        return self._network.blocks(z, self._arrays["ngram_weights"], edges)

    def _cosines(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        products = [own @ theirs.T for own, theirs in zip(blocks, self._cohort, strict=True)]
        return np.stack(products, dtype=np.float64) / GRID_SCALE**2

    def _rows(self, described: Described, for_member: Any) -> np.ndarray:
        blocks, count = self._blocks(described.z), len(described.z)
        if for_member:
            blocks.append(unit(self.member_vectors(for_member, self._arrays["member.centre"])))
        blocks = list(map(on_grid, blocks))
        cosines, is_self = self._cosines(blocks), described.is_self.astype(np.float64)
        placed = self._views.place(cosines, described.subject, is_self)
        traits = np.hstack([described.traits, np.tile(self._reference.summary, (count, 1))])
        *standing, traits = self._views.standing(cosines, placed, is_self, traits)
        standing.append(self._network.context(traits, described.novelty))
        places = (each.swapaxes(0, 1).reshape(count, -1) for each in placed)
        tail = _Tail(*places, *standing, described.subject, described.rare)  # type: ignore[call-arg]
        return np.concatenate([*blocks, *tail], 1, dtype=np.float32)

    def _tail(self, rows: np.ndarray) -> _Tail:
        size = len(self._reference)
        widths = VIEWS * size, VIEWS * size, VIEWS, KERNELS, KERNELS, CONTEXT, size
        return _Tail(*np.hsplit(rows[:, self._edges[-1] :].astype(np.float64), np.cumsum(widths)))


MODEL = Adapted
