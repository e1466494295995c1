"""Guards against a verifier being confident for the wrong reasons.

Two texts look alike if they share passages, or if both are outside the model's domain. The first
kind of pair gets no answer. The second gets a "doubt": a number whose inverse caps its log-odds.
The evidence model has learned to allow for its domain, so only the greatest doubt caps its odds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from raypan.core.metadata import ModelMetadata
from raypan.core.model import Model
from raypan.core.scores import logit
from raypan.text import passages
from raypan.text.traits import CASES, TRAITS, refuse_table, traits_of
from raypan.utils.notices import Notice, TextCode

REVISION = 2  # Raise it when the guards change scores, so that stored answers are not reused.
MOST_SHARED = 0.03  # Of the shorter text.

_SHORTEST = 200  # Characters.
_DISTANCES, _MOST_DOUBT = (1.25, 3.5), 2.5
_MISFITS, _SUREST_MISFIT = (0, 0.5, 1), 3.4  # A text that more likely than not misfits is strange.


@dataclass(frozen=True)
class Inspection:
    """What is known of one text before a model reads it."""

    text: str  # Repaired.
    refusal: Notice | None = None  # Why it cannot be judged.
    distance: float = 0.0  # From the profile's rates of common words. Up to 1 is usual.
    strangeness: float = 0.0  # What a pair's doubt follows from, on the same scale.
    warning: Notice | None = None  # How it is out of domain.
    sketch: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    fit: float = np.inf  # The log-odds that it fits a model whose own odds do not allow for that.

    @property
    def signs(self) -> tuple[float, float]:
        """Return the figures that `doubts_for` takes of a text."""
        return self.strangeness, self.fit


def screen(model: Model, text: str) -> Notice | None:
    """Return why a model refuses a text, as a notice even if the model gives a plain string."""
    reason = model.screen(text) or None
    return TextCode.SCREENED(reason=reason) if isinstance(reason, str) else reason


def inspect(model: Model, metadata: ModelMetadata, text: str) -> Inspection:
    """Find whether a repaired text can be judged, and how far it is from the model's domain."""
    if refusal := screen(model, text) or refuse_table(text):
        return Inspection(text, refusal)
    sketch, profile = passages.sketch(text), metadata.profile
    if not profile:
        return Inspection(text, sketch=sketch)
    # No training told it how little text is too little, so its calibration's texts do.
    if model.is_published and len(text) < (least := min(profile.shortest_usual, _SHORTEST)):
        return Inspection(text, TextCode.TOO_SHORT(length=len(text), least=least))
    harmless = {*model.familiar_traits, *profile.traits, *(CASES if model.ignores_case else ())}
    if traits := traits_of(text) - harmless:
        farthest = 2 * _DISTANCES[1]
        return Inspection(text, None, farthest, farthest, TRAITS[min(traits)](), sketch)
    distance = max(profile.distance(text), 0)
    misfit = model.misfit(text, (profile.lengths.usual if profile.lengths else 0) or len(text))
    strangeness = float(np.interp(misfit, _MISFITS, (0, 1, _SUREST_MISFIT)))
    fit, warning = np.inf, None
    if not model.weighs_evidence:
        strangeness = max(strangeness, distance)
        fit = -float(logit(np.array(misfit))) if misfit else fit
    if strangeness > 1:
        warning = TextCode.MISFIT() if metadata.adaptation else TextCode.UNUSUAL_WORDS()
    return Inspection(text, None, distance, strangeness, warning, sketch, fit)


def doubts_for(signs: Sequence[Sequence[float]] | np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's doubt and the limit of its log-odds, from each text's `signs`.

    The doubt follows from the mean strangeness, so one mildly unusual text causes none. The limit
    is the log-odds that both texts fit the model: its answer cannot be surer than that.
    """
    strangeness, fits = np.asarray(signs)[pairs].sum(1).T
    return np.column_stack([np.interp(strangeness / 2, _DISTANCES, (0, _MOST_DOUBT)), fits])


def reasons_for(
    refusals: Sequence[Notice | str | None],
    sketches: Sequence[np.ndarray] | None,
    pairs: np.ndarray,
) -> np.ndarray:
    """Return why each pair of text indices gets no answer, or None for one that gets one."""
    reasons = np.full(len(pairs), None)
    if sketches is not None:
        shared = passages.overlaps(sketches, pairs)
        for number in np.flatnonzero(shared > MOST_SHARED).tolist():
            reasons[number] = (
                f"the texts share passages, about {shared[number]:.0%} of the shorter."
                " `raypan compare` leaves those out"
            )
    is_refused = np.array([each is not None for each in refusals])
    for number in np.flatnonzero(is_refused[pairs].any(1)).tolist():
        reasons[number] = reason_for([refusals[place] for place in pairs[number]])
    return reasons


def reason_for(refusals: Sequence[Notice | str | None]) -> str | None:
    """Return why a record gets no answer, from the refusal of each of its texts."""
    return next((f"text {n} {each}" for n, each in enumerate(refusals, 1) if each), None)


def held_back(model: Model, log_odds: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """Return log-odds of the same sign, below 1 / doubt in size and within their limit."""
    doubt, limit = doubts.T
    if model.weighs_evidence:
        doubt = np.where(doubt < _MOST_DOUBT, 0, doubt)
    size = np.abs(log_odds)
    limit = np.maximum(limit, size / (1 + _MOST_DOUBT * size))
    return np.asarray(np.sign(log_odds) * np.minimum(size / (1 + doubt * size), limit))
