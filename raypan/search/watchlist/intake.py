"""From tonight's rows to the accounts that must be embedded, and the texts to embed for each.

A new post is added to its account's summary. Nothing can be taken out of a summary, so an account
with an edited post is embedded again, from those of its tables that are still in the inbox.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.corpus import kept
from raypan.corpus.fragments import Fragment
from raypan.corpus.store import Store
from raypan.scoring.nightly.row_hashes import Rows, answered_among
from raypan.search import embedding, summaries
from raypan.search.accounts import Accounts, Shard
from raypan.search.grouping import Grouped, identity
from raypan.search.summaries import KEPT
from raypan.search.watchlist import posts, review
from raypan.search.watchlist.posts import Posts, Row
from raypan.search.watchlist.segments import SegmentedTable, concatenated
from raypan.search.watchlist.state import SEEN, State
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of, isin_sorted, key_of
from raypan.utils.pipeline import Mapper, Stage

# Of an account's posts. Up to it, a replaced post does less harm than the loss of the others.
_MOST_STALE = 0.1
_EARLIER = "earlier"


@dataclass
class Plan:
    """What tonight's rows change."""

    posts: SegmentedTable
    records: Counter[str]  # For each table, its rows that are new or edited.
    replaced: pa.Table  # The stored accounts that are embedded again, or `emptied`.
    changed: Accounts | None = None  # The accounts that have such rows.
    others: Accounts | None = None  # Those that are only embedded again.
    emptied: list[int] = field(default_factory=list)  # Accounts that have no post left.
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Intake:
    """Tonight's tables, with all that decides what they mean."""

    state: State
    folder: str  # For this attempt's segments.
    work: Uri  # For this model.
    fragments: Mapping[Fragment, str]  # In order, each with the name of its table.
    copies: Collection[str]  # The tables that are known to repeat an earlier one.
    kept: pa.Schema
    rebuilds: bool  # Every account is embedded again, and `fragments` is the whole inbox.
    answered: Sequence[Uri]  # An earlier release's hashes of the rows that it has published.

    def plan(self, store: Store, older: Sequence[Fragment] | None) -> Plan | set[str]:
        """Return the plan. Without the `older` rows, return any earlier tables that it needs."""
        rows = posts.rows_of(self.fragments)
        held = Posts.near(self.state.posts, rows)
        copies = {*self.copies, *held.copies(_by_table(rows))}
        taken = posts.remembered(rows, self.state.forgotten, copies)
        fresh = held.take(_by_table(taken), copies)
        again = held.texts_of(None if self.rebuilds else list(held.removed))
        if not self.rebuilds:
            again = {each: own for each, own in again.items() if held.removed[each] - own}
            if older is None and (needed := held.tables_of(again) - {*self.fragments.values()}):
                return needed
        added: dict[int, set[int]] = {}
        for row in fresh:
            if held.is_current(row) and (row.account, row.text) not in held.counted:
                added.setdefault(row.account, set()).add(row.text)
        new = self._unanswered(fresh)
        stored = self.state.accounts.having("account", [*added, *again])
        plan = Plan(self.state.posts, Counter(row.table for row in new), stored)
        plan.counts.update(forgotten=len(rows) - len(taken), edited=held.edited)
        stale = dict(zip(*(stored[n].to_pylist() for n in ("account", "stale")), strict=True))
        texts, adding, gone = dict(added), set(added), dict[int, set[int]]()
        for account, own in again.items():
            keys = np.fromiter(own, np.int64)
            lacking = set(keys[~isin_sorted(keys, store.keys)].tolist())
            count = stale.get(account, 0) + len(held.removed.get(account, own) - own)
            may_add = lacking and account in added and not self.rebuilds
            if may_add and count <= _MOST_STALE * len(own):
                stale[account] = count
                plan.counts["stale"] += 1
                continue
            texts[account], stale[account] = own - lacking, 0
            adding.discard(account)
            gone |= {account: lacking} if lacking else {}
        plan.counts.update(restarted=len(gone), lost=sum(len(own) for own in gone.values()))
        loud = {*held.removed, *(row.account for row in new)}
        current = [row for row in (taken if self.rebuilds else fresh) if held.is_current(row)]
        held.drop(gone)
        plan.posts = held.saved(self.folder)
        plan.emptied = [each for each, own in texts.items() if not own]
        members = self._members([e for e in texts if texts[e]], stored, current, stale, adding)
        every = [*posts.rows_of(dict.fromkeys(older or (), "")), *rows]
        ids = {(row.account, row.text): row.id for row in every}
        is_loud = np.array([each in loud for each in members["account"].to_pylist()], bool)
        plan.changed = self._shards(members.filter(is_loud), texts, ids, store)
        plan.others = self._shards(members.filter(~is_loud), texts, ids, store)
        return plan

    def _unanswered(self, fresh: list[Row]) -> list[Row]:
        if not self.answered:
            return fresh
        hashes = Rows.of(list(self.fragments))
        is_answered = answered_among([hashes], self.answered).has(hashes.keys)
        return [row for row in fresh if not is_answered[row.number]]

    def _members(
        self,
        accounts: Sequence[int],
        stored: pa.Table,
        rows: Sequence[Row],
        stale: Mapping[int, int],
        adding: Collection[int],
    ) -> pa.Table:
        """Return each account's names and kept values, and where its earlier summary is."""
        names: dict[int, Any] = {e["account"]: e for e in stored.select(SEEN.names).to_pylist()}
        for row in rows:
            cells = row.account, row.author or row.id, row.is_named, row.table
            names[row.account] = dict(zip(SEEN.names, cells, strict=False))
        own = [names[each] | {"stale": stale.get(each, 0)} for each in accounts]
        members, owners = pa.Table.from_pylist(own, SEEN), stored["account"].to_pylist()
        if self.kept:
            schema = pa.schema([each.with_name(KEPT + each.name) for each in self.kept])
            parts = [
                kept.read(each, self.kept).rename_columns(schema.names) for each in self.fragments
            ]
            tonight = pa.concat_tables([schema.empty_table(), *parts])
            numbers = np.array([row.number for row in rows], np.int64)
            values = pa.concat_tables([review.filled(stored, schema), tonight.take(numbers)])
            every = np.array([*owners, *(row.account for row in rows)], np.int64)
            for name, column in zip(schema.names, values.columns, strict=True):
                filled = np.flatnonzero(~column.is_null(nan_is_null=True).to_numpy())
                last = dict(zip(every[filled].tolist(), filled.tolist(), strict=True))
                members = members.append_column(name, _taken(column, map(last.get, accounts)))
        places = {each: place for place, each in enumerate(owners) if each in adding}
        earlier = stored.select([*summaries.SCHEMA.names, "_segment", "_row", "_offset"])
        found = _taken(earlier.to_struct_array(), map(places.get, accounts))
        return members.append_column(_EARLIER, found)

    def _shards(
        self,
        members: pa.Table,
        texts: Mapping[int, set[int]],
        ids: Mapping[tuple[int, int], str],
        store: Store,
    ) -> Accounts | None:
        """The folder's name follows from its content, so that another attempt can resume there."""
        if not len(members):
            return None
        accounts, names = members["account"].to_pylist(), members["id"].to_pylist()
        keys = [sorted(texts[each]) for each in accounts]
        rows = [
            ids.get((account, key), name)
            for account, name, own in zip(accounts, names, keys, strict=True)
            for key in own
        ]
        table = pa.table({"id": rows, "text": [key for own in keys for key in own]})
        edges = np.cumsum([0, *map(len, keys)])
        adds = members[_EARLIER].is_valid().to_numpy()
        content = [np.array(accounts), table["text"].to_numpy(), edges, adds]
        origin = identity(self.fragments), list(self.fragments.values()), str(self.kept)
        name = digest_of(origin, [key_of(each.tobytes()) for each in content])
        return embedding.shards_of(Grouped(members, table, edges, 0, {}), store, self.work / name)


