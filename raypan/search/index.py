"""An index of known accounts, which is searched and changed without embedding them again."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.predictor import Predictor
from raypan.core.text_vectors import embedder_of
from raypan.corpus import kept
from raypan.corpus.fragments import beside
from raypan.corpus.reading import fields
from raypan.scoring.nightly import ledger
from raypan.search import in_memory, index_file, matches, pooling, results, summaries
from raypan.search.accounts import SUMMARISED
from raypan.search.grouping import Grouped
from raypan.search.in_memory import Keep
from raypan.search.known import MANY, KnownAccounts
from raypan.search.searcher import Search
from raypan.search.summaries import KEPT
from raypan.search.watchlist import state
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.hashing import keys_of
from raypan.utils.notices import counted

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

# A post's hash has 31 bits of its id's, which are 0 if it has none, and then 32 of its text's.
_POSTS = pa.large_list(pa.int64())
_SCHEMA = SUMMARISED.append(pa.field("posts", _POSTS))
_LONG_NAME = re.compile("[^/]{256}|.{2048}")
_MOST_CHANGED = 0.1  # The share of many accounts that may change before all are normalised again.


class Index:
    """Known accounts that are embedded once, for any number of searches.

    `TrainedModel.index` returns one. It holds under 4 kB for each account, and no text.
    """

    def __init__(self, predictor: Predictor, contents: index_file.Contents) -> None:
        self._predictor, self._contents = predictor, contents

    @classmethod
    def of(cls, predictor: Predictor, known: Any, keep: Keep = ()) -> Self:
        """Embed known accounts, or open a saved index or the output of a nightly search."""
        embedder_of(predictor)
        matches.check_names(columns := kept.parse(keep))
        model = summaries.model_key(predictor)
        if isinstance(known, str | os.PathLike):
            known = _place(known)
            if stored := index_file.read(known) or _of_nights(known):
                _check(stored, known, model, columns)
                stored.known.warm_up()
                return cls(predictor, stored)
        empty = KnownAccounts(_SCHEMA.empty_table())
        index = cls(predictor, index_file.Contents(empty, model, columns))
        if known is not None:
            index._add(in_memory.table_of(known, "known", columns), columns)
        return index

    def __repr__(self) -> str:
        return f"<raypan index of {counted(len(self), 'account')}>"

    def __len__(self) -> int:
        return len(self._table)

    def __contains__(self, name: object) -> bool:
        with suppress(UserError):
            return bool(pc.any(pc.equal(self._table["id"], _name(name))).as_py())
        return False

    @property
    def ids(self) -> list[str]:
        """Return the accounts' names."""
        return list(self._table["id"].to_pylist())

    def search(
        self, new: Any = None, top: int = 10, false_alarms: float = 0.05, *, keep: Keep = ()
    ) -> "pd.DataFrame":
        """Match new accounts to the index's, as `TrainedModel.search` does.

        `keep` names columns of `new`. Without `new`, it looks for duplicates within the index.
        """
        asked, columns, known = Search(None, top, false_alarms), kept.parse(keep), self._contents
        matches.check_names({**known.keep, **columns})
        if not len(self):
            raise UserError("the index is empty: add known accounts to it first")
        if new is None:
            return in_memory.searched(known.known, None, asked, {}, [])
        given = {"new": in_memory.table_of(new, "new", columns)}
        wanted = {name: column for name, column in columns.items() if name not in known.keep}
        grouped = in_memory.read(given, wanted)["new"]
        table = in_memory.summarised(self._predictor, grouped)
        left_out = results.left_out("input", table)
        return in_memory.searched(known.known, table, asked, grouped.figures, left_out)

    def add(self, known: Any) -> Self:
        """Add accounts, or more texts of those that it has, and return the index.

        A text that an account has already counts once. To edit a post, give all the account's rows.
        A string is a path.
        """
        known = _place(known) if isinstance(known, str) else known
        self._add(in_memory.table_of(known, "known", self._contents.keep), {})
        return self

    def remove(self, ids: str | int | Iterable[str | int]) -> Self:
        """Remove one or more accounts by name, and return the index. It warns of unknown names."""
        is_one = isinstance(ids, str) or not isinstance(ids, Iterable)
        names = pa.array(list(map(_name, [ids] if is_one else ids)), pa.string())  # type: ignore[arg-type]
        if len(unknown := names.filter(pc.invert(pc.is_in(names, self._table["id"])))):
            first = unknown[0].as_py()
            log.warning(f"the index lacks {len(unknown):,} of the accounts to remove: {first!r}")
        self._replace(~pc.is_in(self._table["id"], names).to_numpy(), self._table[:0])
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the index into a new folder, or over an earlier one. `model.index` opens it."""
        index_file.write(Uri.of(folder), self._contents)

    def check_model(self, predictor: Predictor) -> None:
        """Refuse a model whose vectors cannot be compared with the index's."""
        is_same = predictor is self._predictor
        if not is_same and summaries.model_key(predictor) != self._contents.model:
            raise UserError("known: this index was made with another model. Use its own `search`")

    @property
    def _table(self) -> pa.Table:
        return self._contents.known.table

    def _add(self, given: Any, wanted: Mapping[str, str]) -> None:
        grouped = in_memory.read({"known": given}, wanted)["known"]
        table, before = _numbered_from(grouped.accounts, self._contents.rows), self._table
        named = pc.if_else(before["is_named"], before["id"], None)
        places = pc.index_in(
            pc.if_else(table["is_named"], table["id"], None), named, skip_nulls=True
        )
        earlier, texts, hashes = before.take(places), grouped.texts(), _hashes(grouped)
        grows, figures = np.zeros(len(table), bool), grouped.figures
        for number in np.flatnonzero(places.is_valid().to_numpy()):
            name, old = table["id"][number].as_py(), earlier["posts"][number].values.to_numpy()
            figures["edited"] += int(_are_edits(old, hashes[number]).sum())
            if (is_new := _new_posts(name, old, hashes[number], texts[number])) is not None:
                grows[number] = True
                texts[number] = list(compress(texts[number], is_new))
                hashes[number] = np.r_[old, hashes[number][is_new]]
        whole, grown = np.flatnonzero(~grows), np.flatnonzero(grows)
        parts = (
            summaries.summarise(self._predictor, [texts[n] for n in whole]),
            summaries.summarise(
                self._predictor, [texts[n] for n in grown], earlier.take(grown), keeps_short=True
            ),
        )
        found = pa.concat_tables(parts).take(np.argsort(np.r_[whole, grown]))
        table = beside(_with_values_of(earlier, table), found)
        table = table.append_column("posts", pa.array(hashes, _POSTS))
        in_memory.warn(figures, results.left_out("known", table))
        is_kept = np.ones(len(before), bool)
        is_kept[places.drop_null().to_numpy()] = False
        self._replace(is_kept, table.filter(summaries.are_judged(table)))
        rows = self._contents.rows + len(grouped.posts) + grouped.edited
        self._contents = replace(self._contents, rows=rows)

    def _replace(self, is_kept: np.ndarray, added: pa.Table) -> None:
        old, table = self._contents, _joined(self._table.filter(is_kept), added)
        changed = old.changed + len(added) + int((~is_kept).sum())
        if min(len(self), len(table)) > MANY and changed <= _MOST_CHANGED * len(table):
            known = old.known.changed(is_kept, table)
        else:
            known, changed = KnownAccounts(table), 0
        known.warm_up()
        self._contents = replace(old, known=known, changed=changed)


