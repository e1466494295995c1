"""From two rows to a probability that rises with their cosine, on any kind of text.

Two texts of a kind that training never saw resemble each other, whoever wrote them. So do the two
halves of each. Such texts are told by that, and by how few of their n-grams the vocabulary has.
Their cosine is then judged against their halves', cautiously, and not as training's were.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raypan.calibration import fit_logistic, sigmoid

TRAITS = 4  # Likeness to the training authors, the halves' cosine, coverage, and the log length.

_USUAL_LENGTH = 4000
# Tuned on the sets of benchmarks/development.py, and on copies of them with words enciphered.
_AWAY = np.array([17.3, -5.4, -11.9, 0.3])  # For the cosine, the reliability, its square, and 1.
_GATE_SLOPE, _GATE_LEVEL, _GATE_FALL, _GATE_LEAST = 0.9, 3.2, 1.1, 1.0
_STEADY_LENGTH = 1500  # The halves of a shorter text say little.
_SHRINKING = 0.6
_LARGEST_LOGIT = 30  # Beyond it, a float64 probability is 1.


@dataclass(frozen=True)
class Trials:
    """Texts by authors whom the space never saw, and labelled pairs of them."""

    traits: np.ndarray
    pairs: np.ndarray
    cosines: np.ndarray
    labels: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        starts = np.cumsum([0, *(len(each.traits) for each in parts)])
        pairs = [each.pairs + start for each, start in zip(parts, starts, strict=False)]
        traits, cosines, labels = (
            np.concatenate([getattr(each, name) for each in parts])
            for name in ("traits", "cosines", "labels")
        )
        return cls(traits, np.concatenate(pairs), cosines, labels)


@dataclass(frozen=True)
class PairClassifier:
    home: np.ndarray  # The weights of `_terms`, and an intercept.
    usual: np.ndarray  # The halves' cosine and the coverage at home, as polynomials in log length.
    spread: np.ndarray  # Their standard deviations.
    lengths: np.ndarray  # The least and the greatest log length in training.

    @classmethod
    def fit(cls, trials: Trials, is_plain: bool) -> Self:
        """A plain one weighs the cosine alone. Few authors' traits would be learnt by heart."""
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
        return cls(np.r_[weights, intercept], usual, spread, limits)

    def probabilities(
        self, cosines: np.ndarray, traits: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        traits = traits.astype(np.float64)
        terms = _terms(cosines, traits[pairs], self.lengths)
        home = (terms * self.home[:-1]).sum(1) + self.home[-1]
        # The cosine that each text would have with more of itself, by Spearman and Brown's formula.
        halves = traits[:, 1].clip(0.01)
        own = np.sqrt((2 * halves / (1 + halves))[pairs].prod(1))
        away = _AWAY[0] * cosines + _AWAY[1] * own + _AWAY[2] * own**2 + _AWAY[3]
        away *= np.minimum(np.exp(terms[:, 2]) * _USUAL_LENGTH / _STEADY_LENGTH, 1)
        # Short texts show their strangeness less, and lose little by being taken for strange.
        level = np.maximum(_GATE_LEVEL - _GATE_FALL * (self.lengths[1] - terms[:, 2]), _GATE_LEAST)
        gate = sigmoid(_GATE_SLOPE * (self._strangeness(traits)[pairs].mean(1) - level))
        home /= 1 + _SHRINKING * gate * np.abs(home)
        return sigmoid((home + gate * (away - home)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))

    def _strangeness(self, traits: np.ndarray) -> np.ndarray:
        """In standard deviations of the training texts'."""
        powers = _log_lengths(traits).clip(*self.lengths)[:, None, None] ** np.arange(3)[:, None]
        halves, coverage = ((traits[:, 1:3] - (powers * self.usual).sum(1)) / self.spread).T
        return np.asarray((halves - coverage) / np.sqrt(2))


def _log_lengths(traits: np.ndarray) -> np.ndarray:
    return np.asarray(traits[..., 3] - np.log(_USUAL_LENGTH))


def _terms(cosines: np.ndarray, sides: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A cosine is worth more between long texts, and less near many of the training authors."""
    length, familiarity = _log_lengths(sides).clip(*limits).mean(1), sides[..., 0].mean(1)
    terms = cosines, cosines * length, length, familiarity, familiarity * length, length**2
    return np.column_stack(terms)
