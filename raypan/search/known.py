"""A search in one process, among known accounts that are normalised once for many searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from raypan.search import matches, nearest, threshold
from raypan.search.accounts import sampled
from raypan.search.normalisation import ENOUGH_KNOWN, Cohort, Normalised
from raypan.search.threshold import DEPTH, Tail, Threshold

if TYPE_CHECKING:
    from raypan.search.shortlist import Shortlister

MANY = 2048  # Known accounts. Among more, a few queries are scored only with a shortlist.

_FEW_QUERIES = 64


@dataclass(frozen=True)
class Fit:
    """What takes time to work out about known accounts."""

    cohort: Cohort
    known: Normalised
    sample: np.ndarray  # The rows of the known accounts' sample.
    stored_tail: Tail | None = None

    @classmethod
    def of(cls, table: pa.Table, new_sample: pa.Table) -> Self:
        sample = sampled(table)
        cohort = Cohort.among(table.take(sample), new_sample)
        return cls(cohort, cohort.normalised(table), sample)

    @cached_property
    def tail(self) -> Tail:
        """Return the best scores of the sample with the other known accounts."""
        return self.stored_tail or _probed(self.known, self.sample)

    @cached_property
    def shortlister(self) -> "Shortlister":
        from raypan.search.shortlist import Shortlister  # It loads numba.

        return Shortlister(self.known)


class KnownAccounts:
    """Summarised accounts in memory. It gives the scores that `TiledSearch` does."""

    def __init__(self, table: pa.Table, fit: Fit | None = None) -> None:
        self.table, self._fit = table.combine_chunks(), fit

    @property
    def fit(self) -> Fit:
        """Return the fit to the known accounts alone, which the first call works out."""
        self._fit = self._fit or Fit.of(self.table, self.table[:0])
        return self._fit

    def search(
        self, new: pa.Table | None, top: int, false_alarms: float
    ) -> tuple[pa.Table, dict[str, Any]]:
        """Return the matches of new accounts, or else of the known ones, and the figures."""
        own, fit = self.table if new is None else new, self.fit
        if not len(fit.sample) and new is not None:
            raise matches.none_to_search(self.table)
        sample = sampled(own)
        if new is not None and len(fit.sample) < ENOUGH_KNOWN:
            fit = Fit.of(self.table, new.take(sample))
        queries = fit.known if new is None else fit.cohort.normalised(new)
        if new is not None and 0 < len(queries) <= _FEW_QUERIES and len(fit.known) > MANY:
            depth = top if threshold.are_outnumbered(len(queries), fit.tail) else max(top, DEPTH)
            found = fit.shortlister.search(queries, depth)
        else:
            found = nearest.search(queries, fit.known, max(top, DEPTH), new is None)
        limit = Threshold()
        if len(fit.cohort.keys):
            sides = threshold.probed(len(fit.sample), len(sample), new is None)
            tails = (fit.tail if side == "known" else _probed(queries, sample) for side in sides)
            own_tail = Tail.of(found.best.scores, found.among)
            limit = Threshold.of(own_tail, sum(tails, Tail()), found.among, false_alarms)
        far = matches.far_among(self.table.select(["distance"]).take(fit.sample))
        table = matches.Judge(top, limit.score, far).matches(own, 0, found, self.table.take)
        return table, matches.figures(len(own), len(self.table), top, false_alarms, limit)

    def warm_up(self) -> None:
        """Do now what the first search among many accounts would."""
        if len(self.table) > MANY and (fit := self.fit).tail.pairs:
            fit.shortlister.search(fit.known[:1], 1)

    def changed(self, is_kept: np.ndarray, table: pa.Table) -> "KnownAccounts":
        """Return judged accounts that are the kept ones and then others, with the same fit.

        Only the cohort loses the accounts that are gone. So scores differ a little from a new
        fit's, by about as much as with another random sample.
        """
        fit, table, count = self.fit, table.combine_chunks(), int(is_kept.sum())
        sample, cohort = (is_kept.cumsum() - 1)[fit.sample[is_kept[fit.sample]]], fit.cohort
        if len(sample) < len(fit.sample):
            cohort = Cohort.among(table.take(sample))
        added = cohort.normalised(table[count:])
        norms = np.concatenate([fit.known.norms[is_kept], added.norms])
        names = np.concatenate([fit.known.names[is_kept], added.names])
        known = Normalised.of(table, cohort.centre, norms, names)
        return KnownAccounts(table, Fit(cohort, known, sample, fit.tail))


def best_scores(cohort: Cohort, queries: pa.Table, known: pa.Table) -> np.ndarray:
    """Return each query's best score with another account, or minus infinity if it has none."""
    found = nearest.search(cohort.normalised(queries), cohort.normalised(known), 1, False)
    scores = np.full(len(queries), -np.inf)
    scores[found.queries] = found.best.scores.max(1, initial=-np.inf)
    return scores


def _probed(every: Normalised, sample: np.ndarray) -> Tail:
    found = nearest.search(every[every.numbers.searchsorted(sample)], every, DEPTH, True)
    return Tail.of(found.best.scores, found.among)