def is_stored(place: Uri) -> bool:
    """Return whether this is a saved index or the output of a nightly job, and not a table."""
    inside = (place / name for name in (index_file.FILE, ledger.FOLDER))
    return place.name == index_file.FILE or (place.is_folder() and any(map(Uri.exists, inside)))


def _place(given: str | os.PathLike[str]) -> Uri:
    if isinstance(given, str) and ("\n" in given or _LONG_NAME.search(given)):
        raise UserError("known: a string names a path. Give texts in a list, or by account")
    return Uri.of(given).existing()


def _of_nights(out: Uri) -> index_file.Contents | None:
    """A hash that no post has stands for the posts that the nights have read, so they stay."""
    if not (out.is_folder() and (found := state.known_accounts(out))):
        return None
    table, model = found
    table = table.filter(summaries.are_judged(table))
    table = _joined(table.append_column("posts", pa.array([[0]] * len(table), _POSTS)))
    names = [name.removeprefix(KEPT) for name in matches.kept_in(table)]
    numbers = table["id"].filter(pc.invert(table["is_named"])).cast(pa.int64())
    rows = pc.max(numbers).as_py() or 0
    return index_file.Contents(KnownAccounts(table), model, {name: name for name in names}, rows)


def _check(stored: index_file.Contents, place: Uri, model: str, keep: Mapping[str, str]) -> None:
    if stored.model != model:
        raise UserError(f"{place}: was made with another model, so open it with that one")
    if lacking := [name for name in keep if name not in stored.keep]:
        raise UserError(f"{place}: was made without the column {lacking[0]}, so it cannot be kept")


