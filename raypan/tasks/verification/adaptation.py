"""Adapting to reference texts: a pair's similarity is normalised against a population of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.core.metrics import auc
from raypan.core.model import Embedder
from raypan.core.scores import sigmoid
from raypan.tasks.verification.cleaning import folded
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.embedding import Int8Matrix, dot_products, rows_of, unit
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts, Vocabulary, halves_of
from raypan.tasks.verification.stylometry.windows import LONGEST
from raypan.utils.pipeline import chunks

TRAITS = 2  # After a row's vector: its median cosine with the cohort, and their spread.

# `python -m benchmarks.adaptation DATA --tune` fits these two.
SLOPE, INTERCEPT = 2.37, -1.01
_SELF_COSINE = 0.9  # A reference text with a higher cosine is the text itself.
_LEAST_SPREAD = 1e-3
_COHORT = 256
_HELD_OUT, _FOLDS = 40, 5
# The questioned text may be among the reference texts, under the wrong author's name.
# A strong prior keeps the weights from fitting it to that author.
_PRIOR_TEXTS = 500
_FEWEST_TRIALS, _MOST_TRIALS = 30, 100  # Pairs used to weigh the base model's vectors.
_SHARES = 0.33, 0.6  # Below the first, those vectors cost more time than they are worth.
_HALF_TRUSTED, _FULLY_TRUSTED = 8, 200  # Reference texts. The first halves the log-odds.
_TEXTS_AN_AUTHOR_IS_WORTH = 5


@dataclass(frozen=True)
class Population:
    space: FeatureSpace
    centre: np.ndarray  # The mean of the base model's vectors, which go beside the n-grams.
    share: float  # Those vectors' share of the cosine.
    cohort: Int8Matrix  # The vectors of some of the texts.
    bias: float = 0.0  # The mean score of different authors, which few reference texts inflate.
    trust: float = 1.0  # What the log-odds are multiplied by.

    def centred(self, base_vectors: np.ndarray) -> np.ndarray:
        return unit(base_vectors.astype(np.float64) - self.centre)

    def embed(self, counts: Counts, sizes: np.ndarray, base: np.ndarray | None) -> np.ndarray:
        """Vectors, from the windows' counts, each text's number of windows, and `base` vectors."""
        own = windows.pooled(self.space.transform(counts), sizes)
        if base is None:
            return own
        return np.hstack([own * np.sqrt(1 - self.share), base * np.sqrt(self.share)])

    def rows(self, vectors: np.ndarray) -> np.ndarray:
        """Appends the cohort statistics. Quantiles resist reference texts by the same author."""
        cosines = vectors @ self.cohort.rows.T
        sizes = np.sqrt(np.vecdot(vectors, vectors)) + 1e-12
        is_itself = cosines > _SELF_COSINE * sizes[:, None]
        is_itself &= ~is_itself.all(1, keepdims=True)
        levels = np.nanquantile(np.where(is_itself, np.nan, cosines), [0.16, 0.5, 0.84], axis=1)
        # The mean of many windows is shorter than one. It is judged by one window's spread.
        spread = np.maximum((levels[2] - levels[0]) / 2 / sizes, _LEAST_SPREAD)
        usual = levels[1] + np.where(is_itself.any(1), 0, self.bias * spread)
        return rows_of(vectors, usual, spread)

    def s_norm(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Each pair's cosine in standard deviations from each text's cohort median, averaged."""
        usual, spread = rows[:, -TRAITS:].astype(np.float64).T
        cosines = dot_products(rows[:, :-TRAITS], pairs)[:, None] / 0.99**2
        return np.asarray(((cosines - usual[pairs]) / spread[pairs]).mean(1))

    def probabilities(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return sigmoid(self.trust * (SLOPE * _compressed(self.s_norm(rows, pairs)) + INTERCEPT))

    def to_safetensors(self) -> bytes:
        numbers = np.array([self.share, self.bias, self.trust])
        arrays = self.space.arrays() | self.cohort.arrays("cohort")
        arrays |= {"centre": self.centre, "numbers": numbers}
        return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = load(content)
        share, bias, trust = arrays["numbers"].tolist()
        cohort = Int8Matrix.from_arrays(arrays, "cohort")
        return cls(FeatureSpace.from_arrays(arrays), arrays["centre"], share, cohort, bias, trust)


def _compressed(deviations: np.ndarray) -> np.ndarray:
    """Scores of different authors have a long tail, so large scores count for less."""
    return np.asarray(np.arcsinh(deviations / 2))


@dataclass(frozen=True)
class Sample:
    texts: Sequence[str]  # Folded, and no longer than a window.
    authors: np.ndarray  # Numbers. A text of no known author has its own.
    vectors: np.ndarray | None  # The base model's, if it has a share.

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        vectors = None if self.vectors is None else self.vectors[rows]
        return Sample([self.texts[row] for row in rows.tolist()], self.authors[rows], vectors)


def vectors_of(model: Embedder, texts: Sequence[str]) -> np.ndarray:
    parts = (model.embed(model.encode_texts(some)) for some in chunks(texts, 64))
    return np.concatenate([model.vectors(rows) for rows in parts])


def fit(sample: Sample, share: float) -> tuple[Vocabulary, Population]:
    """The sample is in random order."""
    vocabulary, population = _fit(sample, share)
    count = min(len(sample.texts), _TEXTS_AN_AUTHOR_IS_WORTH * len(np.unique(sample.authors)))
    trust = min((1 + _HALF_TRUSTED / _FULLY_TRUSTED) / (1 + _HALF_TRUSTED / count), 1)
    return vocabulary, replace(population, bias=_bias(sample, share), trust=trust)


def share_for(model: Embedder, texts: Sequence[str], sample: Sample, is_in_domain: bool) -> float:
    """The share of the base model's vectors beside the n-grams, from the errors of both.

    The test is to match two texts of one author, or without authors the two halves of one text.
    Halves overrate a model that is out of its domain, so it is discounted. `texts` are not folded.
    """
    own = [np.flatnonzero(sample.authors == name) for name in np.unique(sample.authors)]
    pairs = [(texts[rows[0]], texts[rows[1]]) for rows in own if len(rows) > 1][:_MOST_TRIALS]
    discount = 1.0
    if len(pairs) < _FEWEST_TRIALS:
        pairs, discount = list(map(halves_of, texts[:_MOST_TRIALS])), 1 if is_in_domain else 0.5
    sides = list(zip(*pairs, strict=True))
    vocabulary, population = _fit(replace(sample, authors=np.arange(len(texts))), 0)
    counts = (vocabulary.counts([folded(text)[:LONGEST] for text in side]) for side in sides)
    vectors = np.stack([vectors_of(model, side) for side in sides])
    ours = _error(*map(population.space.transform, counts))
    theirs = _error(*unit(vectors - vectors.mean((0, 1))))
    share = discount * ours**2 / (ours**2 + theirs**2)
    return float(min(share, _SHARES[1])) if share >= _SHARES[0] else 0.0


def _error(first: np.ndarray, second: np.ndarray) -> float:
    cosines = first @ second.T
    cosines -= (cosines.mean(0) + cosines.mean(1, keepdims=True)) / 2
    return 1.01 - auc(np.eye(len(cosines)).ravel(), cosines.ravel())


def _fit(sample: Sample, share: float) -> tuple[Vocabulary, Population]:
    vocabulary = Vocabulary.fit(sample.texts)
    counts = vocabulary.counts(sample.texts)
    space, authors = FeatureSpace.fit(counts, vocabulary.blocks), sample.authors
    if len(np.unique(authors)) < len(authors):
        space = space.fisher_weighted(counts, authors, _PRIOR_TEXTS)
    space = space.pca_damped(counts)
    centre = np.empty(0) if sample.vectors is None else sample.vectors.mean(0)
    population = Population(space, centre, share, Int8Matrix.of(np.empty((0, 0))))
    cohort = _embed(vocabulary, population, sample[np.arange(min(len(counts), _COHORT))])
    return vocabulary, replace(population, cohort=Int8Matrix.of(cohort))


def _embed(vocabulary: Vocabulary, population: Population, sample: Sample) -> np.ndarray:
    base = None if sample.vectors is None else population.centred(sample.vectors)
    return population.embed(vocabulary.counts(sample.texts), np.ones_like(sample.authors), base)


def _bias(sample: Sample, share: float) -> float:
    """The median S-norm score of held-out pairs by different authors."""
    if len(sample.texts) > _COHORT:
        return 0.0
    count = len(sample.texts)
    size, found = min(count // _FOLDS, _HELD_OUT), []
    for start in range(0, min(count - size + 1, _HELD_OUT), size):
        rows = np.arange(start, start + size)
        vocabulary, population = _fit(sample[np.setdiff1d(np.arange(count), rows)], share)
        held = sample[rows]
        vectors = _embed(vocabulary, population, held)
        pairs = np.array(list(combinations(range(size), 2)))
        deviations = population.s_norm(population.rows(vectors), pairs)
        found += deviations[held.authors[pairs[:, 0]] != held.authors[pairs[:, 1]]].tolist()
    return max(float(np.median(found or [0])), 0) * (1 - size / count)
