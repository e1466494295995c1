"""The evidence network, written once for NumPy arrays and torch tensors.

Training runs it on tensors. Scoring runs it on arrays, so that a question needs no torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load

from raypan.tasks.verification.evidence import novelty, reference
from raypan.tasks.verification.stylometry.ngrams import BLOCKS

Array = Any  # Of NumPy or of torch.

VIEWS = 4
KERNELS = VIEWS + len(BLOCKS)
HOME_TRAITS = 4 + novelty.SIZE
CONTEXT = 12  # The numbers into which the network condenses what it knows of one text.
LARGEST = 12  # No natural log of a likelihood ratio is larger.

_QUANTILES = 0.16, 0.5, 0.84, 0.97
_PAIR_SCORES = KERNELS + 2 * VIEWS + 2
# The sizes of each perceptron's input, hidden layers and output.
PERCEPTRONS = {
    "ngram": (reference.STATISTICS, 16, 1),
    "text": (reference.TRAITS + reference.SUMMARY + 4 * VIEWS + 1, 32, CONTEXT),
    "pair": (_PAIR_SCORES + 2 * CONTEXT, 48, 3),
    "misfit": (novelty.SIZE, 24, 1),
    "home_text": (HOME_TRAITS + 1, 16, CONTEXT // 2),
    "home_pair": (2 + CONTEXT, 24, 2),
}


def first_weights(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the weights that training starts from, with views that differ from each other."""
    mixes = [[2, 1, 1, 1, 1.5, 2], [2, 1, 1, 1, 1.5, 2], [1, 1, 3, 1.5, 1, 1], [2, 1, 1, 1, 1.5, 1]]
    weights = {
        "ngram_linear": 0.45 * np.eye(reference.STATISTICS)[len(BLOCKS) + 2],
        "views_mix": np.log(mixes),
        "views_ridge": np.log([20, 1, 1, 3]),
        "views_focus": np.log([1, 0.5, 0.5, 1.5]),
        "views_removed": np.array([0, 0.1, 0.1, 0.8]),
        "pair_linear": np.r_[np.full(VIEWS, 0.5), np.zeros(_PAIR_SCORES - VIEWS)],
        "pair_mix": np.zeros((CONTEXT, _PAIR_SCORES)),
    }
    for name, sizes in PERCEPTRONS.items():
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            size = 0.2 if layer else 0.7
            weights[f"{name}_{layer}_weight"] = rng.normal(0, size / inputs**0.5, (inputs, outputs))
            weights[f"{name}_{layer}_bias"] = np.zeros(outputs)
    return {name: each.astype(np.float32) for name, each in sorted(weights.items())}


class Placed(NamedTuple):
    """Where some texts lie among the reference texts, in each view. The texts come last but one."""

    explained: Array  # The part of a text that the reference explains, whitened.
    borrowed: Array  # How much of each reference text is taken from it, as sharing its subject.
    sizes: Array  # The length of what is left.


class Standing(NamedTuple):
    """What one text brings to any pair."""

    usual: Array  # Its median similarity to the reference texts, in each view and block.
    spread: Array
    context: Array


@dataclass(frozen=True)
class Network:
    weights: Mapping[str, Array]
    xp: ModuleType = np

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls({name: each.astype(np.float64) for name, each in load(bytes(content)).items()})

    def ngram_weights(self, statistics: Array) -> Array:
        """Return how much each n-gram counts, from its statistics in the reference."""
        logs = self._perceptron("ngram", statistics)[:, 0]
        return self.xp.exp(logs + statistics @ self.weights["ngram_linear"])

    def blocks(self, z: Array, weights: Array, edges: Sequence[int]) -> list[Array]:
        """Return each text's unit vector in each block of n-grams."""
        parts = (z[:, start:end] * weights[start:end] for start, end in pairwise(edges))
        return [each / self.xp.sqrt((each * each).sum(1) + 1e-9)[:, None] for each in parts]

    def mixes(self, share: float) -> Array:
        """Return each block's share in each view. A member's vectors are one more block."""
        mixes = self.xp.exp(self.weights["views_mix"])
        mixes = mixes / mixes.sum(1)[:, None]
        if not share:
            return mixes
        return self.xp.concatenate([(1 - share) * mixes, share + 0 * mixes[:, :1]], 1)

    def misfit(self, measures: Array) -> Array:
        """Return the log-odds that a text is of another kind than the reference."""
        return self._perceptron("misfit", measures)[:, 0]

    def misfit_of(self, measures: Array) -> float:
        """Return `misfit` for one text, as a probability."""
        return float(self._sigmoid(self.misfit(measures))[0])

    def context(self, traits: Array, measures: Array) -> Array:
        """Condense a text's traits, from `Views.standing`, and its measures of novelty."""
        misfit = self._sigmoid(self.misfit(measures))[:, None]
        return self._perceptron("text", self.xp.concatenate([traits, misfit], 1))

    def log_ratios(
        self, similarities: Array, subjects: Array, first: Standing, second: Standing
    ) -> Array:
        """Return the natural log of each pair's likelihood ratio.

        `similarities` has a column for each view and block. `subjects` has two, for the rare words
        that the texts share, and for their likeness to the same reference texts.
        """
        xp = self.xp
        one, other = (xp.arcsinh((similarities - s.usual) / s.spread / 2) for s in (first, second))
        gaps, plain = xp.abs(one - other)[:, :VIEWS], xp.arcsinh(10 * similarities[:, :VIEWS])
        scores = xp.concatenate([(one + other) / 2, gaps, plain / 2, subjects], 1)
        inputs = xp.concatenate([scores, *self._both(first.context, second.context)], 1)
        shift, slope, trust = self._perceptron("pair", inputs).T
        # Which view to believe depends on the reference, and on where the texts lie in it.
        mix = (first.context + second.context) @ self.weights["pair_mix"] / 8
        own = self.weights["pair_linear"] + mix
        odds = shift + xp.exp(xp.tanh(slope)) * ((scores * own).sum(1) - 1)
        return LARGEST * xp.tanh(odds * self._sigmoid(3 * trust + 1) / LARGEST)

    def home_context(self, traits: Array, measures: Array) -> Array:
        """Return what one text brings to a pair that has no reference."""
        misfit = self._sigmoid(self.misfit(measures))[:, None]
        return self._perceptron("home_text", self.xp.concatenate([traits, measures, misfit], 1))

    def home_log_ratios(self, cosines: Array, at_home: Array, first: Array, second: Array) -> Array:
        """Return log likelihood ratios for pairs that have no reference.

        `at_home` is what they would be if the texts were like those of the home model. The network
        says how far to believe that, and what modest odds to give otherwise.
        """
        xp = self.xp
        scores = xp.stack([xp.arcsinh(10 * cosines), xp.arcsinh(at_home / 2)], 1)
        inputs = xp.concatenate([scores, *self._both(first, second)], 1)
        belief, away = self._perceptron("home_pair", inputs).T
        belief = self._sigmoid(3 * belief)
        return belief * LARGEST * xp.tanh(at_home / LARGEST) + (1 - belief) * 2 * xp.tanh(away)

    def _both(self, first: Array, second: Array) -> list[Array]:
        """Join two texts' contexts so that their order does not matter."""
        return [(first + second) / 2, self.xp.abs(first - second)]

    def _perceptron(self, name: str, values: Array) -> Array:
        hidden = values @ self.weights[f"{name}_0_weight"] + self.weights[f"{name}_0_bias"]
        outputs = hidden * self._sigmoid(hidden) @ self.weights[f"{name}_1_weight"]
        return outputs + self.weights[f"{name}_1_bias"]

    def _sigmoid(self, values: Array) -> Array:
        return (1 + self.xp.tanh(values / 2)) / 2


