"""From a model's raw probabilities to ones that mean what they say."""

from typing import Self

import numpy as np

from raypan.errors import UserError
from raypan.model import NO_ANSWER
from raypan.settings import Section

FEWEST_OF_A_CLASS = 30


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64))))


def logit(values: np.ndarray) -> np.ndarray:
    inside = np.clip(values, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(inside) - np.log1p(-inside))


def fit_logistic(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and intercept, with a light penalty that does not depend on the features' units."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = features.mean(0), features.std(0) + 1e-12
    fitted = LogisticRegression(C=10, max_iter=1000).fit((features - mean) / spread, labels)
    weights = fitted.coef_[0] / spread
    return weights, float(fitted.intercept_[0] - weights @ mean)


class TooFewLabels(UserError):
    pass


class Calibration(Section):
    slope: float = 1.0
    intercept: float = 0.0
    band: tuple[float, float] | None = None
    """Probabilities strictly inside it become no answer."""
    threshold: float = 0.5
    """Probabilities above it are a yes."""

    @classmethod
    def platt(cls, labels: np.ndarray, raw: np.ndarray) -> Self:
        answered = raw != NO_ANSWER
        labels, logits = labels[answered], logit(raw[answered])
        yes, no = int(labels.sum()), int((1 - labels).sum())
        if min(yes, no) < FEWEST_OF_A_CLASS:
            raise TooFewLabels(
                f"too few labels to calibrate on: the model answered {yes} that are true and {no}"
                f" that are false, and it takes at least {FEWEST_OF_A_CLASS} of each"
            )
        weights, intercept = fit_logistic(logits[:, None], labels)
        if weights[0] > 0:
            return cls(slope=float(weights[0]), intercept=intercept)
        # No better than chance: answer near the base rate, and never turn the ranking round.
        slope = 0.01 / (1 + float(logits.std()))
        return cls(slope=slope, intercept=float(np.log(yes / no) - slope * logits.mean()))

    def log_odds(self, raw: np.ndarray) -> np.ndarray:
        return np.asarray(self.slope * logit(raw) + self.intercept)

    def apply(self, raw: np.ndarray) -> np.ndarray:
        values = raw
        if (self.slope, self.intercept) != (1, 0):
            values = sigmoid(self.log_odds(raw))
        unanswered = raw == NO_ANSWER
        if self.band:
            unanswered |= (values > self.band[0]) & (values < self.band[1])
        return np.where(unanswered, NO_ANSWER, values)


def expected_calibration_error(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean gap between probability and outcome, over ten bins of equal width."""
    weights = np.ones(len(labels)) if weights is None else weights
    gaps = np.bincount(np.minimum(values * 10, 9).astype(int), weights * (values - labels))
    return float(np.abs(gaps).sum() / (weights.sum() or 1))
