"""Choosing the features that best explain a score."""

from collections.abc import Callable, Sequence

import numpy as np

from raypan.core.model import Feature

_EACH_WAY = 25


def top_features(
    weights: np.ndarray,
    counts: np.ndarray,
    texts: Sequence[str],
    spell: Callable[[int], tuple[str, str]],
) -> list[Feature]:
    """The heaviest of the features that either text has. `spell` names a column's feature."""
    order = np.argsort(-np.abs(weights), kind="stable")
    order = order[counts[:, order].any(0)]
    chosen = [*order[weights[order] > 0][:_EACH_WAY], *order[weights[order] < 0][:_EACH_WAY]]
    rates = 1000 * counts / np.array([[len(text) or 1] for text in texts])
    total = np.abs(weights).sum()
    return [Feature(*spell(n), float(weights[n] / total), *rates[:, n].tolist()) for n in chosen]
