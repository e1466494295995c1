"""Which of tonight's rows are new posts, edits, or posts that an earlier night has read.

It sees keys and names, and never a text. A post is an account's row with an id. An author's row
without an id is known by its text, and any other row by its number in its table.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.fragments import Fragment
from raypan.corpus.records import Reject, flat
from raypan.search.watchlist.segments import SegmentedTable, is_among
from raypan.text.characters import without_surrogates
from raypan.utils.hashing import key_of, keys_of

SCHEMA = pa.schema(
    {
        "account": pa.int64(),
        "post": pa.int64(),
        "text": pa.int64(),
        "table": pa.string(),  # The input that had this version of the post last.
        "has_id": pa.bool_(),
        "is_current": pa.bool_(),  # It counts: an edit has not replaced it.
    }
)
# Of forgotten accounts. `post` is the key of a row's id, or null for the rows without one.
FORGOTTEN = pa.schema({"name": pa.int64(), "post": pa.int64(), "table": pa.string()})

_QUOTED = re.compile(r"""(?<!\w)(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")""")
_DATE = re.compile(r"(?<!\d)(\d{4})[-_/]?(\d\d)[-_/]?(\d\d)(?!\d)")


class Row(NamedTuple):
    """One row of a table."""

    account: int
    post: int
    text: int
    table: str
    has_id: bool
    id: str
    author: str | None
    number: int  # Among all the rows that were read with it.

    @property
    def is_named(self) -> bool:
        return bool(self.author) or self.has_id


class _Version(NamedTuple):
    text: int
    table: str
    has_id: bool


def name_key(name: str, table: str | None = None) -> int:
    """Return the key of an account's name. A row number names one only in its `table`."""
    return key_of(name if table is None else f"{table}\0{name}") >> 1


def account_key(name: int, is_author: bool) -> int:
    """Return an account's key, which tells an author from a lone row of the same name."""
    return name << 1 | is_author


def names_of(accounts: pa.ChunkedArray) -> np.ndarray:
    """Return the `name_key` in each account's key."""
    return np.asarray(accounts.to_numpy() >> 1)


def name_keys(names: pa.ChunkedArray) -> pa.Array:
    """Return the `name_key` of each name, or null for a null."""
    coded = names.combine_chunks().dictionary_encode()
    return pa.array(keys_of(coded.dictionary.to_pylist()) >> 1).take(coded.indices)


def accounts_named(names: np.ndarray) -> np.ndarray:
    """Return the keys that the accounts with these `name_key`s may have."""
    return np.concatenate([names << 1, names << 1 | 1])


def rows_of(fragments: Mapping[Fragment, str]) -> list[Row]:
    """Return the rows of these fragments, each of which has the name of its table."""
    rows = list[Row]()
    for fragment, table in fragments.items():
        given = fragment.as_given()
        ids, have_ids = fragment.numbered(given)["id"], given["id"].is_valid().to_pylist()
        columns = ids.to_pylist(), have_ids, flat(given, "authors"), flat(given, "texts").tolist()
        for id_, has_id, author, text in zip(*columns, strict=True):
            name = name_key(author or id_, None if author or has_id else table)
            post = text if author and not has_id else key_of(id_)
            account = account_key(name, bool(author))
            rows.append(Row(account, post, text, table, has_id, id_, author, len(rows)))
    return rows


def table_of(rows: Sequence[Row]) -> pa.Table:
    """Return the rows as current posts."""
    return _table([(*row[:5], True) for row in rows])


def remembered(
    rows: Sequence[Row], forgotten: SegmentedTable, copies: Collection[str]
) -> list[Row]:
    """Return the rows but those that were read before their account was forgotten.

    Nothing made from such a row's text is kept. So one without an id counts as read if it is in a
    table that had the account, or in one of the `copies`.
    """
    if not len(forgotten):
        return list(rows)
    names = [name_key(row.author or row.id) for row in rows]
    posts, tables = set(), defaultdict(set)
    for each in forgotten.having("name", names).select(FORGOTTEN.names).to_pylist():
        if each["post"] is None:
            tables[each["name"]].add(each["table"])
        else:
            posts.add((each["name"], each["post"]))

    def was_read(name: int, row: Row) -> bool:
        if row.has_id:
            return (name, row.post) in posts
        return name in tables and (row.table in copies or row.table in tables[name])

    return [row for name, row in zip(names, rows, strict=True) if not was_read(name, row)]


