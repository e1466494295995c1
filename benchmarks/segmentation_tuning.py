"""Fits the coefficients of the `intrinsic` model, on the development documents alone."""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from tabulate import tabulate

from benchmarks import splices
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts
from raypan.tasks.style_change.intrinsic.scan import SHORTEST, Scan
from raypan.tasks.style_change.intrinsic.stream import Stream

_SHAPES = "middle", "uneven", "middle", "inserted", "middle"
_COUNTS, _USUAL_COUNT = {"books": 360, "long books": 80}, 240
_SHARPNESS, _SINGLE_WEIGHT = 2, 2


def measured(name: str, kind: splices.Kind) -> list[tuple[str, list[dict[str, float]]]]:
    """Each document's shape, and the measures of its best cut and its best passage."""
    counts, found = ReferenceCounts.fit(list(map(Stream.of, kind.reference))), []
    for document in splices.documents(kind, _COUNTS.get(name, _USUAL_COUNT), _SHAPES):
        if len(stream := Stream.of(document.text)) < SHORTEST:
            continue
        others = counts.without(stream) if name in splices.BY_REFERENCE else counts
        both = Scan(stream).strongest(others)
        found.append((document.shape, [both[0].measures, both[-1].measures]))
    return found


def fit(measures: np.ndarray, is_mixed: np.ndarray) -> np.ndarray:
    """Logistic regression on a soft maximum of the two contrasts. The constant comes last."""
    centred, weights = measures - measures.mean((0, 1)), np.where(is_mixed, 1, _SINGLE_WEIGHT)

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = numbers[:-1]
        scores = _SHARPNESS * (centred @ slopes + numbers[-1])
        best = logsumexp(scores, 1) / _SHARPNESS
        errors = weights * (expit(best) - is_mixed)
        gradient = np.tensordot(softmax(scores, 1) * errors[:, None], centred) + slopes
        total = weights @ (np.logaddexp(0, best) - is_mixed * best) + slopes @ slopes / 2
        return total, np.append(gradient, errors.sum())

    start = np.zeros(measures.shape[2] + 1)
    slopes = minimize(loss, start, jac=True, method="L-BFGS-B").x[:-1].round(2)
    return np.append(slopes, -np.quantile((measures @ slopes).max(1)[~is_mixed], 0.95).round(2))


def scores(measures: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.asarray((measures @ numbers[:-1]).max(1) + numbers[-1])


def tuned(data: Path) -> str:
    """The numbers for coefficients.py, and how each kind fares when it is left out of the fit."""
    sets = splices.development(data)
    rows = [(name, *each) for name, kind in sets.items() for each in measured(name, kind)]
    kinds, shapes = (np.array([row[column] for row in rows]) for column in (0, 1))
    names, is_mixed = list(rows[0][2][0]), shapes != "single"
    measures = np.array([[list(each.values()) for each in row[2]] for row in rows])
    with_reference = fit(measures, is_mixed)
    # One threshold serves every kind. Speeches vary so little that they would pull it down.
    measures, kinds, shapes = (each[kinds != "addresses"] for each in (measures, kinds, shapes))
    alone = measures * ["rare" not in name and "reference" not in name for name in names]
    is_mixed = shapes != "single"
    numbers = np.stack([fit(alone, is_mixed), with_reference], 1)
    own = scores(alone, numbers[:, 0])
    usual = (np.quantile(own[some], [0.05, 0.95]).round(1) for some in (~is_mixed, is_mixed))
    lines = [f"ONE_AUTHOR, TWO_AUTHORS = {', '.join(str(tuple(e.tolist())) for e in usual)}"]
    lines += ["_COEFFICIENTS = {  # Without a reference, and with one."]
    pairs = zip([*names, "constant"], numbers.tolist(), strict=True)
    lines += [*(f'    "{name}": {tuple(pair)},' for name, pair in pairs), "}", ""]
    table = []
    for name in dict.fromkeys(kinds.tolist()):
        is_out = np.char.endswith(kinds, name.split()[-1])  # Long books go with the books.
        is_flagged = scores(alone, fit(alone[~is_out], is_mixed[~is_out])) > 0
        some = (is_flagged[(kinds == name) & (shapes == each)] for each in ("single", "middle"))
        table.append([name, *(f"{each.mean():.0%} of {len(each)}" for each in some)])
    return "\n".join([*lines, tabulate(table, ["Left out", "Single", "Spliced"], "github")])
