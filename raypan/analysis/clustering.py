"""Finds groups in a matrix of log likelihood ratios."""

from dataclasses import dataclass

import numpy as np

from raypan.analysis.verdicts import LEAST_ODDS
from raypan.core.scores import sigmoid

_LEAD = 0.6  # The lead that a group needs, as a power of the number of texts.
_FEW = 20  # Fewer texts show too little of the others for weaker odds or a smaller lead to do.
_MOST_COUNTED = 5  # Texts beyond so many do not strengthen a group: they may share a subject.
_MOST_CUTS = 60


@dataclass(frozen=True)
class Merge:
    """A step of the dendrogram. Numbers below the count of `points` are texts, as in SciPy."""

    first: int
    second: int
    probability: float  # That a text of each share an author, from the mean of the log ratios.


def clustered(ratios: np.ndarray) -> tuple[np.ndarray, list[Merge]]:
    """Return each text's group, and the tree of average linkage of which groups are branches."""
    from scipy.cluster.hierarchy import linkage

    count, pairs = len(ratios), ratios[np.triu_indices(len(ratios), 1)]
    highest = pairs.max()
    tree = linkage(highest - pairs, "average")
    labels, branches, merges = np.arange(count), list(np.arange(count)[:, None]), []
    for first, second, distance, _ in tree.tolist():
        branches.append(rows := np.concatenate([branches[int(first)], branches[int(second)]]))
        joining = highest - distance
        merges.append(Merge(int(first), int(second), float(sigmoid(joining))))
        if joining > 0 and _is_group(ratios, rows, joining):
            labels[rows] = len(branches)
    return labels, merges


def by_likeness(ratios: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """Return each text's group, for ratios that only rank: the same tree's clearest cut."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.metrics import silhouette_score

    count, pairs = len(ratios), ratios[np.triu_indices(len(ratios), 1)]
    tree = linkage(pairs.max() - pairs, "average")
    distances = (1 - similarities).clip(0) * (1 - np.eye(count))
    sizes = np.unique(np.geomspace(2, count, _MOST_CUTS).round().astype(int))
    cuts = (fcluster(tree, size, "maxclust") for size in sizes)
    return max(
        (labels for labels in cuts if 1 < labels.max() < count),
        key=lambda labels: silhouette_score(distances, labels, metric="precomputed"),
        default=np.arange(count),
    )


def _is_group(ratios: np.ndarray, rows: np.ndarray, joining: float) -> bool:
    """Say whether a branch's texts are one author's, given the mean log ratio of its two halves.

    Among many texts, some strangers get fair odds by chance. So the odds must either outweigh the
    number of texts, or else join three or more, and stand well above the odds that those get with
    the nearest others.
    """
    count, size = len(ratios), len(rows)
    if joining > np.log(max(count, LEAST_ODDS)):
        return True
    within = ratios[np.ix_(rows, rows)].sum() / size / (size - 1)
    if size == count:
        return bool(within > np.log(LEAST_ODDS))
    others = np.delete(ratios[rows], rows, 1)
    nearest = min(size - 1, count - size)
    rivals = np.partition(others, -nearest)[:, -nearest:].mean()
    lead = (within - rivals) * np.sqrt(min(size, _MOST_COUNTED) - 1)
    least = np.log(LEAST_ODDS if count < _FEW else 2)
    return bool(size > 2 and within > least and lead > _LEAD * np.log(max(count, _FEW)))
