"""Tries an attribution on its own known texts, whose authors are certain."""

from collections.abc import Sequence

import numpy as np

from raypan.core.data_profile import histogram
from raypan.scoring.questions import evidence
from raypan.scoring.questions.collection import Collection
from raypan.scoring.questions.evidence import NAMED, Case
from raypan.scoring.questions.verdicts import LeaveOneOut
from raypan.utils.hashing import key_of

_TRIALS = 10, 200  # The least and the most. Each costs the cube of the number of texts.
_EFFORT = 2e10


def leave_one_out(
    collection: Collection,
    rows: np.ndarray,
    texts: Sequence[str],
    authors: np.ndarray,
    works: np.ndarray,
    closed: bool,
) -> LeaveOneOut | None:
    """None if there are not two candidates, or if none of them has a second work."""
    names, authors = np.unique(authors, return_inverse=True)
    works_of = np.bincount(authors[np.unique(works, return_index=True)[1]])
    if len(names) < 2 or works_of.max() < 2:
        return None
    asked = sorted(
        np.flatnonzero(works_of[authors] > 1).tolist(), key=lambda row: key_of(texts[row])
    )
    asked = asked[: int(np.clip(_EFFORT / len(rows) ** 3, *_TRIALS))]
    similarities, lengths = collection.similarities(rows), collection.lengths[rows]
    pair_ratios = np.zeros((len(asked), len(rows)))
    if collection.embeds:  # Another model would have to read every pair of texts.
        pair_ratios = collection.pair_ratios(rows[asked], rows)

    def ratios(trial: int, is_known: np.ndarray) -> np.ndarray:
        own = np.r_[np.flatnonzero(is_known), asked[trial]]
        setting = lengths[own], authors[is_known], works[is_known], pair_ratios[trial, is_known]
        return evidence.log_ratios(Case(similarities[np.ix_(own, own)], *setting), len(names))

    right, wrong, absent = [], [], []
    for trial, row in enumerate(asked):
        shares = evidence.shares(ratios(trial, works != works[row]), closed)[:-1]
        right.append(shares[authors[row]])
        wrong.append(np.delete(shares, authors[row]).max())
        if len(names) > 2 and not closed:
            others = np.delete(ratios(trial, authors != authors[row]), authors[row])
            absent.append(evidence.shares(others, closed)[:-1].max())
    first = int(np.greater(right, wrong).sum())
    return LeaveOneOut(
        len(right),
        first,
        _named(right),
        _named(wrong),
        _named(absent) if absent else None,
        histogram(np.array(right)),
        histogram(np.array(wrong + absent)),
    )


def _named(shares: Sequence[float]) -> int:
    return int(np.greater_equal(shares, NAMED).sum())
