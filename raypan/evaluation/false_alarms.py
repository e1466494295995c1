"""The threshold that keeps false alarms under a rate, and what is found above it."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from raypan.core.scores import NO_ANSWER
from raypan.evaluation.bootstrap import Estimate, Figures, resamples
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

_OF_CLASS = {"recall": 1, "false_alarm_rate": 0}


def threshold_for(values: np.ndarray, counts: np.ndarray, rate: float) -> float:
    """Return the lowest threshold that at most `rate` of some counted values are above."""
    order = np.argsort(values, kind="stable")[::-1]
    reached = counts[order].cumsum()
    allowed = min(rate * reached[-1] + 1e-9, reached[-1] - 0.5)
    return float(values[order[reached.searchsorted(allowed, "right")]])


def share(is_true: np.ndarray, counts: np.ndarray) -> float:
    """Return the share of the counted rows that are true, or NaN if none is counted."""
    return float(is_true @ counts / counts.sum()) if counts.any() else np.nan


def recall_at(labels: np.ndarray, values: np.ndarray, rate: float, weights: np.ndarray) -> float:
    """Return the share of the yeses that are above the threshold for a rate of false alarms."""
    return share(values > threshold_for(values, weights * (labels == 0), rate), weights * labels)


def operating_point(
    labels: np.ndarray,
    values: np.ndarray,
    clusters: np.ndarray,
    rate: float,
    masks: Mapping[str, np.ndarray],
) -> dict[str, Any]:
    """Return the threshold and each class's share above it, for all labels and for each slice.

    The threshold is found anew in each resample, so a recall's interval allows for its error. The
    false alarms are counted at the one threshold given: their interval says what to expect of it.
    """
    if labels.min() == labels.max():
        raise UserError("--false-alarms needs labels of both classes")
    threshold = threshold_for(values, labels == 0, rate)
    _warn(labels, values, rate, threshold)
    order = np.argsort(values, kind="stable")  # Sorted values sort faster.
    labels, values = labels[order], values[order]
    groups = {"": order >= 0} | {name: mask[order] for name, mask in masks.items() if mask.any()}

    def statistic(weights: np.ndarray) -> Figures:
        anew = threshold_for(values, weights * (labels == 0), rate)
        found = {"threshold": anew}
        for name, mask in groups.items():
            own, scored, counts = labels[mask], values[mask], weights[mask]
            found[f"{name}/recall"] = share(scored > anew, counts * own)
            found[f"{name}/false_alarm_rate"] = share(scored > threshold, counts * (1 - own))
        return found

    estimate = Estimate(statistic, labels)
    for weights in resamples(clusters):
        estimate.add(weights[order])
    parts = {name: _part(estimate, name, labels[mask]) for name, mask in groups.items()}
    whole = parts.pop("")
    whole["intervals"]["threshold"] = estimate.interval("threshold")
    return {"false_alarms": rate, "threshold": threshold, **whole, "slices": parts}


def _part(estimate: Estimate, group: str, labels: np.ndarray) -> dict[str, Any]:
    """Return a group's shares with their intervals. That of a class which it lacks is None."""
    found: dict[str, Any] = dict.fromkeys(_OF_CLASS)
    intervals = {}
    for name, label in _OF_CLASS.items():
        if count := int((labels == label).sum()):
            found[name] = estimate.figures[f"{group}/{name}"]
            intervals[name] = estimate.share_interval(f"{group}/{name}", count)
    return found | {"intervals": intervals}


def _warn(labels: np.ndarray, values: np.ndarray, rate: float, threshold: float) -> None:
    if (count := int((labels == 0).sum())) * rate < 1 - 1e-9:
        log.warning(
            f"{count:,} labels that are no cannot show a false-alarm rate of {rate:g}, which takes"
            f" {np.ceil(1 / rate):,.0f} at the least. Expect more false alarms at this threshold"
        )
    if threshold < NO_ANSWER and (count := int((values == NO_ANSWER).sum())):
        log.warning(f"{count:,} non-answers, whose value is 0.5, are above the threshold and count")