def earlier_summaries(accounts: SegmentedTable, members: pa.Table) -> pa.Table:
    """Return the stored summary that each member's texts are added to, or a row of nulls."""
    has_any = members[_EARLIER].is_valid().to_numpy()
    if not has_any.any():
        return summaries.SCHEMA.empty_table().take(pa.nulls(len(members), pa.int64()))
    found = accounts.with_cells(pa.Table.from_struct_array(members[_EARLIER].drop_null()))
    return found.take(pa.array(has_any.cumsum() - 1, mask=~has_any))


def stored(
    table: SegmentedTable, replaced: pa.Table, new: Sequence[Accounts], folder: str, mapper: Mapper
) -> SegmentedTable:
    """Return the next version of a table of accounts, with these embedded ones."""
    groups, room = list[list[Shard]](), 0
    for shard in (shard for each in new for shard in each.shards):
        if len(shard) > room:
            groups.append([])
            room = table.size
        groups[-1].append(shard)
        room -= len(shard)
    written = mapper(groups, Stage(partial(_store, table, folder))) if groups else ()
    return table.changed(replaced, [each for some in written for each in some])


def _store(table: SegmentedTable, folder: str, shards: Sequence[Shard]) -> list[Any]:
    rows = concatenated(each.read() for each in shards)
    names = [name for name in rows.column_names if name.startswith(KEPT)]
    return table.write(folder, rows.select([*table.schema.names, *names]))


def _by_table(rows: Sequence[Row]) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {}
    for row in rows:
        tables.setdefault(row.table, []).append(row)
    return tables


def _taken(column: pa.ChunkedArray, places: Any) -> pa.ChunkedArray:
    return column.take(pa.array(places, pa.int64()))
