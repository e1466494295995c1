"""Seeded choices of what to hold out."""

from collections.abc import Collection
from typing import TypeVar

import numpy as np

from raypan.utils.hashing import key_of, seeded_rng

T = TypeVar("T")


def choose(names: Collection[T], fraction: float, seed: int, at_least: int = 1) -> set[T]:
    """Return a random share of the names, whatever their order. Each side gets `at_least`."""
    count = min(max(round(fraction * len(names)), at_least), len(names) - at_least)
    return set(sorted(names, key=lambda name: key_of(f"{seed}/{name!r}"))[: max(count, 0)])


def hold_out_records(strata: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a mask that holds out that share of each stratum."""
    held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        rng = seeded_rng(seed, "hold out", int(stratum))
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        held[rows[: min(max(round(fraction * len(rows)), 1), len(rows) - 1)]] = True
    return held
