"""Tries an attribution on its own known texts, whose authors are certain."""

from collections.abc import Sequence

import numpy as np

from raypan.analysis.embedded_texts import EmbeddedTexts
from raypan.analysis.verdicts import NAMED, LeaveOneOut, shares
from raypan.core.data_profile import histogram
from raypan.utils.hashing import key_of

_MOST_TRIALS, _FEWEST_TRIALS = 200, 10
_EFFORT = 4_000_000  # Characters of known text that the trials may read again.


def leave_one_out(
    embedded: EmbeddedTexts,
    rows: np.ndarray,
    authors: np.ndarray,
    works: np.ndarray,
    closed: bool,
) -> LeaveOneOut | None:
    """Question each known text in turn. It takes two candidates, one with a second work."""
    names, authors = np.unique(authors, return_inverse=True)
    works_of = np.bincount(authors[np.unique(works, return_index=True)[1]])
    if len(names) < 2 or works_of.max() < 2:
        return None
    texts = [embedded.inspections[row].text for row in rows.tolist()]
    asked = sorted(np.flatnonzero(works_of[authors] > 1).tolist(), key=lambda n: key_of(texts[n]))
    # A trial reads its own candidate again, or with a model of pairs, every known text.
    lengths = np.bincount(authors, list(map(len, texts)))
    reads_pairs = embedded.predictor.model.embedder() is None
    costs = np.full(len(asked), lengths.sum()) if reads_pairs else lengths[authors[asked]]
    asked = asked[: np.clip(costs.cumsum().searchsorted(_EFFORT), _FEWEST_TRIALS, _MOST_TRIALS)]
    whole = [rows[authors == number].tolist() for number in range(len(names))]
    groups = []
    for n in asked:
        rest = rows[(authors == authors[n]) & (works != works[n])].tolist()
        groups += [*whole[: authors[n]], rest, *whole[authors[n] + 1 :]]
    ratios = embedded.candidate_ratios(rows[asked].repeat(len(names)).tolist(), groups)

    right, wrong, absent = [], [], []
    for author, own in zip(authors[asked], ratios.reshape(len(asked), -1), strict=True):
        found = shares(own, closed)[:-1]
        right.append(found[author])
        wrong.append(np.delete(found, author).max())
        if len(names) > 2 and not closed:
            absent.append(shares(np.delete(own, author), closed)[:-1].max())
    return LeaveOneOut(
        len(right),
        int(np.greater(right, wrong).sum()),
        _named(right),
        _named(wrong),
        _named(absent) if absent else None,
        histogram(np.array(right)),
        histogram(np.array(wrong + absent)),
    )


def _named(found: Sequence[float]) -> int:
    return int(np.greater_equal(found, NAMED).sum())
