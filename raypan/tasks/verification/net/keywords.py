"""A sketch of the words that an author comes back to: names, spellings and interests.

Most are too rare for a network to learn anything of them, so they are hashed into buckets.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from raypan.tasks.verification.stylometry import compiled
from raypan.tasks.verification.stylometry.embedding import unit
from raypan.tasks.verification.stylometry.ngrams import BITS

# Before any evidence, a word recurs in this share of its author's other texts.
_PRIOR_RATE, _PRIOR_TRIALS = 0.02, 50
_RAREST = 1e-4
_POWER, _LOG_POWER = 0.25, 0.7
_COUNT_POWER = 0.25
_STEPS = 255


@dataclass(frozen=True)
class Keywords:
    """The weight of each word as a sign of its author.

    Its fields' names are keys in the stored file.
    """

    words: np.ndarray  # The hashes of those that several training authors used.
    word_weights: np.ndarray  # In `_STEPS`. The last is that of all other words.
    count_power: np.ndarray | None = None  # Stored models without it use a dense projection.

    @classmethod
    def fit(cls, authors: Iterable[Sequence[np.ndarray]]) -> Self:
        """Fit word weights on the word hashes of each author's texts, from different works.

        A word weighs much if an author who used it once is likely to use it again, and far more
        likely than other people are.
        """
        users, holders, repeats, trials = np.zeros((4, 2**BITS + 1), np.float32)
        count = 0
        for texts in authors:
            words, uses = np.unique(np.concatenate(list(map(np.unique, texts))), return_counts=True)
            users[words] += 1
            holders[words] += uses
            repeats[words] += uses * (uses - 1)
            trials[words] += uses * (len(texts) - 1)
            count += len(texts)
        kept = np.append(np.flatnonzero(users > 1), 2**BITS)
        usual = holders[kept] / count + _RAREST
        again = (repeats[kept] + _PRIOR_RATE * _PRIOR_TRIALS) / (trials[kept] + _PRIOR_TRIALS)
        surprise = np.log(np.maximum(again / usual, 1))
        weights = np.maximum(again - usual, 0) ** _POWER * surprise**_LOG_POWER
        steps = np.rint(_STEPS * weights / weights.max())
        return cls(kept[:-1].astype(np.uint32), steps.astype(np.uint8), np.array([_COUNT_POWER]))

    def sketch(self, words: np.ndarray, size: int) -> np.ndarray:
        """Return a unit vector, or zeros if none of the words has any weight."""
        ordered = np.sort(words)
        if self.count_power is None:
            return unit(compiled.projected(ordered, self._table, size))
        return unit(compiled.bucketed(ordered, self._table, self.count_power[0], size))

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**BITS, self.word_weights[-1])
        table[self.words] = self.word_weights[:-1]
        return table
