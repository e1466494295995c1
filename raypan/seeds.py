"""Hashes and random streams that are the same in every process."""

import numpy as np
import xxhash


def key_of(text: str | bytes) -> int:
    """A text's identity, as a non-negative int64."""
    return xxhash.xxh3_64_intdigest(text.encode() if isinstance(text, str) else text) >> 1


def digest_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def stream(*path: int | str) -> np.random.Generator:
    """The random numbers that belong to a path such as (seed, "order", epoch)."""
    return np.random.default_rng(key_of("/".join(map(str, path))))
