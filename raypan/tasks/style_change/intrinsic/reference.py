"""What the reference texts say of n-grams: which are rare, and how often the common ones occur."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load, save

from raypan.tasks.style_change.intrinsic.ngrams import ngrams
from raypan.tasks.style_change.intrinsic.stream import Stream

_RARE = "words", "stems", "5 characters"
_COMMON = {"words": 1000, "word pairs": 1000, "punctuation": 200}  # How many of each are kept.
_COMMON |= {"3 characters": 2000, "5 characters": 2000}
_SLOTS, _READ = 2**19, 10_000  # Only so much of each reference text counts.
_FEWEST_HOLDERS, _LEAST_DISPERSION = 3, 0.02


class Tally(NamedTuple):
    """The counts of one kind of n-gram, in a text or a part of one."""

    keys: np.ndarray  # Sorted.
    counts: np.ndarray
    characters: float

    def of(self, keys: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(keys)
        return np.append(self.counts, 0)[places] * (np.append(self.keys, -1)[places] == keys)


class Norms(NamedTuple):
    """The commonest n-grams of one kind, whose counts are taken to be negative binomial."""

    keys: np.ndarray
    totals: np.ndarray
    dispersions: np.ndarray

    @classmethod
    def fit(cls, tallies: Sequence[Tally], size: int) -> Self:
        keys, holders = np.unique(np.concatenate([e.keys for e in tallies]), return_counts=True)
        commonest = np.argsort(-holders, kind="stable")[:size]
        keys = np.sort(keys[commonest[holders[commonest] >= _FEWEST_HOLDERS]])
        counts = np.stack([each.of(keys) for each in tallies])
        lengths = np.array([each.characters for each in tallies])
        expected = np.outer(lengths / lengths.sum(), counts.sum(0))
        excess = ((counts - expected) ** 2 - expected).sum(0) / (expected**2).sum(0)
        return cls(keys, counts.sum(0), excess.clip(_LEAST_DISPERSION))

    def deviations(self, tally: Tally, characters: float) -> np.ndarray:
        """Return how far counts are from what the reference texts suggest, between -1 and 1."""
        expected = self.totals.clip(1) * tally.characters / characters
        spreads = np.sqrt(expected + self.dispersions * expected**2)
        return np.asarray(np.tanh((tally.of(self.keys) - expected) / spreads / 3))


@dataclass(frozen=True)
class ReferenceCounts:
    holders: np.ndarray  # For each of `_RARE` and each hash, how many of the texts have it.
    norms: Mapping[str, Norms]
    texts: int
    characters: int

    @classmethod
    def fit(cls, streams: Sequence[Stream]) -> Self:
        tallies, holders = list(map(_tallies, streams)), np.zeros((len(_RARE), _SLOTS), np.uint16)
        for each in tallies:
            holders += _held(each)
        norms = {kind: Norms.fit([e[kind] for e in tallies], n) for kind, n in _COMMON.items()}
        return cls(holders, norms, len(streams), sum(min(len(e), _READ) for e in streams))

    def without(self, stream: Stream) -> Self:
        """Return the counts without one reference text, so that it is judged as a new one."""
        own = _tallies(stream)
        norms = {
            kind: each._replace(totals=each.totals - own[kind].of(each.keys))
            for kind, each in self.norms.items()
        }
        holders = self.holders - np.minimum(self.holders, _held(own))
        characters = self.characters - min(len(stream), _READ)
        return replace(self, holders=holders, norms=norms, characters=characters)

    def familiar_share(self, stream: Stream) -> float:
        """Return the share of a text's words that some reference text has."""
        words = ngrams(stream.take([(0, _READ)]))["words"].keys
        return float(np.mean(self.holders[_RARE.index("words"), words % _SLOTS] > 0))

    def measures(self, kind: str, first: Tally, second: Tally) -> dict[str, float]:
        """Measure how alike two parts of a document are. They have the same keys."""
        found = {}
        if kind in _RARE:
            holders = self.holders[_RARE.index(kind), first.keys % _SLOTS]
            weights = (5 * (1 - np.log(holders + 1.0) / np.log(self.texts + 1))) ** 2
            found["rare cosine"] = log_cosine(first.counts * weights, second.counts * weights)
        if kind in _COMMON:
            a, b = (self.norms[kind].deviations(e, self.characters) for e in (first, second))
            found["reference cosine"] = np.arcsinh(10 * a @ b / np.sqrt((a @ a) * (b @ b) + 1e-9))
            found["reference distance"] = np.log(np.square(a - b).sum() / max(len(a), 1) + 1e-4)
        return found

    def to_safetensors(self) -> bytes:
        arrays = {"holders": self.holders, "sizes": np.array([self.texts, self.characters])}
        for kind, each in self.norms.items():
            arrays |= {f"{kind}/{name}": value for name, value in each._asdict().items()}
        return save(arrays)

    @classmethod
    def load(cls, content: bytes) -> Self:
        arrays = load(content)
        norms = {k: Norms(*(arrays[f"{k}/{name}"] for name in Norms._fields)) for k in _COMMON}
        return cls(arrays["holders"], norms, *arrays["sizes"].tolist())


def log_cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Return the log cosine of the square roots of two texts' counts."""
    cosine = np.sqrt(first * second).sum() / np.sqrt((first.sum() + 1) * (second.sum() + 1))
    return float(np.log(cosine + 0.01))


def _tallies(stream: Stream) -> dict[str, Tally]:
    start = stream.take([(0, _READ)])
    found = ngrams(start)
    return {
        kind: Tally(*np.unique(found[kind].keys, return_counts=True), len(start))
        for kind in {*_RARE, *_COMMON}
    }


def _held(tallies: Mapping[str, Tally]) -> np.ndarray:
    held = np.zeros((len(_RARE), _SLOTS), np.uint16)
    for row, kind in zip(held, _RARE, strict=True):
        row[tallies[kind].keys % _SLOTS] = 1
    return held
