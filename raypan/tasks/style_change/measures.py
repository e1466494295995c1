"""PAN's measure for style change."""

import numpy as np


def macro_f1(labels: np.ndarray, changes: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Over all boundaries pooled. As in scikit-learn, a class that never occurs is left out."""
    counts = np.bincount(2 * labels.astype(int) + changes, weights, minlength=4)
    wrong = counts[1] + counts[2]
    scores = [2 * right / (2 * right + wrong) for right in counts[[0, 3]] if right + wrong]
    return float(np.mean(scores)) if scores else 0.0
