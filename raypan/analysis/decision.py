"""The verdict and the probability that follow from one candidate's likelihood ratio."""

import math
from collections.abc import Sequence

import numpy as np

from raypan.analysis.verdicts import LEAST_ODDS, KnownText, Verdict
from raypan.core.calibration import Calibration
from raypan.core.predictor import Predictor
from raypan.core.scores import NO_ANSWER, logit, sigmoid

_LARGEST = 6.5  # As a base-ten log. One text's certainty must not outvote all the others.


def is_decisive(log10_lr: float) -> bool:
    """Whether the odds are at least `LEAST_ODDS` to 1, either way."""
    return abs(log10_lr) >= math.log10(LEAST_ODDS)


def combined(ratios: Sequence[float]) -> float:
    """Average the log ratios of one author's texts, which are not independent evidence."""
    if len(ratios) < 2:
        return ratios[0] if ratios else 0.0
    return float(np.clip(ratios, -_LARGEST, _LARGEST).mean())


def probability_of(predictor: Predictor, texts: Sequence[KnownText]) -> float:
    """Return the probability of one author, from these texts' ratio and the model's prior.

    It is exactly 0.5 if the odds are too weak, if the model gives no answer, or if the prior
    outweighs the ratio. So it never points another way than the ratio does.
    """
    ratio = combined([each.log10_lr for each in texts])
    if not is_decisive(ratio) or all(each.probability == NO_ANSWER for each in texts):
        return NO_ANSWER
    posterior = sigmoid(logit(np.array(predictor.prior)) + ratio * np.log(10))
    value = float(Calibration(band=predictor.calibration.band).apply(posterior))
    return value if (value > NO_ANSWER) == (ratio > 0) else NO_ANSWER


def verdict_of(probability: float) -> Verdict:
    if probability == NO_ANSWER:
        return "undecided"
    return "same author" if probability > NO_ANSWER else "different authors"
