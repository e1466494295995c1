"""The pair classifier: from two texts' rows to a probability that rises with their cosine.

Two out-of-domain texts resemble each other, whoever wrote them. They are recognised by very similar
halves and by low vocabulary coverage. A gate then shifts weight from the fitted regression to a
cautious fixed one, which compares the pair's cosine with the cosine between each text's halves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raypan.core.calibration import fit_logistic
from raypan.core.scores import sigmoid

TRAITS = 4  # Likeness to the training authors, the halves' cosine, coverage, and the log length.

_USUAL_LENGTH = 4000
# These are part of the stored format: every `stylometric` folder scores with them.
_OUTSIDE = 20.5, -18.5, -1.95  # Out-of-domain weights: the cosine, the texts' self-cosines, and 1.
_GATE_SLOPE, _GATE_LEVEL, _GATE_FALL, _GATE_LEAST = 1.35, 3.2, 2.0, 1.0
_STEADY_LENGTH = 1500  # The halves of a shorter text say little.
_SHRINKING = 2.0
_LARGEST_LOGIT = 30  # Beyond it, a float64 probability is 1.


@dataclass(frozen=True)
class Trials:
    """Texts by authors whom the space never saw, and labelled pairs of them."""

    traits: np.ndarray
    pairs: np.ndarray
    cosines: np.ndarray
    labels: np.ndarray
    is_whole: np.ndarray  # For each text. The others are shorter pieces.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        starts = np.cumsum([0, *(len(each.traits) for each in parts)])
        pairs = [each.pairs + start for each, start in zip(parts, starts, strict=False)]
        traits, *rest = (
            np.concatenate([getattr(each, name) for each in parts])
            for name in ("traits", "cosines", "labels", "is_whole")
        )
        return cls(traits, np.concatenate(pairs), *rest)


@dataclass(frozen=True)
class PairClassifier:
    """The regressions that turn a pair's cosine into odds.

    Its fields' names are keys in the stored weights.
    """

    home: np.ndarray  # The in-domain weights of `_terms`, and an intercept.
    usual: np.ndarray  # The expected halves' cosine and coverage, as polynomials in log length.
    spread: np.ndarray  # Their standard deviations.
    lengths: np.ndarray  # The least and the greatest log length in training.
    short: np.ndarray  # A log length that few whole training texts are under.

    @classmethod
    def fit(cls, trials: Trials, is_plain: bool) -> Self:
        """Fit the classifier.

        A plain one uses only the cosine, since with few authors the rest overfits.
        """
        lengths, signs = _log_lengths(trials.traits), trials.traits[:, 1:3]
        limits, powers = np.array([lengths.min(), lengths.max()]), lengths[:, None] ** [0, 1, 2]
        usual = np.linalg.lstsq(powers, signs)[0]
        spread = (signs - powers @ usual).std(0) + 1e-3
        terms = _terms(trials.cosines, trials.traits[trials.pairs], limits)
        weights, intercept = fit_logistic(terms, trials.labels)
        if is_plain or weights[0] + weights[1] * limits[1] <= 0:
            (slope,), intercept = fit_logistic(terms[:, :1], trials.labels)
            if slope <= 0:
                slope, intercept = 1, -terms[:, 0].mean()
            weights = np.r_[slope, np.zeros(terms.shape[1] - 1)]
        if weights[1] > 0:  # At no length may a higher cosine count against one author.
            limits[0] = np.clip(-0.9 * weights[0] / weights[1], *limits)
        shortest_whole = np.quantile(lengths[trials.is_whole], [0.05])
        return cls(np.r_[weights, intercept], usual, spread, limits, shortest_whole)

    def in_domain(self, cosines: np.ndarray, traits: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return the log-odds that hold if the texts are like the training texts."""
        return self._inside(_terms(cosines, traits.astype(np.float64)[pairs], self.lengths))

    def probabilities(
        self, cosines: np.ndarray, traits: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        traits = traits.astype(np.float64)
        terms = _terms(cosines, traits[pairs], self.lengths)
        inside = self._inside(terms)
        outside = _OUTSIDE[0] * cosines + _OUTSIDE[1] * terms[:, -1] ** 2 + _OUTSIDE[2]
        outside *= np.minimum(np.exp(terms[:, 2]) * _USUAL_LENGTH / _STEADY_LENGTH, 1)
        # Domain shift is harder to see in short texts, so their gate opens sooner.
        shortfall = (self.short - terms[:, 2]).clip(0)
        level = np.maximum(_GATE_LEVEL - _GATE_FALL * shortfall, _GATE_LEAST)
        gate = sigmoid(_GATE_SLOPE * (self._domain_distance(traits)[pairs].mean(1) - level))
        inside /= 1 + _SHRINKING * gate * np.abs(inside)
        return sigmoid((inside + gate * (outside - inside)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))

    def _inside(self, terms: np.ndarray) -> np.ndarray:
        return np.asarray((terms * self.home[:-1]).sum(1) + self.home[-1])

    def _domain_distance(self, traits: np.ndarray) -> np.ndarray:
        """Return how far texts lie from the training texts, in standard deviations of those."""
        powers = _log_lengths(traits).clip(*self.lengths)[:, None, None] ** np.arange(3)[:, None]
        halves, coverage = ((traits[:, 1:3] - (powers * self.usual).sum(1)) / self.spread).T
        return np.asarray((halves - coverage) / np.sqrt(2))


def _log_lengths(traits: np.ndarray) -> np.ndarray:
    return np.asarray(traits[..., 3] - np.log(_USUAL_LENGTH))


def _terms(cosines: np.ndarray, sides: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A cosine is worth more between long texts, and less near many of the training authors."""
    length, familiarity = _log_lengths(sides).clip(*limits).mean(1), sides[..., 0].mean(1)
    terms = cosines, cosines * length, length, familiarity, familiarity * length, length**2
    # The cosine that each text would have with more of itself, by Spearman and Brown's formula.
    halves = sides[..., 1].clip(0.01)
    return np.column_stack([*terms, np.sqrt((2 * halves / (1 + halves)).prod(1))])
