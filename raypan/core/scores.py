"""A model's answers: probabilities, likelihood ratios, and the reasons for giving none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NO_ANSWER = 0.5
# Why a pair that the model did judge has no answer.
TOO_CLOSE = "too close to call"
UNFAMILIAR = "unfamiliar text: the pair is unlike the reference or the texts that the model knows"


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64))))


def logit(values: np.ndarray) -> np.ndarray:
    inside = np.clip(values, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(inside) - np.log1p(-inside))


@dataclass(frozen=True)
class Scores:
    """A probability for each label's place, and for each record why it has no answer, or None."""

    values: np.ndarray
    reasons: Sequence[str | None]
    threshold: float = 0.5
    log10_lr: np.ndarray | None = None  # The likelihood ratios, which no band flattens.
    is_doubted: np.ndarray | None = None  # Which records are unlike the model's texts.

    @property
    def doubted(self) -> int:
        return 0 if self.is_doubted is None else int(self.is_doubted.sum())

    def likelihood_ratios(self) -> np.ndarray:
        """Return log10 likelihood ratios.

        Plain probabilities are taken to assume even prior odds.
        """
        return logit(self.values) / np.log(10) if self.log10_lr is None else self.log10_lr

    def __getitem__(self, labels: np.ndarray) -> "Scores":
        ratios = None if self.log10_lr is None else self.log10_lr[labels]
        return Scores(self.values[labels], (), self.threshold, ratios)
