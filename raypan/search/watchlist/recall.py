"""Which of the accounts seen before must be searched for again, now that others are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from raypan.scoring.work_files import read_arrays, read_table, write_arrays, write_table
from raypan.search.accounts import SAMPLE, Accounts, sample_of
from raypan.search.known import best_scores
from raypan.search.normalisation import ENOUGH_KNOWN, Cohort
from raypan.search.summaries import KEPT
from raypan.search.watchlist import posts, review
from raypan.search.watchlist.segments import SegmentedTable, is_among
from raypan.search.watchlist.state import State
from raypan.storage.uri import Uri
from raypan.utils.pipeline import Mapper, Stage, call
from raypan.utils.progress import Progress

_MARGIN = 0.25  # Scores and thresholds move a little when the known accounts change.


@dataclass(frozen=True)
class Recall:
    """Compares every stored account with the new known ones alone, which costs far less."""

    state: State
    known: Accounts
    new_known: np.ndarray  # Their `name_key`s.
    threshold: float | None  # The latest one.
    work: Uri  # For this attempt alone.

    def accounts(
        self, mapper: Mapper, wanted: np.ndarray, searched: Accounts | None, kept: pa.Schema
    ) -> Accounts:
        """Return the accounts with the `wanted` names, and those that a new known one may match.

        It leaves out those that tonight's search has covered.
        """
        parts, found = self.state.accounts.parts(), list[tuple[np.ndarray, np.ndarray]]()
        if len(self.new_known) and len(self.state.accounts) > SAMPLE:
            call(mapper, self._write_cohort)
            progress = Progress("Compared with the new known accounts", len(self.state.accounts))
            stage = Stage(partial(_best_scores, self.work))
            found += mapper(parts, stage, on_done=progress.advance_by_size)
        return call(mapper, self._write_accounts, found, wanted, searched, kept)

    def _write_cohort(self) -> None:
        seen = self.state.accounts.parts()[0].read() if self.known.count < SAMPLE else None
        cohort = Cohort.among(self.known.read_sample(), None if seen is None else sample_of(seen))
        write_arrays(self.work / "cohort", vars(cohort))
        known = self.state.known
        rows = known.having("account", posts.accounts_named(self.new_known))
        write_table(self.work / "new-known", known.with_cells(rows))

    def _write_accounts(
        self,
        found: list[tuple[np.ndarray, np.ndarray]],
        wanted: np.ndarray,
        searched: Accounts | None,
        kept: pa.Schema,
    ) -> Accounts:
        table, chosen = self.state.accounts, [posts.accounts_named(wanted)]
        if found:
            accounts, scores = map(np.concatenate, zip(*found, strict=True))
            chosen.append(accounts[scores > self._floors(accounts) - _MARGIN])
        if len(table) <= SAMPLE or self.known.count < ENOUGH_KNOWN:
            # Few are searched as fast as compared, and few known ones need them for a threshold.
            chosen.append(np.sort(table.find()["account"].to_numpy())[:SAMPLE])
        covered = [each[0].to_numpy() for each in searched.tables(["account"])] if searched else []
        keys = np.setdiff1d(np.concatenate(chosen), np.concatenate([[-1], *covered]))
        schema = pa.schema([*table.schema, *(each.with_name(KEPT + each.name) for each in kept)])

        def tables() -> Iterator[pa.Table]:
            for part in table.parts():
                yield review.filled(part.with_cells(part.having("account", keys)), schema)

        return Accounts.write(self.work / "recalled", tables())

    def _floors(self, accounts: np.ndarray) -> np.ndarray:
        """Return the score above which a candidate would be an account's first, or a match."""
        stored = self.state.scores.find().sort_by("account")
        keys, floors = stored["account"].to_numpy(), np.full(len(accounts), -np.inf)
        has_any = is_among(accounts, keys)
        floors[has_any] = stored["best"].to_numpy()[keys.searchsorted(accounts[has_any])]
        return np.asarray(floors if self.threshold is None else floors.clip(max=self.threshold))


def _best_scores(work: Uri, part: SegmentedTable) -> tuple[np.ndarray, np.ndarray]:
    seen, cohort = part.read(), Cohort(**read_arrays(work / "cohort"))
    return seen["account"].to_numpy(), best_scores(cohort, seen, read_table(work / "new-known"))
