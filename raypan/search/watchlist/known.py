"""The known accounts of a watch list. Their tables say who is known, so a change rereads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from raypan.corpus import kept
from raypan.corpus.fragments import Fragment, beside
from raypan.corpus.store import Store
from raypan.search import embedding, matches
from raypan.search.accounts import NAMES, Accounts
from raypan.search.grouping import Grouped, identity
from raypan.search.summaries import KEPT
from raypan.search.watchlist import posts, review
from raypan.search.watchlist.posts import Row
from raypan.search.watchlist.segments import SegmentedTable, is_among
from raypan.search.watchlist.state import State
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of, key_of
from raypan.utils.pipeline import prefetched

NO_NAMES = np.empty(0, np.int64)


@dataclass(frozen=True)
class Changes:
    """How the known tables differ from the stored accounts. The arrays hold `name_key`s."""

    posts: SegmentedTable
    replaced: pa.Table  # The stored accounts that are gone, or are among the `embedded`.
    embedded: Accounts | None
    new: np.ndarray  # Those that have other texts than before, or were not known.
    gone: np.ndarray
    forgotten: int  # The rows that were left out.


def rows_of(fragments: Sequence[Fragment]) -> list[Row]:
    """Return the known tables' rows. Within them, an account's name is enough to tell it."""
    rows = posts.rows_of(dict.fromkeys(fragments, ""))
    return [row._replace(account=key_of_account(row.author or row.id)) for row in rows]


def key_of_account(name: str) -> int:
    """Return a known account's key."""
    return posts.account_key(posts.name_key(name), True)


def changes(
    state: State,
    fragments: Sequence[Fragment],
    store: Store,
    schema: pa.Schema,
    folder: str,
    work: Uri,
    rebuilds: bool,
) -> Changes:
    """Plan to embed the known accounts that have changed, or with `rebuilds` all of them."""
    every = rows_of(fragments)
    if not (rows := posts.remembered(every, state.forgotten, [""])):
        raise UserError("no account can be searched: all the known ones have been forgotten")
    is_left = is_among(np.arange(len(every)), np.array([row.number for row in rows]))
    masks = np.split(is_left, np.cumsum([each.rows for each in fragments])[:-1])
    left = [f if mask.all() else f.only(mask) for f, mask in zip(fragments, masks, strict=True)]
    grouped, stored = Grouped.of_fragments(left), state.known.find()
    table = _described(grouped, schema)
    same_texts, same_values = (
        is_among(_signs(table, name), _signs(stored, name)) for name in ("texts", "values")
    )
    is_same = same_texts & same_values & (not rebuilds)
    unchanged, embedded = table["account"].filter(is_same).to_numpy(), None
    if not is_same.all():
        sizes = np.diff(grouped.edges)
        own = grouped.posts.filter(np.repeat(~is_same, sizes))
        edges = np.r_[0, sizes[~is_same].cumsum()]
        some = replace(grouped, accounts=table.filter(~is_same), posts=own, edges=edges)
        name = digest_of("known", identity(left), str(schema), key_of(is_same.tobytes()))
        embedded = embedding.shards_of(some, store, work / name)
    written = state.known_posts.write(folder, posts.table_of(rows))
    return Changes(
        replace(state.known_posts, segments=written),
        stored.filter(~is_among(stored["account"], unchanged)),
        embedded,
        posts.names_of(table["account"].filter(~same_texts)),
        np.setdiff1d(posts.names_of(stored["account"]), posts.names_of(table["account"])),
        len(every) - len(rows),
    )


def searchable(table: SegmentedTable, schema: pa.Schema, folder: Uri) -> Accounts:
    """Write stored accounts as the shards that a search reads, with these kept columns."""
    own = [each.with_name(KEPT + each.name) for each in schema]
    tables = prefetched(SegmentedTable.read, table.parts())
    columns = pa.schema([*table.schema, *own])
    return Accounts.write(folder, (review.filled(each, columns) for each in tables))


def _described(grouped: Grouped, schema: pa.Schema) -> pa.Table:
    """Add each account's key, and hashes of its texts and of its kept values."""
    table, names = grouped.accounts.select(NAMES.names), matches.kept_in(grouped.accounts)
    values = [key_of("")] * len(table)
    if names:
        own = grouped.accounts.select(names).rename_columns([n.removeprefix(KEPT) for n in names])
        own = kept.cast(own, schema)
        values = [key_of(repr(row)) for row in own.to_pylist()]
        table = beside(table, own.rename_columns([KEPT + name for name in own.column_names]))
    texts = np.split(grouped.posts["text"].to_numpy(), grouped.edges[1:-1])
    columns = {
        "account": list(map(key_of_account, table["id"].to_pylist())),
        "texts_hash": [key_of(np.unique(each).tobytes()) for each in texts],
        "values_hash": values,
    }
    return beside(table, pa.table(columns))


def _signs(accounts: pa.Table, name: str) -> np.ndarray:
    return np.asarray(accounts["account"].to_numpy() ^ accounts[f"{name}_hash"].to_numpy())
