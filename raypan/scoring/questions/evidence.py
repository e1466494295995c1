"""How strongly a text points to each of several candidates, from the similarities of all the texts.

A kernel ridge regression learns what sets each candidate's works apart from the others'. Its score
for the text is set beside the scores that the known works get when each is left out. A conditional
logit model, whose last option is "none of these", turns those figures into likelihood ratios.
"""

from dataclasses import dataclass

import numpy as np

# `python -m benchmarks.candidates DATA --tune` fits these, one for each column of `terms`.
WEIGHTS = np.array([-0.81, 0.74, -0.58, 3.73, 0.35, 0.35, -1.09, 0.28, 0.96, 3.87, 0.35, -0.08, 1])
NAMED, RULED_OUT = 0.9, 0.8  # The share that a candidate needs for a verdict, and "none of these".

_RIDGE = 0.05
_USUAL_SPREAD, _PRIOR_WORKS = 0.05, 2
_USUAL_LENGTH = 5000
_LENGTHS, _MOST_CANDIDATES, _MOST_WORKS = (500, 25_000), 20, 140  # The range that was fitted on.


@dataclass(frozen=True)
class Case:
    """The questioned text is the last row of `similarities` and of `lengths`."""

    similarities: np.ndarray
    lengths: np.ndarray
    authors: np.ndarray  # Of the known texts, as numbers.
    works: np.ndarray
    pair_ratios: np.ndarray  # The model's log likelihood ratio of each with the questioned text.


def log_ratios(case: Case, candidates: int) -> np.ndarray:
    """Each candidate against somebody who is not one. It is 0 for one who has no text."""
    found, authors = np.zeros(candidates), np.unique(case.authors)
    if len(authors) > 1:
        found[authors] = terms(case) @ WEIGHTS
    elif len(authors):
        found[authors] = case.pair_ratios.mean()
    return found


def shares(ratios: np.ndarray, closed: bool) -> np.ndarray:
    """The last is for "none of these". Beforehand it is as likely as all the candidates."""
    outsider = -np.inf if closed else np.log(len(ratios))
    weights = np.r_[ratios, outsider]
    weights = np.exp(weights - weights.max())
    return np.asarray(weights / weights.sum())


def terms(case: Case) -> np.ndarray:
    """A row for each author of the case."""
    texts_of, works_of = _members(case.authors), _members(case.works)
    labels = (works_of.T @ texts_of > 0).astype(float)  # For each work, whose it is.
    scores, known = _scores(_pooled(case.similarities, works_of), labels)

    works = labels.sum(0)
    is_own = (labels > 0) & (works > 1)
    own, others = known[is_own], known[labels == 0]
    usual, trust = own.sum() / max(len(own), 1), len(own) / (len(own) + _PRIOR_WORKS)
    deviations = np.r_[own - usual, others - others.mean()]
    spread = np.sqrt((deviations @ deviations + 3 * _USUAL_SPREAD**2) / (len(deviations) + 1))
    expected = ((known * is_own).sum(0) + _PRIOR_WORKS * usual) / (is_own.sum(0) + _PRIOR_WORKS)
    second, best = np.sort(scores)[-2:]

    def standard(difference: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.arcsinh(difference / spread / 2))

    means = texts_of / texts_of.sum(0)
    model = np.arcsinh(case.pair_ratios @ means / 2)
    lengths = np.log(case.lengths.clip(*_LENGTHS) / _USUAL_LENGTH)
    count, size = min(len(scores), _MOST_CANDIDATES), min(len(labels), _MOST_WORKS)
    past_halfway = trust * standard(2 * scores - expected)
    columns = [
        1,
        trust,
        np.log(count),
        scores * np.log(count),
        past_halfway * standard(max(usual - others.mean(), 0)),
        past_halfway * (1 - 1 / works) * np.log(size),
        trust * standard(expected - usual),
        standard(scores - np.where(scores == best, second, best)) * np.log(count),
        model,
        model / count,
        model * lengths[-1],
        lengths[:-1] @ means * np.log(count),
        np.log(count) / works,
    ]
    return np.column_stack(np.broadcast_arrays(*columns))


def _members(groups: np.ndarray) -> np.ndarray:
    return np.asarray(groups[:, None] == np.unique(groups), float)


def _pooled(similarities: np.ndarray, works_of: np.ndarray) -> np.ndarray:
    """Cosines about their centre of the works and the questioned text. A work is its texts' sum."""
    pooling = np.pad(works_of, (0, 1))
    pooling[-1, -1] = 1
    cosines = _normalised(pooling.T @ similarities @ pooling)
    means = cosines.mean(0)
    return _normalised(cosines - means - means[:, None] + means.mean())


def _normalised(products: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(products.diagonal().clip(1e-12))
    return np.asarray(products / sizes / sizes[:, None])


def _scores(cosines: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The questioned text's score for each author, and each work's when it is left out."""
    precision = np.linalg.inv(cosines + _RIDGE * np.eye(len(cosines)))
    sums = precision.sum(0)
    precision -= np.outer(sums, sums) / sums.sum()  # This gives the regression an intercept.
    last = precision[-1, :-1]
    known = precision[:-1, :-1] - np.outer(last, last) / precision[-1, -1]
    return _left_out(precision, np.pad(labels, ((0, 1), (0, 0))))[-1], _left_out(known, labels)


def _left_out(precision: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's projection on each author's direction, which is fitted without that row."""
    duals = precision @ labels
    errors = duals / precision.diagonal()[:, None]
    base_rates = (labels.sum(0) - labels) / (len(labels) - 1)
    squared_sizes = (labels * duals).sum(0) - duals * errors
    is_fitted = squared_sizes > 1e-6
    return np.asarray(
        is_fitted * (labels - errors - base_rates) / np.sqrt(squared_sizes.clip(1e-6))
    )