class Views:
    """Several ways to measure likeness against one reference.

    Each view mixes the blocks' cosines in its own way. It takes from a text the mean of the
    reference texts on its subject, and damps the directions in which the reference varies most.
    Both steps need only the text's cosines with the reference texts.
    """

    def __init__(self, network: Network, cosines: Array, subject: Array, share: float = 0) -> None:
        """`cosines` are among the reference texts, for each block."""
        self._network, self._mixes = network, network.mixes(share)
        xp, self._ridge = network.xp, network.xp.exp(network.weights["views_ridge"])[:, None, None]
        eye = xp.eye(cosines.shape[-1], dtype=cosines.dtype, device=cosines.device)
        factor = xp.linalg.cholesky(self._mixed(cosines) + self._ridge * eye)
        self._whitener = xp.linalg.inv(factor).swapaxes(1, 2)
        self._own = self.place(cosines, subject, eye)

    def place(self, cosines: Array, subject: Array, is_self: Array) -> Placed:
        """Place texts by their cosines with the reference texts, in each block."""
        xp, weights = self._network.xp, self._network.weights
        nearness = xp.exp(xp.exp(weights["views_focus"])[:, None, None] * subject) * (1 - is_self)
        shares = nearness / (nearness.sum(2)[..., None] + 1e-9)
        borrowed = weights["views_removed"][:, None, None] * shares * xp.sqrt(self._ridge)
        explained = (self._mixed(cosines) + xp.sqrt(self._ridge) * borrowed) @ self._whitener
        squares = 1 - (explained * explained).sum(2) + (borrowed * borrowed).sum(2)
        return Placed(explained, borrowed, xp.sqrt(squares.clip(1e-3)))

    def similarities(self, cosines: Array, first: Placed, second: Placed) -> Array:
        """Return a matrix for each view, and then for each block of n-grams."""
        explained = first.explained @ second.explained.swapaxes(1, 2)
        borrowed = first.borrowed @ second.borrowed.swapaxes(1, 2)
        sizes = first.sizes[:, :, None] * second.sizes[:, None]
        return self.from_products(cosines, borrowed - explained, sizes)

    def from_products(self, cosines: Array, corrections: Array, sizes: Array) -> Array:
        """Do the work of `similarities`, given the products of the texts' places."""
        views = (self._mixed(cosines) + corrections) / sizes
        return self._network.xp.concatenate([views, cosines[: len(BLOCKS)]], 0)

    def standing(
        self, cosines: Array, placed: Placed, is_self: Array, traits: Array
    ) -> tuple[Array, Array, Array]:
        """Return each text's usual similarity to the reference texts, its spread, and its traits.

        The given `traits` end with the reference's summary, and get the shape of that spread.
        """
        xp, found = self._network.xp, self.similarities(cosines, placed, self._own)
        others = 1 - is_self
        means = (found * others).sum(2) / others.sum(1).clip(1)
        levels = xp.asarray(_QUANTILES, dtype=found.dtype, device=found.device)
        low, usual, high, top = xp.quantile(found * others + means[..., None] * is_self, levels, 2)
        spread = (high - low).clip(0) / 2 + 0.003
        shape = [
            xp.log(spread) + 3.5,
            xp.arcsinh((top - usual) / spread) - 1.5,
            xp.arcsinh(usual / spread),
        ]
        inputs = [traits, *(each[:VIEWS].T for each in shape), 2 * xp.log(placed.sizes).T]
        return usual.T, spread.T, xp.concatenate(inputs, 1)

    def _mixed(self, cosines: Array) -> Array:
        flat = self._mixes @ cosines.reshape(len(cosines), -1)
        return flat.reshape(VIEWS, *cosines.shape[1:])
