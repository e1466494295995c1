"""The vector spaces in which paragraphs are compared, fitted to the training paragraphs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from raypan.tasks.style_change.trees.counts import SHAPE, Counts

_MARKS, _FREQUENT, _COMMON, _HABITS = 4000, 1000, 300, 48
_SUBJECT_WORDS = 15_000
_SUBJECTS = {"fields": 30, "subjects": 150, "details": 500}  # The axes of each space.
_FEWEST_USES = 3


@dataclass(frozen=True)
class Texts:
    """A row for each text."""

    vectors: dict[str, Any]  # Sparse or dense, of unit length, by the name of their space.
    rarities: sparse.csr_array  # How rare each of its words is.
    novelty: np.ndarray  # How much of it the subjects explain, and how rare its words are.
    habits: np.ndarray  # Its sizes, and the rates of the marks that follow an author best.
    measures: np.ndarray  # Of readability.


@dataclass(frozen=True)
class Paragraphs(Texts):
    """Texts, with what is read only of whole paragraphs."""

    quotes: np.ndarray  # Whether its quotation marks are curly or straight.
    marks: sparse.csr_array  # Which of the known marks it has.
    surprises: np.ndarray  # Which frequent marks it has, less the chance of that at its length.
    dense: np.ndarray  # What `Cues` projects.


@dataclass(frozen=True)
class Spaces:
    marks: Sequence[str]  # The commonest first.
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def of_marks(cls, counts: Counts, left: np.ndarray, labels: np.ndarray) -> Self:
        """Choose the marks and habits, where `left` has the row before each labelled boundary."""
        uses = Counter(chain.from_iterable(map(dict.fromkeys, counts.marks)))
        marks = [mark for mark, count in uses.most_common(_MARKS) if count >= _FEWEST_USES] or [" "]
        found = cls(marks, {}).count_marks(counts)
        arrays = {"marks": _idf(found), "habits": _telling(found.sign(), left, labels)}
        arrays |= _chances(counts, found[:, :_FREQUENT])
        habits = _habits(counts, found, arrays["habits"])
        return cls(marks, arrays | {"centre": habits.mean(0), "spread": habits.std(0) + 1e-3})

    def with_words(self, counts: Counts, left: np.ndarray, labels: np.ndarray, seed: int) -> Self:
        """Fit the rarities and subjects of words to the paragraphs beside these boundaries.

        They fit those paragraphs better than any others, so the trees train on others.
        """
        rows = np.union1d(left, left + 1)
        arrays = {name: _idf(each[rows]) for name, each in counts.hashed.items()}
        # One author's neighbouring paragraphs have one subject, and show more of it together.
        runs = np.cumsum(~np.isin(rows, left[labels == 0] + 1)) - 1
        shape = runs[-1] + 1, len(counts.marks)
        joining = sparse.csr_array((np.ones(len(rows), np.float32), (runs, rows)), shape)
        columns = np.argsort(arrays["stems"], stable=True)[:_SUBJECT_WORDS]
        words = _weighted(joining @ counts.hashed["stems"], arrays["stems"])[:, columns]
        axes = randomized_svd(words, _SUBJECTS["details"], n_iter=2, random_state=seed % 2**32)[2]
        arrays |= {"subject_words": columns, "subjects": np.ascontiguousarray(axes.T, np.float16)}
        arrays["mean_subject"] = np.asarray(axes @ words.mean(0), np.float32)
        return replace(self, arrays={**self.arrays, **arrays})

    @property
    def habit_names(self) -> list[str]:
        return [self.marks[number] for number in self.arrays["habits"]]

    def embed(self, counts: Counts, found: sparse.csr_array) -> Texts:
        """Return the vectors of texts, whose marks `count_marks` has found."""
        arrays = self.arrays
        vectors = {name: _weighted(each, arrays[name]) for name, each in counts.hashed.items()}
        subjects = vectors["stems"][:, arrays["subject_words"]] @ self._subjects
        subjects -= arrays["mean_subject"]
        vectors |= {name: normalize(subjects[:, :count]) for name, count in _SUBJECTS.items()}
        for name, columns in self._columns.items():
            vectors[name] = _weighted(found[:, columns], arrays["marks"][columns])
        habits = _habits(counts, found, arrays["habits"])
        standard = ((habits - arrays["centre"]) / arrays["spread"]).clip(-3, 3)
        vectors["habits"] = normalize(standard)
        rarities = counts.hashed["words"].copy()
        rarities.data = arrays["words"][rarities.indices].astype(np.float32)
        novelty = np.c_[np.linalg.norm(subjects, axis=1), np.sqrt(rarities.power(2).sum(1))]
        return Texts(vectors, rarities, novelty, habits, counts.measures)

    def embed_paragraphs(self, counts: Counts, found: sparse.csr_array) -> Paragraphs:
        arrays, texts = self.arrays, self.embed(counts, found)
        styles = (texts.vectors[name][:, :_COMMON].toarray() for name in self._columns)
        dense = np.hstack([texts.vectors["habits"], texts.vectors["subjects"], *styles])
        has, shares = found.sign(), arrays["shares"]
        expected = (_by_length(counts, arrays["rates"]) * arrays["burstiness"]).clip(max=1)
        surprises = (has[:, :_FREQUENT] - expected) / np.sqrt(shares * (1 - shares) + 0.03)
        return Paragraphs(
            **vars(texts), quotes=counts.quotes, marks=has, surprises=surprises, dense=dense
        )

    def count_marks(self, counts: Counts) -> sparse.csr_array:
        numbers = self._numbers
        rows = [[numbers[mark] for mark in each if mark in numbers] for each in counts.marks]
        ends, columns = np.cumsum([0, *map(len, rows)]), np.fromiter(chain(*rows), np.int32)
        content = np.ones(len(columns), np.float32), columns, ends.astype(np.int32)
        found = sparse.csr_array(content, (len(rows), len(numbers)))
        found.sum_duplicates()
        return found

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {mark: number for number, mark in enumerate(self.marks)}

    @cached_property
    def _subjects(self) -> np.ndarray:
        return self.arrays["subjects"].astype(np.float32)

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        tokens = [n for n, mark in enumerate(self.marks) if " " not in mark][:_COMMON]
        shapes = [n for n, mark in enumerate(self.marks) if mark.startswith(SHAPE)]
        return {"common": tokens or [0], "shapes": shapes or [0]}


def _idf(counts: sparse.csr_array) -> np.ndarray:
    uses = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.asarray(np.log((counts.shape[0] + 2) / (uses + 1)), np.float16)


def _weighted(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(weighted, copy=False)


def _by_length(counts: Counts, rates: np.ndarray) -> np.ndarray:
    """Return each paragraph's chance of each mark, if marks fell at random at these rates."""
    return np.asarray(-np.expm1(-np.exp(counts.sizes[:, 1:2]) * rates))


def _chances(counts: Counts, marks: sparse.csr_array) -> dict[str, np.ndarray]:
    """Marks come in bursts, so fewer paragraphs have one than its rate a token would suggest."""
    rates, shares = marks.sum(0) / np.exp(counts.sizes[:, 1]).sum(), marks.sign().mean(0)
    burstiness = shares / (_by_length(counts, rates).mean(0) + 1e-9)
    found = {"rates": rates, "shares": shares.clip(max=1), "burstiness": burstiness}
    return {name: np.asarray(each, np.float32) for name, each in found.items()}


def _habits(counts: Counts, marks: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    rates = np.sqrt(marks[:, columns].toarray() / np.exp(counts.sizes[:, 1:2]))
    return np.hstack([counts.sizes, rates])


def _telling(has: sparse.csr_array, left: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the marks that neighbours share more surely where the author stays the same."""
    share = has.mean(0)
    both = has[left].multiply(has[left + 1])
    same, different = (both[labels == label].mean(0) for label in (0, 1))
    gain = (same - different) / np.sqrt(share * (1 - share) + 1e-4)
    return np.argsort(-gain * (share > 0.01), stable=True)[:_HABITS]
