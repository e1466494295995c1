"""Hashes and random streams that are the same in every process, and a large set of hashes."""

from collections.abc import Sequence

import numpy as np
import xxhash


def key_of(text: str | bytes) -> int:
    """Return a text's identity, as a non-negative int64."""
    return xxhash.xxh3_64_intdigest(text.encode() if isinstance(text, str) else text) >> 1


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """Return `key_of` each of many short texts."""
    hashes = map(xxhash.xxh3_64_intdigest, map(str.encode, texts))
    return (np.fromiter(hashes, np.uint64, len(texts)) >> 1).view(np.int64)


def digest_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def seeded_rng(*path: int | str) -> np.random.Generator:
    """Return a generator that depends only on a path such as (seed, "order", epoch)."""
    return np.random.default_rng(key_of("/".join(map(str, path))))


def isin_sorted(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Do what `np.isin` does by binary search, in an array that is sorted already."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


class KeySet:
    """A set of int64 keys, kept as sorted arrays of halving sizes so that adding stays cheap."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def has(self, keys: np.ndarray) -> np.ndarray:
        found = np.zeros(len(keys), bool)
        for run in self._runs:
            found |= isin_sorted(keys, run)
        return found

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Add sorted keys, and return those that were new."""
        merged = keys = keys[~self.has(keys)]
        while self._runs and len(self._runs[-1]) <= 2 * len(merged):
            merged = np.sort(np.concatenate([self._runs.pop(), merged]))
        self._runs += [merged] if len(merged) else []
        return keys
