"""Measures that both tasks build on."""

import numpy as np

from raypan.core.scores import NO_ANSWER, Scores

_STRAY_ANSWERS = 0.01


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def auc(labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the ROC AUC with ties as half.

    With one class only it is undefined, and given as 0.5.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    if (values[1:] < values[:-1]).any():
        order = np.argsort(values)
        labels, values, weights = labels[order], values[order], weights[order]
    ranks = np.cumsum(np.diff(values, prepend=values[:1]) != 0)
    positive = weights * labels
    yes, no = np.bincount(ranks, positive), np.bincount(ranks, weights - positive)
    pairs = yes.sum() * no.sum()
    return float(yes @ (np.cumsum(no) - no / 2) / pairs) if pairs else 0.5


def cllr(labels: np.ndarray, log10_lr: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the log-likelihood-ratio cost, in bits. Ratios of 1 cost 1. It needs both classes."""
    weights = np.ones(len(labels)) if weights is None else weights
    costs = np.logaddexp2(0, np.where(labels == 1, -1, 1) * np.log2(10) * log10_lr)
    by_class = weights * labels, weights * (1 - labels)
    return sum(ratio(own @ costs, own.sum()) for own in by_class) / 2


def expected_calibration_error(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the mean gap between probability and outcome, over ten bins of equal width."""
    weights = np.ones(len(labels)) if weights is None else weights
    gaps = np.bincount(np.minimum(values * 10, 9).astype(int), weights * (values - labels))
    return float(np.abs(gaps).sum() / (weights.sum() or 1))


def gives_one_answer(labels: np.ndarray, scores: Scores) -> bool:
    """Return whether a model has collapsed: both classes occur, but it nearly always says one."""
    judged = scores.values != NO_ANSWER
    yes = (scores.values[judged] > scores.threshold).mean() if judged.any() else 0.0
    rarer = min(labels.mean(), 1 - labels.mean())
    return bool(rarer > 0 and min(yes, 1 - yes) <= min(_STRAY_ANSWERS, rarer / 10))