def quoted(message: str) -> list[str]:
    """Return the names that a message quotes, as it does the ids of rows and accounts."""
    found = (single or double for single, double in _QUOTED.findall(message))
    escaped = (each.encode("latin-1", "backslashreplace") for each in found)
    return [without_surrogates(each.decode("unicode_escape", "replace")) for each in escaped]


def unnamed(rejects: Sequence[Reject], forgotten: SegmentedTable) -> list[Reject]:
    """Return the rejects with another reason for those that quote a forgotten account or post."""
    if not (rejects and len(forgotten)):
        return list(rejects)
    held = forgotten.find()
    names, ids = set(held["name"].to_pylist()), set(held["post"].to_pylist())
    return [
        replace(each, reason="is a bad row of an account that was forgotten")
        if any(name_key(name) in names or key_of(name) in ids for name in quoted(each.reason))
        else each
        for each in rejects
    ]


@dataclass
class Posts:
    """The stored posts that tonight's rows bear on, as those rows change them."""

    stored: SegmentedTable
    found: pa.Table = field(init=False)
    current: dict[tuple[int, int], _Version] = field(default_factory=dict)  # By account and post.
    replaced: dict[tuple[int, int, int], _Version] = field(default_factory=dict)  # And by text.
    counted: set[tuple[int, int]] = field(default_factory=set)  # Accounts' texts before tonight.
    removed: dict[int, set[int]] = field(default_factory=dict)  # By account, texts it has lost.
    edited: int = 0

    @classmethod
    def near(cls, stored: SegmentedTable, rows: Sequence[Row]) -> "Posts":
        """Look up the posts that share two keys with one of the rows, or share its table."""
        keys = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
        numbered = keys[:, [not row.is_named for row in rows]]
        tables = pa.array({row.table for row in rows}, pa.string())

        def is_near(own: pa.Table) -> np.ndarray:
            account, post, text = (own[name].to_numpy() for name in SCHEMA.names[:3])
            found = is_among(account ^ post, keys[0] ^ keys[1])
            found |= is_among(account ^ text, keys[0] ^ keys[2])
            if numbered.size:
                found |= is_among(post ^ text, numbered[1] ^ numbered[2])
            return np.asarray(found | pc.is_in(own["table"], tables).to_numpy())

        posts = cls(stored)
        posts.found = stored.having("account", ())
        posts._load(stored.find(is_near, SCHEMA.names[:4]) if rows else posts.found)
        return posts

    def copies(self, tables: Mapping[str, Sequence[Row]]) -> set[str]:
        """Return the tables that begin with a row that was read before, or are mostly such rows.

        Other tables share a row without an id only by chance.
        """
        seen = {(post, each.text) for (_, post), each in self.current.items()}
        seen |= {key[1:] for key in self.replaced}
        found = set()
        for name, rows in tables.items():
            are_seen = [row[1:3] in seen for row in rows]
            if are_seen and (are_seen[0] or 2 * sum(are_seen) > len(rows)):
                found.add(name)
            seen.update(row[1:3] for row in rows)
        return found

    def take(self, tables: Mapping[str, Sequence[Row]], copies: Collection[str]) -> list[Row]:
        """Apply each table's rows in turn, and return those that are new or edited."""
        earlier, numbered, fresh = defaultdict(list), set(), list[Row]()
        for key, version in self.current.items():
            earlier[version.table].append(key)
            numbered.add((key[1], version.text))
        for name, rows in tables.items():
            own = []
            latest = {row[:2]: row for row in rows}
            self.edited += sum(latest[row[:2]].text != row.text for row in rows if row.has_id)
            for row in latest.values():
                is_copy = name in copies and not row.is_named and row[1:3] in numbered
                if not is_copy and self._take(row):
                    own.append(row)
            numbered.update(row[1:3] for row in rows if not row.is_named)
            self._drop_changed(earlier[name], rows, own)
            fresh += own
        return fresh

    def is_current(self, row: Row) -> bool:
        """Return whether the row has its post's current text."""
        return (version := self.current.get(row[:2])) is not None and version.text == row.text

    def texts_of(self, accounts: Collection[int] | None) -> dict[int, set[int]]:
        """Return the current texts of these accounts, or of all."""
        self._load(
            self.stored.find() if accounts is None else self.stored.having("account", accounts)
        )
        texts: dict[int, set[int]] = {account: set() for account in accounts or ()}
        for (account, _), version in self.current.items():
            if accounts is None or account in texts:
                texts.setdefault(account, set()).add(version.text)
        return texts

    def tables_of(self, accounts: Collection[int]) -> set[str]:
        """Return the tables of some accounts' current posts, once `texts_of` has loaded those."""
        return {each.table for (account, _), each in self.current.items() if account in accounts}

    def drop(self, gone: Mapping[int, Collection[int]]) -> None:
        """Let go of some accounts' texts, so that they are new if their table comes back."""
        for key in [k for k, each in self.current.items() if each.text in gone.get(k[0], ())]:
            self._remove(key)

    def saved(self, folder: str) -> SegmentedTable:
        """Write what has changed, and return the next version of the stored posts."""
        now = {(*key, *each, True): None for key, each in self.current.items()}
        now |= {(*key[:2], *each, False): None for key, each in self.replaced.items()}
        is_dead = np.array([now.pop(each, True) or False for each in _tuples(self.found)], bool)
        written = self.stored.write(folder, _table(list(now)))
        return self.stored.changed(self.found.filter(is_dead), written)

    def _load(self, found: pa.Table) -> None:
        loaded = set(_tuples(self.found))
        found = found.filter(np.array([each not in loaded for each in _tuples(found)], bool))
        self.found = pa.concat_tables([self.found, found])
        for account, post, text, table, has_id, is_current in _tuples(found):
            if is_current:
                self.current[account, post] = _Version(text, table, has_id)
                self.counted.add((account, text))
            else:
                self.replaced[account, post, text] = _Version(text, table, has_id)

    def _take(self, row: Row) -> bool:
        """Return whether the row is new or edited, and not an old version that has come again."""
        key, version = row[:2], _Version(*row[2:5])
        if (old := self.current.get(key)) and old.text != row.text:
            if _is_earlier(row.table, old.table):
                return False
            before = self.replaced.get(row[:3])
            if before and (row.table < old.table or before.table == row.table != old.table):
                return False
            self.edited += 1
            self._remove(key)
        elif old and _is_earlier(row.table, old.table):
            return False
        self.replaced.pop(row[:3], None)
        self.current[key] = version
        return not old or old.text != row.text

    def _drop_changed(
        self, earlier: Iterable[tuple[int, int]], rows: Sequence[Row], fresh: Sequence[Row]
    ) -> None:
        """Remove the posts that a table had, and has changed in a way that their keys do not show.

        Those are a row with another author now, and an author's row without an id that is edited.
        """
        if not (missing := set(earlier) - {row[:2] for row in rows}):
            return
        moved = {row.post for row in fresh}
        edited = {row.account for row in fresh if row.author and not row.has_id}
        for key in missing:
            if not (old := self.current.get(key)) or old.table != rows[0].table:
                continue
            if key[1] in moved or (key[0] in edited and not old.has_id):
                self._remove(key)

    def _remove(self, key: tuple[int, int]) -> None:
        old = self.current.pop(key)
        self.replaced[*key, old.text] = old
        if (key[0], old.text) in self.counted:
            self.removed.setdefault(key[0], set()).add(old.text)


def _is_earlier(table: str, other: str) -> bool:
    """Return whether both tables' paths have a date, and this one's is the earlier."""
    first, second = _DATE.search(table), _DATE.search(other)
    return bool(first and second and first.groups() < second.groups())


def _tuples(table: pa.Table) -> Iterator[tuple[int, int, int, str, bool, bool]]:
    return zip(*(table[name].to_pylist() for name in SCHEMA.names), strict=True)


def _table(rows: Sequence[tuple[object, ...]]) -> pa.Table:
    columns = [[row[place] for row in rows] for place in range(len(SCHEMA))]
    return pa.table(columns, schema=SCHEMA)
