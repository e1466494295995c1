"""The parts of a report: measures with intervals and slices, a paired test, the worst mistakes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.core.metrics import cllr, expected_calibration_error
from raypan.core.scores import NO_ANSWER, Scores
from raypan.core.task import Task
from raypan.corpus.records import flat, neighbours, owners
from raypan.corpus.store import Store
from raypan.evaluation.bootstrap import Estimate, Figures, Statistic, paired, resamples
from raypan.evaluation.false_alarms import recall_at

_LENGTH_EDGES = (0, 100, 300, 1000, 3000, 10000)
_SHOWN = 5  # Mistakes of each class.


def trivial(task: Task, labels: np.ndarray) -> dict[str, float]:
    """Return the measures of always saying yes or always saying no, whichever does better."""
    both = (task.measures(labels, Scores(np.full(len(labels), value), ())) for value in (1.0, 0.0))
    return max(both, key=lambda measures: measures[task.headline])


def has_cllr(task: Task, labels: np.ndarray) -> bool:
    return task.gives_ratios and len(np.unique(labels)) == 2


def report(
    task: Task,
    records: pa.Table,
    scores: Scores,
    lengths: np.ndarray | None = None,
    own: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Any]:
    """Return the measures with their intervals, for all labels and for each slice that has any.

    `own` has the masks of the user's slices.
    """
    labels = flat(records, "labels")
    masks = {**(own or {}), **slices_of(task, records, lengths)}
    everything = np.argsort(scores.values, kind="stable")  # Sorted values rank faster.
    slices = {name: everything[mask[everything]] for name, mask in masks.items() if mask.any()}
    groups = {"": everything} | slices
    estimates = {name: _estimate(task, labels, scores, rows) for name, rows in groups.items()}
    for weights in resamples(task.clusters(records)):
        for name, rows in groups.items():
            estimates[name].add(weights[rows])
    parts = {name: _part(task, labels[rows], estimates[name]) for name, rows in groups.items()}
    return parts.pop("") | {"unanswered": int((scores.values == NO_ANSWER).sum()), "slices": parts}


def paired_test(
    task: Task, records: pa.Table, first: Scores, second: Scores, false_alarms: float | None = None
) -> dict[str, Any]:
    """Compare two systems by each measure, and by their recalls at a rate of false alarms."""
    labels = flat(records, "labels")
    one, other = (_statistic(task, labels, each, false_alarms) for each in (first, second))
    return paired(one, other, labels, task.clusters(records))


def slices_of(task: Task, records: pa.Table, lengths: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the masks of the slices that every report has, as far as they are known."""
    return task.subsets(records) | ({} if lengths is None else _by_length(lengths))


def _by_length(lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Return a mask for each range of lengths, by the characters of the shorter text."""
    names = [f"length {low}-{high - 1}" for low, high in pairwise(_LENGTH_EDGES)]
    names.append(f"length {_LENGTH_EDGES[-1]} and up")
    bins = np.digitize(lengths.min(axis=1), _LENGTH_EDGES[1:])
    return {name: bins == number for number, name in enumerate(names)}


def _statistic(task: Task, labels: np.ndarray, scores: Scores, rate: float | None) -> Statistic:
    order = np.argsort(scores.values, kind="stable")
    labels, scores = labels[order], scores[order]
    ratios = scores.likelihood_ratios() if has_cllr(task, labels) else None

    def figures(weights: np.ndarray) -> Figures:
        found = task.measures(labels, scores, counts := weights[order])
        found |= {} if ratios is None else {"cllr": cllr(labels, ratios, counts)}
        return found | ({"recall": recall_at(labels, scores.values, rate, counts)} if rate else {})

    return figures


def _estimate(task: Task, labels: np.ndarray, scores: Scores, rows: np.ndarray) -> Estimate:
    labels, scores = labels[rows], scores[rows]
    ratios = scores.likelihood_ratios() if has_cllr(task, labels) else None

    def figures(weights: np.ndarray) -> Figures:
        ece = expected_calibration_error(labels, scores.values, weights)
        cost = {} if ratios is None else {"cllr": cllr(labels, ratios, weights)}
        return task.measures(labels, scores, weights) | {"ece": ece} | cost

    return Estimate(figures, labels)


def _part(task: Task, labels: np.ndarray, estimate: Estimate) -> dict[str, Any]:
    measures = dict(estimate.figures)
    own: Figures = {name: measures.pop(name) for name in ("ece", "cllr") if name in measures}
    highest = {name: np.inf if name == "cllr" else 1 for name in estimate.figures}
    return {
        "count": len(labels),
        "measures": measures,
        "baseline": trivial(task, labels),
        "intervals": {name: estimate.interval(name, 0, top) for name, top in highest.items()},
        **own,
    }


@dataclass(frozen=True)
class Mistake:
    """One wrong answer."""

    id: str | None
    place: int  # The label's position in its record, from 1.
    label: int
    value: float
    texts: list[str]  # The two texts that the label is between, if they were read.


def worst_mistakes(records: pa.Table, scores: Scores, store: Store | None) -> list[Mistake]:
    """Return the most confident wrong answers of each class."""
    labels, values, rows = flat(records, "labels"), scores.values, owners(records)
    wrong = np.flatnonzero(((values > scores.threshold) != labels) & (values != NO_ANSWER))
    wrong = wrong[np.argsort(-np.abs(values - labels)[wrong], kind="stable")]
    chosen = [n for label in (0, 1) for n in wrong[labels[wrong] == label][:_SHOWN]]
    keys = neighbours(records)
    return [
        Mistake(
            records["id"][rows[n]].as_py(),
            int(n - rows.searchsorted(rows[n])) + 1,
            int(labels[n]),
            float(values[n]),
            store.texts(keys[n]) if store else [],
        )
        for n in chosen
    ]
