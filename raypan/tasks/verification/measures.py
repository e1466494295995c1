"""PAN's measures for verification."""

import numpy as np

from raypan.core.metrics import auc, ratio
from raypan.core.scores import NO_ANSWER


def measures(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Return PAN's five measures, their mean, and PAN 2020's mean of the first four."""
    weights = np.ones(len(labels)) if weights is None else weights
    cells = np.where(values == NO_ANSWER, 4, 2 * (values > NO_ANSWER) + (labels == 1))
    tn, fn, fp, tp, unanswered = np.bincount(cells, weights, minlength=5).tolist()
    total = tn + fn + fp + tp + unanswered
    five = {
        "auc": auc(labels, values, weights),
        "c@1": ratio((tp + tn) * (1 + ratio(unanswered, total)), total),
        "f_05_u": ratio(1.25 * tp, 1.25 * tp + 0.25 * (fn + unanswered) + fp),
        "F1": ratio(2 * tp, 2 * tp + fp + fn),
        "brier": 1 - ratio(weights @ (values - labels) ** 2, total),
    }
    each = list(five.values())
    return five | {"overall": sum(each) / 5, "overall_2020": sum(each[:4]) / 4}
