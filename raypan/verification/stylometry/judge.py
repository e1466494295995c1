"""From a pair's features to a probability.

Two texts from a domain that training never saw resemble each other, whoever wrote them. So there
is one regression for pairs at home and one for pairs away, and a third says which a pair is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raypan.calibration import fit_logistic, sigmoid

_AWAY_PRIOR = -1.0  # As a logit.
_LARGEST_LOGIT = 30  # Beyond it, a float64 probability is 1.


@dataclass(frozen=True)
class Trials:
    features: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Judge:
    weights: np.ndarray  # Rows for home, away and the gate, each ending in its intercept.
    limits: np.ndarray  # The least and the greatest of each trait in training.

    @classmethod
    def fit(cls, home: Trials, away: Trials) -> Self:
        both = np.concatenate([home.features, away.features])
        is_away = np.arange(len(both)) >= len(home.labels)
        problems = [home, away, Trials(both, is_away)]
        weights = np.stack(
            [np.append(*fit_logistic(_terms(p.features), p.labels)) for p in problems]
        )
        weights[2, -1] += _AWAY_PRIOR - np.log(len(away.labels) / len(home.labels))
        return cls(weights, np.stack([both[:, 1:].min(0), both[:, 1:].max(0)]))

    @classmethod
    def plain(cls, home: Trials) -> Self:
        """On the cosine alone, and always rising with it."""
        cosines, traits = home.features[:, :1], home.features[:, 1:]
        (slope,), intercept = fit_logistic(cosines, home.labels)
        if slope <= 0:
            slope, intercept = 1, -cosines.mean()
        row = np.r_[slope, np.zeros(2 * traits.shape[1]), intercept]
        return cls(np.tile(row, (3, 1)), np.zeros((2, traits.shape[1])))

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        terms = _terms(np.column_stack([features[:, 0], features[:, 1:].clip(*self.limits)]))
        logits = (terms[:, None] * self.weights[:, :-1]).sum(2) + self.weights[:, -1]
        home, away, gate = sigmoid(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)).T
        return np.asarray(home + gate * (away - home))


def _terms(features: np.ndarray) -> np.ndarray:
    """What a cosine is worth depends on the traits."""
    return np.column_stack([features, features[:, :1] * features[:, 1:]])
