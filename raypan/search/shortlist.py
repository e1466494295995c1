"""A few queries among many accounts, of which only a shortlist is scored in full.

Reading every code would take too long, so a few signs of each give a rough score first. Those that
could still be among the best, by the error of the rough scores, get a close one from their bits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raypan.search import compiled, nearest
from raypan.search.nearest import Best, Candidates
from raypan.search.normalisation import Normalised

_SAMPLED = 500  # Accounts that show the rough scores' error. As many of the best set the bar.
_MARGIN = 4  # Standard deviations of that error.
_SPARE, _FOR_A_PLACE = 32, 3  # Accounts on the shortlist.


@dataclass(frozen=True)
class Shortlister:
    """Finds what `nearest.search` does, but for a rare candidate at the end of a list."""

    known: Normalised

    def search(self, queries: Normalised, depth: int) -> Candidates:
        parts = [
            nearest.search(queries[[place]], self.known[self._shortlist(row, depth)], depth, False)
            for place, row in enumerate(queries.rows())
        ]
        best = Best(*map(np.concatenate, zip(*(each.best for each in parts), strict=True)))
        return Candidates(queries.numbers, best, len(self.known), queries.are_among(self.known))

    @cached_property
    def _signs(self) -> np.ndarray:
        return compiled.signs(self.known.codes)

    def _shortlist(self, row: np.ndarray, depth: int) -> np.ndarray:
        known, (before, after) = self.known, self.known.norms.T

        def close(places: np.ndarray) -> np.ndarray:
            products = compiled.products(row, known.codes, places)
            return np.asarray((products * before[places] - row @ known.centre) * after[places])

        rough = compiled.agreements(row, self._signs)
        rough -= rough.mean()
        sample = np.arange(0, len(known), max(len(known) // _SAMPLED, 1))
        terms = np.column_stack([rough[sample], np.ones(len(sample))])
        slope, level = line = np.linalg.lstsq(terms, wanted := close(sample) / after[sample])[0]
        highest = (slope * rough + level + _MARGIN * (wanted - terms @ line).std()) * after
        first = _best(highest, _SAMPLED + depth)
        bar = np.sort(close(first))[-depth - 1 :][0]  # One of them may be the account itself.
        places = np.union1d(first, np.flatnonzero(highest >= bar))
        return np.sort(places[_best(close(places), _SPARE + _FOR_A_PLACE * depth)])


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    first = max(len(scores) - count, 0)
    return np.argpartition(scores, first)[first:]
