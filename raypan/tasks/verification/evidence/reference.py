"""The statistics of a reference, and how a text looks against them. Nothing here is learned."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raypan.tasks.verification.evidence import novelty
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.counter import COUNTER, NgramCounter
from raypan.tasks.verification.stylometry.embedding import unit
from raypan.tasks.verification.stylometry.ngrams import BLOCKS, word_hashes
from raypan.tasks.verification.stylometry.space import CLIP, FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts, Vocabulary, halves_of
from raypan.text import passages
from raypan.utils.hashing import isin_sorted
from raypan.utils.pipeline import chunks

WIDEST = 12_000  # Characters. A longer text is read as several windows.
STEP = CLIP / 127  # Z-scores are kept in eight bits.
RARE_WORDS = 256  # The most that are kept of a text.
STATISTICS = len(BLOCKS) + 9  # Of an n-gram.
SUMMARY = 5  # Numbers that describe a whole reference.
_RELATIVE = 4 * len(BLOCKS)  # Those traits of a text that are set against the reference's own.
TRAITS = _RELATIVE + 6

_RARE_SHARE = 0.05  # A word is rare if no more of the reference texts have it.
_SAME_TEXT = 0.3  # The share of the shorter text that makes two texts versions of one.
_NEIGHBOURS = 8
_AXES = 4
_BY_SUBJECT = len(BLOCKS) + 5  # The statistic that says how far the subject predicts an n-gram.
_MOST_BY_SUBJECT, _LEAST_HOLDERS = 1.0, 0.4  # For a word that is shown as a habit.


class Described(NamedTuple):
    """Some texts as the network reads them, with a row for each."""

    z: np.ndarray  # Each n-gram's z-score, in steps.
    subject: np.ndarray  # How alike in rare words it is to each reference text, standardised.
    is_self: np.ndarray  # Which of the reference texts are versions of it.
    traits: np.ndarray
    rare: np.ndarray  # The hashes of its rare words plus one, and then zeros.
    novelty: np.ndarray


class _Counted(NamedTuple):
    halves: tuple[Counts, Counts]  # Of each window.
    sizes: np.ndarray  # How many windows each text has.
    words: list[np.ndarray]  # Each text's distinct words, sorted.


@dataclass(frozen=True)
class Reference:
    """The statistics of reference texts, as hashes and z-scores that give no text back."""

    vocabulary: Vocabulary
    space: FeatureSpace
    lengths: np.ndarray  # The usual length of its texts, and the width of a window.
    common: np.ndarray  # The sorted hashes of the words that are not rare.
    has_word: np.ndarray  # For each of its texts, which of the vocabulary's words it has.
    shingles: np.ndarray  # Of all its texts' sketches, sorted.
    owners: np.ndarray  # The text that each shingle is from.
    usual: np.ndarray  # The median and the spread of its own texts' traits.
    z: np.ndarray  # Of its own texts, in steps.
    summary: np.ndarray

    def __len__(self) -> int:
        return len(self.has_word)

    @classmethod
    def fit(cls, texts: Sequence[str], counter: NgramCounter = COUNTER) -> tuple[Self, np.ndarray]:
        """Return the reference of these folded texts, and the statistics of each n-gram."""
        width = min(windows.width_for(list(map(len, texts))), WIDEST)
        texts = [text[:width] for text in texts]
        vocabulary = Vocabulary.fit(texts, counter=counter)
        counted = _count(vocabulary, texts, width, counter)
        counts = counted.halves[0] + counted.halves[1]
        words, holders = np.unique(np.concatenate(counted.words), return_counts=True)
        sketches = list(map(passages.sketch, texts))
        shingles = np.concatenate(sketches)
        order = np.argsort(shingles, kind="stable")
        reference = cls(
            vocabulary,
            space := FeatureSpace.fit(counts, vocabulary.blocks),
            np.array([np.median(counts.lengths), width], np.int64),
            words[holders > max(2, _RARE_SHARE * len(texts))],
            counts.ngrams[:, vocabulary.blocks == 0] > 0,
            shingles[order],
            np.repeat(np.arange(len(texts), dtype=np.int16), list(map(len, sketches)))[order],
            *np.empty((3, 0)),
        )
        z, halves = space.z_scores(counts), [space.z_scores(each) for each in counted.halves]
        traits = np.hstack([reference.novelty(counts, z)[:, :-3], reference._steadiness(*halves)])
        low, median, high = np.quantile(traits, [0.16, 0.5, 0.84], axis=0)
        vectors = unit(z * space.scale.astype(np.float32))
        cosines = vectors @ vectors.T
        reference = replace(
            reference,
            usual=np.stack([median, (high - low) / 2 + 0.05]),
            z=_in_steps(z),
            summary=_summary(cosines, counts.lengths),
        )
        return reference, _statistics(reference, counts, z, halves, cosines)

    def describe(self, texts: Sequence[str], counter: NgramCounter = COUNTER) -> Described:
        """Return what the network reads of these folded texts."""
        counted = _count(self.vocabulary, texts, int(self.lengths[1]), counter)
        counts, sizes = counted.halves[0] + counted.halves[1], counted.sizes
        z = self.space.z_scores(counts)
        starts, measures = sizes.cumsum() - sizes, self.novelty(counts, z)
        steadiness = self._steadiness(*map(self.space.z_scores, counted.halves))
        own = windows.pooled(np.hstack([measures[:, :-3], steadiness]), sizes)
        words = self.vocabulary.blocks == 0
        has_word = windows.pooled((counts.ngrams[:, words] > 0).astype(np.float32), sizes) > 0
        is_self = np.stack([self._versions_of(text) for text in texts])
        subject, nearest = self._subject(has_word, is_self)
        rare = np.zeros((len(texts), RARE_WORDS), np.float32)
        for row, each in zip(rare, counted.words, strict=True):
            kept = each[~isin_sorted(each, self.common)][:RARE_WORDS]
            row[: len(kept)] = kept + 1
        traits = [
            np.arcsinh((own - self.usual[0]) / self.usual[1]) / 2,
            measures[starts, -3:-1],
            np.log(sizes),
            is_self.any(1),
            np.log(nearest + 0.01) + 2,
            3 * own[:, -len(BLOCKS) :].mean(1),
        ]
        z = _in_steps(windows.pooled(z, sizes))
        return Described(z, subject, is_self, np.column_stack(traits), rare, measures[starts])

    def novelty(self, counts: Counts, z: np.ndarray | None = None) -> np.ndarray:
        return novelty.measures(self.space, counts, self.lengths[0], len(self), z)

    @cached_property
    def own_subjects(self) -> np.ndarray:
        """Return how alike its own texts are in rare words, as in `Described.subject`."""
        return self._subject(self.has_word, np.eye(len(self), dtype=bool))[0]

    @cached_property
    def edges(self) -> np.ndarray:
        """Return the column at which each block starts, and the last one's end."""
        return self.vocabulary.blocks.searchsorted(np.arange(len(BLOCKS) + 1))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return all but the vocabulary, which has a file of its own."""
        own = {f"reference.{each.name}": getattr(self, each.name) for each in fields(self)[2:]}
        return self.space.arrays() | own

    @classmethod
    def from_arrays(cls, vocabulary: Vocabulary, arrays: dict[str, np.ndarray]) -> Self:
        own = (arrays[f"reference.{each.name}"] for each in fields(cls)[2:])
        return cls(vocabulary, FeatureSpace.from_arrays(arrays), *own)

    @cached_property
    def _rarity(self) -> np.ndarray:
        return np.asarray(np.log((len(self) + 1) / (self.has_word.sum(0) + 1)))

    @cached_property
    def _subjects(self) -> np.ndarray:
        return unit(self.has_word * self._rarity)

    def _subject(self, has_word: np.ndarray, is_self: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the standardised likenesses in rare words, and each text's greatest."""
        cosines = unit(has_word * self._rarity) @ self._subjects.T * ~is_self
        others = np.maximum((~is_self).sum(1, keepdims=True), 1)
        centred = (cosines - cosines.sum(1, keepdims=True) / others) * ~is_self
        return unit(centred) * np.sqrt(others), cosines.max(1)

    def _steadiness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the cosine of each window's two halves, in each block."""
        scale, sums = self.space.scale.astype(np.float32), []
        for one, other in zip(chunks(first, 16), chunks(second, 16), strict=True):
            one, other = one * scale, other * scale
            products = one * other, one * one, other * other
            sums.append([novelty.block_sums(each, self.space.blocks) for each in products])
        both, ones, others = np.concatenate(sums, 1)
        return np.asarray(both / (np.sqrt(ones * others) + 1e-6))

    @cached_property
    def _sketch_sizes(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=len(self))

    def _versions_of(self, text: str) -> np.ndarray:
        sketch = passages.sketch(text)
        places = self.shingles.searchsorted(sketch[isin_sorted(sketch, self.shingles)])
        shared = np.bincount(self.owners[places], minlength=len(self))
        return np.asarray(shared > _SAME_TEXT * np.minimum(self._sketch_sizes, len(sketch)))


