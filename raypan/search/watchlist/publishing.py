"""From a night's searches to its batch, and to the current matches that it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.fragments import beside
from raypan.scoring import formats
from raypan.scoring.nightly.batch import with_columns
from raypan.search import matches, results
from raypan.search.results import Matches
from raypan.search.watchlist import posts, review
from raypan.search.watchlist.segments import concatenated, is_among
from raypan.search.watchlist.state import SCORES, State
from raypan.storage.uri import Uri

COUNTS = "accounts", "flagged", "unjudged", "withheld", "also_known", "raised", "cleared"


@dataclass
class Publisher:
    """Writes the rows of accounts with new posts, and of others whose result has changed."""

    state: State
    folder: str  # For this attempt's segments.
    schema: pa.Schema
    origin: Mapping[str, Any]  # The batch's `model` and `batch`.
    day: date
    new_known: np.ndarray  # As all the arrays, `name_key`s.
    outdated: np.ndarray  # The accounts with a current match that no longer stands as it is.
    figures: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))

    def write(
        self, searches: Sequence[tuple[Matches, bool]], file: Uri
    ) -> tuple[State, dict[str, Any]]:
        """Write a batch of searches, each with whether all of it is new. Return the next state."""
        found: dict[str, list[pa.Table]] = {"pairs": [], "matches": [], "scores": [], "names": []}
        tables = (each for search in searches for each in self._tables(*search, found))
        formats.write_parquet(
            (review.filled(each, self.schema) for each in tables), self.schema, file
        )
        if not found["scores"]:
            return self.state, self.figures
        pairs, current, scores, names = (concatenated(each) for each in found.values())
        state = self.state
        dead = {
            "pairs": state.pairs.having("_name", ()),
            "matches": state.matches.having("_name", names[0].to_numpy()),
            "scores": state.scores.having("account", scores["account"].to_numpy()),
        }
        tables_now: dict[str, Any] = {}
        for name, rows in ("pairs", pairs), ("matches", current), ("scores", scores):
            table = getattr(state, name)
            tables_now[name] = table.changed(dead[name], table.write(self.folder, rows))
        return replace(state, **tables_now), self.figures

    def _tables(
        self, search: Matches, is_new: bool, found: dict[str, list[pa.Table]]
    ) -> Iterator[pa.Table]:
        own = concatenated(search.accounts["input"].tables(["account", "source"]))
        for table in search.tables():
            accounts = own.take(table["number"])
            keys = {
                "source": accounts["source"],
                "_name": posts.names_of(accounts["account"]),
                "_candidate": posts.name_keys(table["candidate"]),
            }
            rows = with_columns(beside(matches.published(table), pa.table(keys)), self.origin)
            earlier = review.among(self.state.pairs, review.pair_keys(rows.filter(rows["match"])))
            rows, raised = review.reviewed(rows, earlier, self.day)
            is_first = pc.equal(table["rank"], 1)
            is_judged = search.figures["threshold"] is not None
            best = table["score"].fill_null(-np.inf) if is_judged else np.full(len(table), -np.inf)
            scores = pa.table([accounts["account"], best], schema=SCORES)
            found["scores"].append(scores.filter(is_first))
            is_shown = np.ones(len(rows), bool) if is_new else self._has_changed(rows)
            rows, table = rows.filter(is_shown), table.filter(is_shown)
            self._count(rows, table, len(raised))
            current = rows.filter(rows["match"])
            found["pairs"].append(raised)
            found["matches"].append(
                current.append_column("date", pa.repeat(self.day, len(current)))
            )
            found["names"].append(rows.select(["_name"]).filter(pc.equal(rows["rank"], 1)))
            yield rows

    def _has_changed(self, rows: pa.Table) -> np.ndarray:
        """Return the rows of the accounts with other matches, or a new known account first."""
        names = rows["_name"].to_numpy()
        sides = rows.filter(rows["match"]), self.state.matches.having("_name", np.unique(names))
        now, before = (set(zip(t["_name"].to_pylist(), t["_candidate"].to_pylist())) for t in sides)  # noqa: B905
        leads = is_among(rows["_candidate"], self.new_known) & (rows["rank"].to_numpy() == 1)
        changed = [*(name for name, _ in now ^ before), *names[leads], *self.outdated]
        return is_among(names, np.array(changed, np.int64))

    def _count(self, rows: pa.Table, table: pa.Table, raised: int) -> None:
        """A cleared pair counts neither as flagged nor as withheld."""
        is_cleared = pc.equal(rows["reason"], review.CLEARED).fill_null(False)
        results.counted(self.figures, table.filter(pc.invert(is_cleared)))
        self.figures["accounts"] += pc.count_distinct(table["number"]).as_py()
        self.figures["cleared"] += pc.sum(is_cleared, min_count=0).as_py()
        self.figures["raised"] += raised
