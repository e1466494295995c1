"""What the page of a night's new matches shows. Its texts are read from their tables again."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow.compute as pc

from raypan.corpus import accounts
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.evaluation.matches import Match
from raypan.scoring.nightly import arrivals
from raypan.scoring.nightly.ledger import History, Ledger
from raypan.search.watchlist import known, posts
from raypan.search.watchlist.state import State

_TEXTS_READ = 50  # Of an account.

Texts = dict[str, tuple[int, list[tuple[str, str]]]]  # By account: its posts, and ids and texts.


@dataclass
class NewMatches:
    """The current matches that were first raised on one day, by any of its runs."""

    ledger: Ledger
    day: str
    layout: arrivals.Layout
    inbox: Source
    known: Source
    builder: CorpusBuilder

    def __post_init__(self) -> None:
        self.state, self.builder.allowance = State.read(self.ledger), sys.maxsize
        day = date.fromisoformat(self.day)
        self._rows = self.state.matches.find(
            lambda rows: pc.equal(rows[0], day).to_numpy(), ["first_raised"]
        )

    def rows(self) -> list[Match]:
        return [Match(**row) for row in self._rows.select(Match._fields).to_pylist()]

    def figures(self) -> dict[str, Any]:
        """Return the day's figures, as a search's manifest has them."""
        entries = [each for each in self.ledger.entries if each["date"] == self.day]
        counts = "accounts", "unjudged", "left_out"
        sums = {key: sum(each.get("search", {}).get(key, 0) for each in entries) for key in counts}
        flagged = pc.count_distinct(self._rows["_name"]).as_py()
        latest = self.ledger.latest("search") or {"threshold": None, "known_accounts": 0}
        return {**latest, **sums, "flagged": flagged, "known": True, "date": self.day}

    def texts(self, role: str, names: Collection[str]) -> Texts:
        """Return these accounts' current posts: of a new one, those in its latest table."""
        if role == "known":
            owners = {known.key_of_account(name): name for name in names}
            held = self.state.known_posts.having("account", owners)
            corpora = [accounts.build(self.known, self.builder)] if names else []
            rows = [row for each in corpora for row in known.rows_of(each.fragments)]
        else:
            shown = zip(self._rows["_name"].to_pylist(), self._rows["id"].to_pylist(), strict=True)
            keys = [(key, name) for key, name in shown if name in names]
            owners = {posts.account_key(key, kind): n for key, n in keys for kind in (False, True)}
            held = self.state.posts.having("account", owners)
            rows = self._latest(held.filter(held["is_current"]).to_pylist())
        held = held.filter(held["is_current"])
        current = set(zip(*(held[name].to_pylist() for name in ("account", "text")), strict=True))
        totals = pc.value_counts(held["account"]).to_pylist()
        found: Texts = {owners[each["values"]]: (each["counts"], []) for each in totals}
        latest = {row[:2]: row for row in rows if row.account in owners}
        for row in (row for row in latest.values() if (row.account, row.text) in current):
            if len(own := found[owners[row.account]][1]) < _TEXTS_READ:
                own.append((row.id, self.builder.store.texts(np.array([row.text]))[0]))
        return {name: each for name, each in found.items() if each[1]}

    def _latest(self, held: list[dict[str, Any]]) -> list[posts.Row]:
        history = History(self.ledger, self.inbox)
        every = arrivals.present(self.layout, self.inbox, self.ledger.out)
        sources = {history.source_of(e.name): e.source for e in every if history.is_done(e.stamp)}
        order = {name: place for place, name in enumerate(history.inputs)}
        left = sorted((e for e in held if e["table"] in sources), key=lambda e: order[e["table"]])
        names = set({each["account"]: each["table"] for each in left}.values())
        corpora = {name: accounts.build(sources[name], self.builder) for name in sorted(names)}
        return posts.rows_of({f: name for name, each in corpora.items() for f in each.fragments})
