"""A profile of the data that a model was calibrated on, to tell when a text is unlike it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.storage.uri import Uri
from raypan.text.traits import middle, traits_of
from raypan.utils.hashing import seeded_rng

KEY = "reference"  # The profile's name in a model folder's `about`.
UNLIKE = "is unlike the texts that the model was calibrated on, in its use of common words"
BINS = 10

_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 500, 20_000
_COMMON_WORDS = 100
_USUAL_SHARE = 0.975  # This share of the profile's own texts must count as in its domain.
_LEAST_LIMIT = 0.12  # About what books differ by. Short texts are too noisy to show it.
_SAME_DOMAIN_DIVERGENCE = 0.025  # Lower than for one text, since pooled counts are less noisy.
_FAMILIAR_SHARE = 0.01  # A trait is familiar if this share of the profile's texts has it.


def of(about: Mapping[str, Any]) -> Mapping[str, Any]:
    """Empty for a model that has none."""
    return about.get(KEY) or {}


def histogram(values: np.ndarray) -> list[int]:
    return list(np.histogram(values, BINS, (0, 1))[0].tolist())


def describe(
    corpus: Corpus, values: np.ndarray, repair: Callable[[str], str] = str
) -> dict[str, Any]:
    """The profile. `values` are a model's calibrated scores on the corpus."""
    keys = flat(corpus.records, "texts")
    chosen = seeded_rng("reference").permutation(np.unique(keys))[:_SAMPLED_TEXTS]
    texts = [repair(text[: 2 * _SAMPLED_CHARACTERS]) for text in corpus.store.texts(chosen)]
    return {
        "scores": histogram(values),
        **describe_texts(texts, corpus.store.lengths(keys)),
        "true_scores": histogram(values[corpus.labels == 1]),
    }


def describe_texts(texts: Sequence[str], lengths: Sequence[int] | np.ndarray) -> dict[str, Any]:
    short, usual, long = np.quantile(lengths, [0.05, 0.5, 0.95]).round().astype(int).tolist()
    traits = Counter(trait for text in texts for trait in traits_of(text))
    least = max(_FAMILIAR_SHARE * len(texts), 2)
    return {
        "lengths": {"short": short, "usual": usual, "long": long},
        "words": _word_profile(list(map(_words, texts))),
        "traits": sorted(trait for trait, count in traits.items() if count >= least),
    }


def shortest_usual(about: Mapping[str, Any]) -> int:
    """A text with fewer characters is much shorter than the profile's. Without one, none is."""
    return int(of(about).get("lengths", {}).get("short", 0)) // 2


def too_short(about: Mapping[str, Any], text: str) -> str | None:
    """A warning to follow the text's name, or None."""
    if len(text) >= shortest_usual(about):
        return None
    return (
        f"is much shorter than the texts that the model was calibrated on: {len(text):,}"
        f" characters, where those have about {of(about)['lengths']['usual']:,}"
    )


def distance(about: Mapping[str, Any], text: str) -> float:
    """How far a text's rates of common words are from the profile's. Up to 1 is in its domain.

    A longer text than the profile's would show more of its author's own rates, so it is cut.
    """
    longest = of(about).get("lengths", {}).get("long", _SAMPLED_CHARACTERS)
    return _distance(about, middle(text, min(longest, _SAMPLED_CHARACTERS)))


def _distance(about: Mapping[str, Any], text: str) -> float:
    seen = of(about).get("words")
    return _divergence(_words(text), seen["rates"]) / seen["limit"] if seen else 0.0


def are_alike(about: Mapping[str, Any], texts: Sequence[str]) -> bool:
    """Whether these texts, pooled, are in the profile's domain."""
    if not (seen := of(about).get("words")):
        return False
    words = Counter[str]()
    for text in texts[:_COMMON_WORDS]:
        words.update(_words(text))
    return _divergence(words, seen["rates"]) < _SAME_DOMAIN_DIVERGENCE


def unlike(about: Mapping[str, Any], text: str) -> str | None:
    return UNLIKE if _distance(about, text) > 1 else None


def model_warnings(about: Mapping[str, Any], is_calibrated: bool) -> list[str]:
    """Warnings about the model itself."""
    found = []
    if about.get("status", "ok") != "ok":
        found.append(f"the model's training failed: its status is {about['status']}")
    if not is_calibrated:
        found.append(
            "the model is not calibrated, so its probabilities are only scores."
            " See `raypan calibrate`"
        )
    return found


def _words(text: str) -> Counter[str]:
    plain = unicodedata.normalize("NFKC", text[:_SAMPLED_CHARACTERS])
    return Counter(re.findall(r"\w+", plain.lower()))


def _word_profile(texts: Sequence[Counter[str]]) -> dict[str, Any]:
    every = Counter[str]()
    for counts in texts:
        every.update(counts)
    rates = {word: count / (every.total() + 1) for word, count in every.most_common(_COMMON_WORDS)}
    usual = np.quantile([_divergence(counts, rates) for counts in texts], _USUAL_SHARE)
    return {"rates": rates, "limit": max(float(usual), _LEAST_LIMIT)}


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


def dataset_facts(
    corpus: Corpus, source: Uri | None, report: Mapping[str, Any] | None
) -> dict[str, Any]:
    """One entry of a model's `about["sets"]`. Without a source, it was split from another."""
    authors = {*flat(corpus.records, "authors"), *flat(corpus.known, "authors")} - {None}
    return {
        "source": source and f"{source.parent.name}/{source.name}",
        "texts": len(corpus.keys()),
        "authors": len(authors),
        "labels": len(corpus.labels),
        "positive": float(corpus.labels.mean()),
        "report": report and {key: report[key] for key in report if key != "slices"},
    }