def style_words(reference: Reference, statistics: np.ndarray) -> np.ndarray:
    """Return those of the commonest tokens that many texts have, whatever their subject."""
    vocabulary, is_word = reference.vocabulary, reference.vocabulary.blocks == 0
    is_even = statistics[is_word, _BY_SUBJECT] < _MOST_BY_SUBJECT
    kept = vocabulary.ngrams[is_word][is_even & (reference.has_word.mean(0) > _LEAST_HOLDERS)]
    return np.asarray(vocabulary.common[np.isin(word_hashes(vocabulary.common), kept)])


def _count(
    vocabulary: Vocabulary, texts: Sequence[str], width: int, counter: NgramCounter
) -> _Counted:
    found, sizes = windows.windows(texts, width)
    ngrams = np.zeros((2, len(found), len(vocabulary.ngrams)), np.uint16)
    totals = np.empty((2, len(found), len(BLOCKS)), np.int64)
    words: list[list[np.ndarray]] = [[] for _ in texts]
    for row, owner in enumerate(np.repeat(np.arange(len(texts)), sizes).tolist()):
        for side, half in enumerate(halves_of(found[row])):
            counted = vocabulary.sparse(half, counter)
            ngrams[side, row, counted.columns], totals[side, row] = counted.counts, counted.totals
            words[owner].append(counted.words)
    halves = Counts(ngrams[0], totals[0]), Counts(ngrams[1], totals[1])
    return _Counted(halves, sizes, [np.unique(np.concatenate(own)) for own in words])


