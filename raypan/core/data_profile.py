"""A profile of the data that a model was calibrated on, to tell when a text is unlike it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.text.traits import middle, traits_of
from raypan.utils.hashing import seeded_rng
from raypan.utils.notices import Notice, TextCode

BINS = 10

_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 500, 20_000
_COMMON_WORDS, _POOLED_TEXTS = 100, 100
_USUAL_SHARE = 0.975  # This share of the profile's own texts must count as in its domain.
_LEAST_LIMIT = 0.12  # About what books differ by. Short texts are too noisy to show it.
_SAME_DOMAIN_DIVERGENCE = 0.025  # Lower than for one text, since pooled counts are less noisy.
_FAMILIAR_SHARE = 0.01  # A trait is familiar if this share of the profile's texts has it.


class Lengths(BaseModel):
    """The 5th, 50th and 95th percentiles of the texts' characters."""

    short: int
    usual: int
    long: int


class CommonWords(BaseModel):
    rates: dict[str, float]
    limit: float  # The divergence from those rates up to which a text is usual.


class DataProfile(BaseModel, frozen=True):
    """What a model's texts and scores were like. A model without a profile has an empty one."""

    scores: list[int] = []  # A histogram of its calibrated scores.
    lengths: Lengths | None = None
    words: CommonWords | None = None
    traits: list[str] = []
    true_scores: list[int] = []  # The part of that histogram whose label is yes.

    def __bool__(self) -> bool:
        return bool(self.model_fields_set)

    @property
    def shortest_usual(self) -> int:
        """Return the number of characters below which a text is much shorter than these."""
        return self.lengths.short // 2 if self.lengths else 0

    def too_short(self, text: str) -> Notice | None:
        """Return a warning if a text is much shorter than these."""
        if not self.lengths or len(text) >= self.shortest_usual:
            return None
        return TextCode.UNUSUALLY_SHORT(length=len(text), usual=self.lengths.usual)

    def distance(self, text: str) -> float:
        """Return how far a text's rates of common words are from these. Up to 1 is usual.

        A longer text than the profile's would show more of its author's own rates, so it is cut.
        """
        longest = self.lengths.long if self.lengths else _SAMPLED_CHARACTERS
        return self._distance(middle(text, min(longest, _SAMPLED_CHARACTERS)))

    def _distance(self, text: str) -> float:
        return _divergence(_words(text), self.words.rates) / self.words.limit if self.words else 0.0

    def fits(self, texts: Sequence[str]) -> bool:
        """Return whether these texts, pooled, are in the profile's domain."""
        if not self.words:
            return False
        words = Counter[str]()
        for text in texts[:_POOLED_TEXTS]:
            words.update(_words(text))
        return _divergence(words, self.words.rates) < _SAME_DOMAIN_DIVERGENCE

    def unlike(self, text: str) -> Notice | None:
        """Return a warning if a text's rates of common words are far from these."""
        return TextCode.UNUSUAL_WORDS() if self._distance(text) > 1 else None


def histogram(values: np.ndarray) -> list[int]:
    return list(np.histogram(values, BINS, (0, 1))[0].tolist())


def describe(corpus: Corpus, values: np.ndarray, repair: Callable[[str], str] = str) -> DataProfile:
    """Return the profile of a corpus, on which `values` are a model's calibrated scores."""
    keys = flat(corpus.records, "texts")
    chosen = seeded_rng("reference").permutation(np.unique(keys))[:_SAMPLED_TEXTS]
    texts = [repair(text[: 2 * _SAMPLED_CHARACTERS]) for text in corpus.store.texts(chosen)]
    scores = {"scores": histogram(values), "true_scores": histogram(values[corpus.labels == 1])}
    return describe_texts(texts, corpus.store.lengths(keys)).model_copy(update=scores)


def describe_texts(texts: Sequence[str], lengths: Sequence[int] | np.ndarray) -> DataProfile:
    short, usual, long = np.quantile(lengths, [0.05, 0.5, 0.95]).round().astype(int).tolist()
    traits = Counter(trait for text in texts for trait in traits_of(text))
    least = max(_FAMILIAR_SHARE * len(texts), 2)
    return DataProfile(
        lengths=Lengths(short=short, usual=usual, long=long),
        words=_word_profile(list(map(_words, texts))),
        traits=sorted(trait for trait, count in traits.items() if count >= least),
    )


def _words(text: str) -> Counter[str]:
    plain = unicodedata.normalize("NFKC", text[:_SAMPLED_CHARACTERS])
    return Counter(re.findall(r"\w+", plain.lower()))


def _word_profile(texts: Sequence[Counter[str]]) -> CommonWords:
    every = Counter[str]()
    for counts in texts:
        every.update(counts)
    rates = {word: count / (every.total() + 1) for word, count in every.most_common(_COMMON_WORDS)}
    usual = np.quantile([_divergence(counts, rates) for counts in texts], _USUAL_SHARE)
    return CommonWords(rates=rates, limit=max(float(usual), _LEAST_LIMIT))


def _divergence(counts: Counter[str], rates: Mapping[str, float]) -> float:
    """KL divergence over the common words and one bin for the rest, less twice its sampling bias.

    In a short text noise hides that, so the total share of common words is tested too.
    """
    total = max(counts.total(), 1)
    own, usual = np.array([counts[word] for word in rates]) / total, np.array([*rates.values()])

    def between(shares: np.ndarray, expected: np.ndarray) -> float:
        shares, expected = np.r_[shares, 1 - shares.sum()], np.r_[expected, 1 - expected.sum()]
        return float(shares[shares > 0] @ np.log(shares[shares > 0] / expected[shares > 0]))

    whole = between(own.sum(keepdims=True), usual.sum(keepdims=True)) - 8 / total
    return max(between(own, usual) - len(rates) / total, whole)
