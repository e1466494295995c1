"""A growing set of 64-bit keys."""

import numpy as np


class KeySet:
    """Sorted arrays whose sizes halve, so that adding costs little however many it has."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def has(self, keys: np.ndarray) -> np.ndarray:
        found = np.zeros(len(keys), bool)
        for run in self._runs:
            found |= run.take(np.searchsorted(run, keys), mode="clip") == keys
        return found

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Of some sorted keys, the ones that are new."""
        merged = keys = keys[~self.has(keys)]
        while self._runs and len(self._runs[-1]) <= 2 * len(merged):
            merged = np.sort(np.concatenate([self._runs.pop(), merged]))
        self._runs += [merged] if len(merged) else []
        return keys
