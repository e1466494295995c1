"""Fitting the stylometric model: its texts and folds, its encoder and its pair classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import neighbours
from raypan.tasks.verification.sampling import (
    AuthoredText,
    PairSampler,
    by_source,
    known_texts,
    log_uniform,
    piece,
    shuffled,
)
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.classifier import TRAITS, PairClassifier, Trials
from raypan.tasks.verification.stylometry.embedding import (
    Int8Matrix,
    dot_products,
    on_grid,
    rows_of,
    unit,
)
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts, Vocabulary
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import chunks
from raypan.utils.progress import Progress

_VOCABULARY_TEXTS = 1000
_COHORT = 128  # Authors.
_AUTHORS_FOR_TRAITS = 16
_PAIRS_OF_A_FOLD = 3000
_CUT_SHARE = 0.4
_FOLDS = 4
_FEWEST_AUTHORS = 4  # Two folds, each with pairs of both kinds.


@dataclass(frozen=True)
class Encoder:
    space: FeatureSpace
    cohort: Int8Matrix  # The direction of each author's mean, for the authors with most texts.

    def rows(self, first: Counts, second: Counts, counts: np.ndarray) -> np.ndarray:
        """Return the texts' rows, from their windows' halves and how many windows each has."""
        rows = np.empty((len(counts), len(self.space.columns) + TRAITS), np.float32)
        nearest = len(self.cohort.sizes) // 10 + 1
        for texts, own in windows.groups(counts):
            both = first[own] + second[own]
            whole, *halves = map(self.space.transform, (both, first[own], second[own]))
            familiarity = np.sort(whole @ self.cohort.rows.T)[:, -nearest:].mean(1)
            parts = whole, familiarity, np.vecdot(*halves), both.coverage, np.log(both.lengths)
            rows[texts] = rows_of(*(windows.pooled(each, counts[texts]) for each in parts))
        return rows

    def vectors(self, first: Counts, second: Counts, counts: np.ndarray) -> np.ndarray:
        """Return `rows` without the traits, which take most of the work."""
        rows = np.empty((len(counts), len(self.space.columns)), np.float32)
        for texts, own in windows.groups(counts):
            whole = self.space.transform(first[own] + second[own])
            rows[texts] = on_grid(windows.pooled(whole, counts[texts]))
        return rows


@dataclass(frozen=True)
class Weights:
    encoder: Encoder
    classifier: PairClassifier

    def to_safetensors(self) -> bytes:
        arrays = self.encoder.space.arrays() | self.encoder.cohort.arrays("cohort")
        arrays |= {f"classifier.{name}": each for name, each in vars(self.classifier).items()}
        return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = load(content)
        own = (arrays[f"classifier.{field.name}"] for field in fields(PairClassifier))
        space, cohort = FeatureSpace.from_arrays(arrays), Int8Matrix.from_arrays(arrays, "cohort")
        return cls(Encoder(space, cohort), PairClassifier(*own))


def authored_texts(corpus: Corpus) -> list[AuthoredText]:
    """Return a corpus's texts with their authors.

    Where no author is named, the texts that same-author pairs link count as one author's.
    """
    if named := known_texts(corpus):
        return named
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys, rows = np.unique(neighbours(corpus.records), return_inverse=True)
    links = rows.reshape(-1, 2)[corpus.labels == 1]
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(keys), len(keys)))
    groups = connected_components(graph, directed=False)[1]
    return [AuthoredText(int(key), str(n), None, None) for key, n in zip(keys, groups, strict=True)]


def select_texts(
    texts: Sequence[AuthoredText], most: int, rng: np.random.Generator
) -> list[AuthoredText]:
    """Choose up to `most` texts, first by authors with several works.

    No author gets over 5% of them.
    """
    if len(texts) <= most:
        return list(texts)
    authors = shuffled(list(by_source(texts).values()), rng)
    chosen: list[AuthoredText] = []
    for sources in sorted(authors, key=_rank):
        turns = [(turn, text) for source in sources for turn, text in enumerate(source)]
        turns.sort(key=lambda each: each[0])
        chosen += [text for _, text in turns[: max(2, most // 20)]]
    return chosen[:most]


def author_folds(texts: Sequence[AuthoredText], rng: np.random.Generator) -> np.ndarray:
    """Return each text's fold.

    An author is in one fold, and each fold can make pairs of both kinds.
    """
    authors = by_source(texts)
    able = sum(sum(map(len, sources)) > 1 for sources in authors.values())
    if able < _FEWEST_AUTHORS:
        raise UserError(
            f"too few authors: the stylometric model takes {_FEWEST_AUTHORS} with two usable texts"
            f" each, and {able} of the {len(authors)} that it trains on have that many"
        )
    names = sorted(shuffled(list(authors), rng), key=lambda name: _rank(authors[name]))
    fold_of = {name: n % min(_FOLDS, able // 2) for n, name in enumerate(names)}
    return np.array([fold_of[text.author] for text in texts])


def fit(
    known: Sequence[AuthoredText], texts: Sequence[str], shortest: int, seed: int
) -> tuple[Vocabulary, Weights]:
    """Fit a vocabulary and weights on folded texts that are no longer than a window.

    The classifier is fitted on out-of-fold vectors, which come from encoders that never saw those
    authors. That is how the final encoder will see new authors.
    """
    rng = seeded_rng(seed, "stylometry")
    folds = author_folds(known, rng)
    authors = np.unique([text.author for text in known], return_inverse=True)[1]
    progress, trials = Progress("Stylometry steps", int(folds.max()) + 2), []
    for fold in np.unique(folds):
        held, rest = (np.flatnonzero(mask).tolist() for mask in (folds == fold, folds != fold))
        fitted = _encoder([texts[n] for n in rest], authors[rest], rng)
        own = [known[n] for n in held], [texts[n] for n in held]
        trials.append(_trials(*fitted, *own, shortest, rng))
        progress.advance(1)
    vocabulary, encoder = _encoder(texts, authors, rng)
    is_plain = int((np.bincount(authors) > 1).sum()) < _AUTHORS_FOR_TRAITS
    progress.advance(1)
    return vocabulary, Weights(encoder, PairClassifier.fit(Trials.joined(trials), is_plain))


def _encoder(
    texts: Sequence[str], authors: np.ndarray, rng: np.random.Generator
) -> tuple[Vocabulary, Encoder]:
    vocabulary = Vocabulary.fit(shuffled(texts, rng)[:_VOCABULARY_TEXTS])
    counts = vocabulary.counts(texts)
    space = FeatureSpace.fit(counts, vocabulary.blocks)
    space = space.fisher_weighted(counts, authors).within_author_damped(counts, authors)
    names, sizes = np.unique(authors, return_counts=True)
    means = [
        sum(space.transform(some).sum(0) for some in chunks(counts[authors == name], 64))
        for name in names[np.argsort(-sizes, kind="stable")[:_COHORT]]
    ]
    return vocabulary, Encoder(space, Int8Matrix.of(unit(np.array(means))))


def _trials(
    vocabulary: Vocabulary,
    encoder: Encoder,
    known: Sequence[AuthoredText],
    texts: Sequence[str],
    shortest: int,
    rng: np.random.Generator,
) -> Trials:
    """Pair whole texts and shorter pieces, in every combination."""
    every = [*texts, *(piece(text, log_uniform(shortest, len(text), rng), rng) for text in texts)]
    rows = encoder.rows(*vocabulary.halves(every), np.ones(len(every), int))
    sampler, labels = PairSampler(known), np.arange(_PAIRS_OF_A_FOLD) % 2
    drawn = [sampler.same(rng) if label else sampler.different(rng) for label in labels]
    row_of = {text.key: row for row, text in enumerate(known)}
    pairs = np.array([[row_of[text.key] for text in pair] for pair in drawn])
    pairs += len(texts) * (rng.random(pairs.shape) < _CUT_SHARE)
    traits = rows[:, -TRAITS:].astype(np.float64)
    cosines = dot_products(rows[:, :-TRAITS], pairs)
    return Trials(traits, pairs, cosines, labels, np.arange(len(every)) < len(texts))


def _rank(works: Sequence[Sequence[AuthoredText]]) -> tuple[bool, bool]:
    """Rank authors with several works first, and then those with several texts."""
    return len(works) < 2, sum(map(len, works)) < 2
