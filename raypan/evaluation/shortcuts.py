"""How well the label can be guessed without looking at style."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.metrics import auc
from raypan.core.scores import logit
from raypan.core.task import Task
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import neighbours, owners
from raypan.text.sentences import sentences
from raypan.utils.hashing import seeded_rng

# Categorical features. Each has a row for each label: one category, or one for each side.
Features = list[np.ndarray]

_FOLDS = 5
_BINS = 10
_DOCUMENTS_READ, _CHARACTERS_READ = 1000, 1000  # Of a side, and beside a boundary.
_NGRAM = 5
_PRIOR_LABELS = 10  # Smoothing: each category starts with this many labels at the base rate.


def shortcuts(task: Task, train: Corpus, validation: Corpus | None) -> dict[str, float | None]:
    """Return the AUC from topic, length and author alone, or None where the data lacks one.

    Documents also get that of the words at each seam. Each is a naive Bayes guess, fitted on
    `train` and measured on `validation`, or without that cross-validated by record.
    """
    sides = [train] if validation is None else [train, validation]
    found = _guessed(sides, topic=_topic, length=_length, author=_author)
    if task.label_unit == "boundary":
        read = [side.sample(_DOCUMENTS_READ, seeded_rng("seams")) for side in sides]
        found |= _guessed(read, seam=_seam)
    return found


def _guessed(
    sides: list[Corpus], **kinds: Callable[[list[Corpus]], Features]
) -> dict[str, float | None]:
    train, labels = sides[0], np.concatenate([side.labels for side in sides])
    if len(sides) == 1:
        folds = seeded_rng("folds").permutation(len(train))[owners(train.records)] % _FOLDS
        held = [folds == fold for fold in range(_FOLDS)]
    else:
        held = [np.arange(len(labels)) >= len(train.labels)]
    held = [mask for mask in held if _has_both(labels[mask]) and _has_both(labels[~mask])]
    found: dict[str, float | None] = dict.fromkeys(kinds)
    for name, features_of in kinds.items():
        if held and (features := features_of(sides)):
            each = [auc(labels[mask], _naive_bayes(features, labels, mask)) for mask in held]
            found[name] = float(np.mean(each))
    return found


def _has_both(labels: np.ndarray) -> bool:
    return bool(0 < labels.sum() < len(labels))


def _naive_bayes(features: Features, labels: np.ndarray, held: np.ndarray) -> np.ndarray:
    rate, total = labels[~held].mean(), np.zeros(held.sum())
    for feature in features:
        seen, size = feature[~held].ravel(), feature.max() + 1
        yes = np.bincount(seen, np.repeat(labels[~held], feature.shape[1]), size)
        rates = (yes + _PRIOR_LABELS * rate) / (np.bincount(seen, None, size) + _PRIOR_LABELS)
        total += logit(rates)[feature[held]].mean(axis=1)
    return total.round(9)


def _names(sides: list[Corpus], column: str) -> np.ndarray:
    """Number the names from 1, with 0 for unknown."""
    names = np.concatenate([neighbours(side.records, column).astype(object) for side in sides])
    numbers = pa.array(names.ravel(), pa.string()).dictionary_encode().indices
    return np.asarray(pc.fill_null(numbers, -1).to_numpy() + 1).reshape(-1, 2)


def _topic(sides: list[Corpus]) -> Features:
    """Which topics they are, and whether they are the same."""
    topics = _names(sides, "topics")
    agreement = np.where(topics.all(axis=1), 1 + (topics[:, 0] == topics[:, 1]), 0)
    return [topics, agreement[:, None]] if topics.any() else []


def _length(sides: list[Corpus]) -> Features:
    """The two lengths, and how unlike they are."""
    lengths = np.log1p(np.concatenate([s.store.lengths(neighbours(s.records)) for s in sides]))
    return list(map(_binned, [*lengths.T, np.abs(lengths[:, 0] - lengths[:, 1])]))


def _seam(sides: list[Corpus]) -> Features:
    """How much wording the last sentence before a boundary shares with the first after it."""

    def shared(before: str, after: str) -> float:
        met = sentences(before[-_CHARACTERS_READ:])[-1], sentences(after[:_CHARACTERS_READ])[0]
        first, second = ({s[n : n + _NGRAM].lower() for n in range(len(s))} for s in met)
        return len(first & second) / (len(first | second) or 1)

    records = (each for side in sides for batch in side.batches() for each in batch)
    return [_binned(np.array([shared(*p) for each in records for p in pairwise(each.texts)]))]


def _binned(values: np.ndarray) -> np.ndarray:
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
    return np.digitize(values, edges, right=True)[:, None]


def _author(sides: list[Corpus]) -> Features:
    """Each author is a feature alone. Comparing the two would give away the label."""
    authors = _names(sides, "authors")
    return [authors] if authors.any() else []