def _name(given: object) -> str:
    try:
        return normalize("NFC", fields.name({"id": _plain(given)}, "id"))
    except BadRecord as error:
        raise UserError(*error.args) from None


def _plain(given: object) -> object:
    return given.item() if isinstance(given, np.generic) else given


def _numbered_from(accounts: pa.Table, rows: int) -> pa.Table:
    """Go on counting rows from those that the index was given before."""
    own = zip(accounts["id"].to_pylist(), accounts["is_named"].to_pylist(), strict=True)
    ids = [id_ if is_named else str(int(id_) + rows) for id_, is_named in own]
    return accounts.set_column(0, "id", pa.array(ids, pa.string()))


def _hashes(grouped: Grouped) -> list[np.ndarray]:
    ids, texts = (keys_of(grouped.posts[name].to_pylist()) for name in ("id", "text"))
    ids = np.where(grouped.posts["is_numbered"].to_numpy(), 0, ids >> 32 | 1)
    return np.split(ids << 32 | texts >> 31, grouped.edges[1:-1])


def _are_edits(before: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    ids = hashes >> 32
    return np.asarray((ids > 0) & np.isin(ids, before >> 32) & ~np.isin(hashes, before))


def _new_posts(
    name: str, before: np.ndarray, hashes: np.ndarray, posts: pooling.Posts
) -> np.ndarray | None:
    """Which of an account's posts to add to its summary, or None if they replace all of it."""
    has_text = np.isin(hashes % 2**32, before % 2**32)
    same_id = np.isin(before >> 32, hashes >> 32) & (before >> 32 > 0)
    if (same_id | np.isin(before % 2**32, hashes % 2**32)).all():
        return None
    if (is_edit := _are_edits(before, hashes)).any():
        raise UserError(
            f"known: row {posts[int(is_edit.argmax())][0]!r} edits a post of {name!r}, and an index"
            " holds no texts. Add all the rows of that account together, or remove it first"
        )
    return ~has_text


def _with_values_of(earlier: pa.Table, accounts: pa.Table) -> pa.Table:
    """Give the accounts their earlier kept values, where they have none of their own."""
    both, rows = _kept_of(earlier, accounts), np.arange(len(accounts))
    accounts = accounts.drop_columns(matches.kept_in(accounts))
    for name, column in zip(both.column_names, both.columns, strict=True):
        has_own = column[len(rows) :].is_valid().to_numpy()
        accounts = accounts.append_column(name, column.take(rows + len(rows) * has_own))
    return accounts


def _joined(*tables: pa.Table) -> pa.Table:
    own = pa.concat_tables(each.select(_SCHEMA.names) for each in tables)
    return beside(own, _kept_of(*tables))


def _kept_of(*tables: pa.Table) -> pa.Table:
    """The tables' kept columns, end to end. A column's type may change to fit all its values."""
    parts = [each.select(["is_named", *matches.kept_in(each)]) for each in tables]
    return kept.concat(parts).drop_columns("is_named")
