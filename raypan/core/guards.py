"""Guards against a verifier being confident for the wrong reasons.

Two texts look alike if they share passages, or if both are outside the model's domain. The first
kind of pair gets no answer. The second gets a "doubt": a number whose inverse caps its log-odds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raypan.core import data_profile
from raypan.core.model import Model
from raypan.core.text import passages
from raypan.core.text.traits import CASES, REMARKS, is_table, traits_of

REVISION = 1  # Raise it when the guards change scores, so that stored answers are not reused.
ADVICE = "For a firmer answer, give --reference or `raypan adapt` other texts of the same kind"
UNKNOWN_SCRIPT = "is in a script that the model never saw"
DOUBTFUL_BAND = 0.4, 0.6  # In doubt, a probability inside it is no answer.
MOST_SHARED = 0.03  # Of the shorter text.

_DISTANCES, _MOST_DOUBT = (1.25, 3.5), 2.5


@dataclass(frozen=True)
class Inspection:
    """What is known of one text before a model reads it."""

    text: str  # Repaired.
    fault: str | None  # Why it cannot be judged.
    distance: float = 0.0  # From the model's domain. Up to 1 is inside it.
    remark: str | None = None  # How it is out of domain, worded to follow its name.
    sketch: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))


def inspect(model: Model, about: Mapping[str, Any], text: str) -> Inspection:
    text = model.repair(text)
    if fault := model.screen(text) or ("is a table, not prose" if is_table(text) else None):
        return Inspection(text, fault)
    sketch, profile = passages.sketch(text), data_profile.of(about)
    if not profile:
        return Inspection(text, None, sketch=sketch)
    harmless = {*model.familiar_traits, *profile.get("traits", ()), *CASES * model.ignores_case}
    if traits := sorted(traits_of(text) - harmless):
        remark = f"{REMARKS[traits[0]]}, unlike the texts that the model was calibrated on"
        return Inspection(text, None, 2 * _DISTANCES[1], remark, sketch)
    distance = max(data_profile.distance(about, text), 0)
    return Inspection(text, None, distance, data_profile.UNLIKE if distance > 1 else None, sketch)


def doubts_for(distances: Sequence[float] | np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each pair's doubt, from its mean distance: one mildly unusual text causes none."""
    return np.interp(np.asarray(distances)[pairs].mean(1), _DISTANCES, (0, _MOST_DOUBT))


def reasons_for(
    faults: Sequence[str | None], sketches: Sequence[np.ndarray] | None, pairs: np.ndarray
) -> np.ndarray:
    """For each pair of text indices, why it gets no answer, or None."""
    reasons = np.full(len(pairs), None)
    if sketches is not None:
        shared = passages.overlaps(sketches, pairs)
        for number in np.flatnonzero(shared > MOST_SHARED).tolist():
            reasons[number] = (
                f"the texts share passages, about {shared[number]:.0%} of the shorter."
                " `raypan compare` leaves those out"
            )
    is_faulty = np.array([fault is not None for fault in faults])
    for number in np.flatnonzero(is_faulty[pairs].any(1)).tolist():
        reasons[number] = reason_for([faults[place] for place in pairs[number]])
    return reasons


def reason_for(faults: Sequence[str | None]) -> str | None:
    return next((f"text {n} {fault}" for n, fault in enumerate(faults, 1) if fault), None)


def capped(log_odds: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """Squashes log-odds below 1 / doubt in size, keeping their sign and order."""
    return np.asarray(log_odds / (1 + doubts * np.abs(log_odds)))


def warning(count: int) -> str:
    return (
        f"{count:,} of the pairs are unlike the texts that the model knows, so their"
        f" probabilities were moved toward 0.5. {ADVICE}"
    )