def _in_steps(z: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(z / np.float32(STEP)), np.int8)


def _summary(cosines: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return a reference's size, and signs that it falls into clumps, such as one person's."""
    others = cosines[~np.eye(len(cosines), dtype=bool)].reshape(len(cosines), -1)
    spread, squares = others.std() + 1e-6, np.linalg.eigvalsh(cosines)
    return np.array(
        [
            novelty.log_size(len(cosines)),
            novelty.log_length(np.median(lengths)),
            np.log(spread + 0.005) + 3,
            np.log(squares[-1] / (np.median(squares) + 0.01)) - 2,
            np.arcsinh(np.mean((others - others.mean()) ** 3) / spread**3) - 1,
        ]
    )


def _statistics(
    reference: Reference,
    counts: Counts,
    z: np.ndarray,
    halves: Sequence[np.ndarray],
    cosines: np.ndarray,
) -> np.ndarray:
    """Return, for each n-gram, what may show whether it marks an author or a subject."""
    size, space = len(z), reference.space
    holders, squares = np.count_nonzero(counts.ngrams, 0), np.square(z).sum(0) + 1e-6
    means = counts.ngrams.sum(0, dtype=np.int64) / size

    def predicted_by(likeness: np.ndarray, count: int) -> np.ndarray:
        """Return how far its z-score in a text is shared by the texts most like that one."""
        nearest = np.argsort(np.where(np.eye(size), np.inf, -likeness), kind="stable")[:, :count]
        mixes = np.zeros((size, size), np.float32)
        np.put_along_axis(mixes, nearest, 1 / count, 1)
        return np.asarray((mixes @ z * z).sum(0) / squares)

    axes = np.linalg.eigh(cosines)[1][:, -min(_AXES, size // 10 + 1) :].astype(np.float32)
    columns = [
        np.eye(len(BLOCKS))[space.blocks],
        np.log(means + 1e-3) / 2,
        np.log(holders / size + 1e-3) + 1.5,
        np.log(space.spread) + 1,
        3 * np.log((1.001 - np.exp(-means)) / (holders / size + 1e-3)),  # Burstiness.
        4 * (halves[0] * halves[1]).mean(0).clip(-1, 1),
        4 * predicted_by(reference.own_subjects, min(_NEIGHBOURS, size // 4 + 1)),
        3 * predicted_by(cosines, 1),
        3 * np.sqrt(np.square(axes.T @ z).sum(0) / squares) - 1,
        np.full(len(means), novelty.log_size(size)),
    ]
    return np.column_stack(columns).astype(np.float32)
