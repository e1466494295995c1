"""Measures that both tasks build on."""

import numpy as np


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def auc(labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """ROC AUC with ties as half. With one class only it is undefined, and given as 0.5."""
    weights = np.ones(len(labels)) if weights is None else weights
    ranks = np.unique(values, return_inverse=True)[1]
    yes, no = np.bincount(ranks, weights * labels), np.bincount(ranks, weights * (1 - labels))
    pairs = yes.sum() * no.sum()
    return float(yes @ (np.cumsum(no) - no / 2) / pairs) if pairs else 0.5
