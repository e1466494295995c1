"""Tries an adapted model on pairs of its own reference texts, whose authors are named."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from raypan.core.guards import MOST_SHARED, Inspection
from raypan.core.metadata import PopulationTrials
from raypan.core.predictor import Predictor
from raypan.text import passages
from raypan.utils.hashing import seeded_rng

_FEWEST_AUTHORS, _FEWEST_PAIRS, _MOST_PAIRS = 3, 10, 500
_MOST_TEXTS, _OF_AN_AUTHOR = 150, 6


def trials(
    predictor: Predictor, texts: Sequence[str], authors: Sequence[str | None]
) -> PopulationTrials | None:
    """Return the log10 ratios of pairs by one author and by two, if there are enough of both."""
    counts, taken, rows = Counter(filter(None, authors)), Counter[str](), []
    for row, author in enumerate(authors):
        if author and taken[author] < _OF_AN_AUTHOR:
            taken[author] += 1
            rows.append(row)
    # Those with several texts come first, and each author's texts stay together.
    rows = sorted(rows, key=lambda row: (counts[str(authors[row])] < 2, authors[row]))[:_MOST_TEXTS]
    names, numbers = np.unique([str(authors[row]) for row in rows], return_inverse=True)
    if len(names) < _FEWEST_AUTHORS:
        return None
    texts, pairs = [texts[row] for row in rows], np.column_stack(np.triu_indices(len(rows), 1))
    pairs = seeded_rng("population").permutation(pairs)
    is_same = numbers[pairs[:, 0]] == numbers[pairs[:, 1]]
    kinds = [own[:_MOST_PAIRS] for own in (pairs[is_same], pairs[~is_same])]
    sketches = list(map(passages.sketch, texts))
    kinds = [own[passages.overlaps(sketches, own) <= MOST_SHARED] for own in kinds if len(own)]
    if len(kinds) < 2 or min(map(len, kinds)) < _FEWEST_PAIRS:
        return None
    embedded = predictor.embed([Inspection(text) for text in texts])
    ratios = (predictor.score_pairs(embedded, own).likelihood_ratios() for own in kinds)
    same, different = (each.round(3).tolist() for each in ratios)
    return PopulationTrials(authors=len(names), same=same, different=different)
