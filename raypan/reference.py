"""What a model's validation data looked like, to tell later when other data is unlike it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.seeds import stream

_BINS = 10
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 500, 20_000
_COMMON_WORDS = 100
_USUAL_SHARE = 0.975  # Of the reference's own texts, those that count as like it.
_LEAST_LIMIT = 0.12  # About what books differ by. Short texts are too noisy to show it.


def histogram(values: np.ndarray) -> list[int]:
    return list(np.histogram(values, _BINS, (0, 1))[0].tolist())


def describe(corpus: Corpus, values: np.ndarray) -> dict[str, Any]:
    """For a model's `about["reference"]`. `values` are its calibrated scores on the corpus."""
    keys = flat(corpus.records, "texts")
    quantiles = np.quantile(corpus.store.lengths(keys), [0.05, 0.5, 0.95])
    short, usual, long = quantiles.round().astype(int).tolist()
    sample = corpus.store.texts(stream("reference").permutation(np.unique(keys))[:_SAMPLED_TEXTS])
    return {
        "scores": histogram(values),
        "lengths": {"short": short, "usual": usual, "long": long},
        "words": _word_habits(list(map(_words, sample))),
    }


def shortest_usual(about: Mapping[str, Any]) -> int:
    """A text with fewer characters is much shorter than the reference. Without one, none is."""
    return int(about.get("reference", {}).get("lengths", {}).get("short", 0)) // 2


def too_short(about: Mapping[str, Any], text: str) -> str | None:
    """A warning that reads after the text's name."""
    if len(text) >= shortest_usual(about):
        return None
    return (
        f"is much shorter than the texts that the model was calibrated on: {len(text):,}"
        f" characters, where those have about {about['reference']['lengths']['usual']:,}"
    )


def unlike(about: Mapping[str, Any], text: str) -> str | None:
    """Another genre or language uses the reference's commonest words at other rates."""
    seen = about.get("reference", {}).get("words")
    if not seen or _divergence(_words(text), seen["rates"]) <= seen["limit"]:
        return None
    return "is unlike the texts that the model was calibrated on, in its use of common words"


def doubts(about: Mapping[str, Any], is_calibrated: bool) -> list[str]:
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
    return Counter(re.findall(r"\w+", text[:_SAMPLED_CHARACTERS].lower()))


def _word_habits(texts: Sequence[Counter[str]]) -> dict[str, Any]:
    every = Counter[str]()
    for counts in texts:
        every.update(counts)
    rates = {word: count / (every.total() + 1) for word, count in every.most_common(_COMMON_WORDS)}
    usual = np.quantile([_divergence(counts, rates) for counts in texts], _USUAL_SHARE)
    return {"rates": rates, "limit": max(float(usual), _LEAST_LIMIT)}


def _divergence(counts: Counter[str], rates: Mapping[str, float]) -> float:
    """Kullback-Leibler, with all other words as one, less twice what chance alone would give."""
    total = counts.total()
    own = [counts[word] for word in rates]
    shares = np.array([*own, total - sum(own)]) / max(total, 1)
    expected = np.array([*rates.values(), 1 - sum(rates.values())])
    used = shares > 0
    return float(shares[used] @ np.log(shares[used] / expected[used]) - len(rates) / max(total, 1))
