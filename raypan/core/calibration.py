"""Calibration: Platt scaling, a decision threshold, and a band of non-answers."""

from typing import Self

import numpy as np

from raypan.config.settings import Section
from raypan.core.scores import NO_ANSWER, logit, sigmoid
from raypan.utils.errors import UserError

FEWEST_OF_A_CLASS = 30
DOUBTFUL_BAND = 0.4, 0.6  # Where no band was fitted, or it may not hold.


def fit_logistic(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a logistic regression's weights and intercept.

    Its light penalty does not depend on the features' units.
    """
    from sklearn.linear_model import LogisticRegression

    mean, spread = features.mean(0), features.std(0) + 1e-12
    # The same as C=10, which scikit-learn 1.10 deprecates for a name that earlier releases lack.
    counted = np.full(len(labels), 10.0)
    fitted = LogisticRegression(max_iter=1000).fit((features - mean) / spread, labels, counted)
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
        # No better than chance: stay near the base rate, and never reverse the ranking.
        slope = 0.01 / (1 + float(logits.std()))
        return cls(slope=slope, intercept=float(np.log(yes / no) - slope * logits.mean()))

    def log_odds(self, raw: np.ndarray) -> np.ndarray:
        return np.asarray(self.slope * logit(raw) + self.intercept)

    def raw_log_odds(self, values: np.ndarray) -> np.ndarray:
        """Return the model's own log-odds behind calibrated probabilities."""
        return (logit(values) - self.intercept) / self.slope

    def apply(self, raw: np.ndarray) -> np.ndarray:
        values = raw
        if (self.slope, self.intercept) != (1, 0):
            values = sigmoid(self.log_odds(raw))
        unanswered = raw == NO_ANSWER
        if self.band:
            unanswered |= (values > self.band[0]) & (values < self.band[1])
        return np.where(unanswered, NO_ANSWER, values)
