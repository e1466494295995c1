"""Hashes and random streams that are the same in every process."""

from collections.abc import Sequence

import numpy as np
import xxhash


def key_of(text: str | bytes) -> int:
    """A text's identity, as a non-negative int64."""
    return xxhash.xxh3_64_intdigest(text.encode() if isinstance(text, str) else text) >> 1


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """`key_of` for many short texts."""
    hashes = map(xxhash.xxh3_64_intdigest, map(str.encode, texts))
    return (np.fromiter(hashes, np.uint64, len(texts)) >> 1).view(np.int64)


def digest_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def stream(*path: int | str) -> np.random.Generator:
    """The random numbers that belong to a path such as (seed, "order", epoch)."""
    return np.random.default_rng(key_of("/".join(map(str, path))))
