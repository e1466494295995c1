"""The histograms on a comparison's page, of scores for which the truth is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypan.analysis.verdicts import LEAST_ODDS, Comparison
from raypan.core.predictor import Predictor

_FEWEST_TRIALS = 10  # For a picture of the known texts.
_BINS, _SHOWN_SHARE = 24, 0.98
_REACHES = 1, 6  # The least and the most that an axis of log10 ratios runs to each side.


@dataclass(frozen=True)
class Spread:
    """Histograms of probabilities."""

    same: Sequence[int]
    different: Sequence[int]
    source: str


@dataclass(frozen=True)
class RatioSpread:
    """Histograms of log10 likelihood ratios. The outermost bins hold those beyond `reach` too."""

    same: Sequence[int]
    different: Sequence[int]
    reach: int

    def place(self, log10_lr: float) -> float:
        """Return where a ratio lies, in percent of the axis."""
        return round(float(np.interp(log10_lr, (-self.reach, self.reach), (0, 100))), 1)

    @property
    def undecided_from(self) -> float:
        return self.place(-math.log10(LEAST_ODDS))


def of_probabilities(predictor: Predictor, result: Comparison) -> Spread | None:
    """Return the known texts' own shares, or else the scores of the model's calibration.

    Those scores do not stand for an adapted model, nor for texts that got any warning.
    """
    if (found := result.leave_one_out) and found.texts >= _FEWEST_TRIALS:
        source = "your known texts, each left out in turn"
        return Spread(found.right_shares, found.wrong_shares, source)
    if result.candidates[1:] or result.warnings or predictor.metadata.adaptation:
        return None
    profile = predictor.metadata.profile
    if not (same := profile.true_scores):
        return None
    different = np.subtract(profile.scores, same).tolist()
    return Spread(same, different, "the pairs that the model was calibrated on")


def of_population(predictor: Predictor, marked: float = 0.0) -> RatioSpread | None:
    """Return the ratios of the reference's own pairs, on an axis that also holds `marked`."""
    trials = predictor.metadata.population
    if not (trials and trials.same and trials.different):
        return None
    sides = trials.same, trials.different
    widest = max(np.quantile(np.abs(np.concatenate(sides)), _SHOWN_SHARE), abs(marked))
    reach = math.ceil(np.clip(widest, *_REACHES))
    same, different = (
        np.histogram(np.clip(each, -reach, reach), _BINS, (-reach, reach))[0].tolist()
        for each in sides
    )
    return RatioSpread(same, different, reach)
