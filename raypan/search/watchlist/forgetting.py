"""Removes accounts from a nightly search's data set, and from the pages that show them.

The tables, batches and lists change in one ledger entry, so a kill leaves all or none of that done.
"""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from markupsafe import escape

from raypan import __version__
from raypan.corpus import own_files
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import open_table
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.nightly import kept_columns
from raypan.scoring.nightly.ledger import FOLDER, Ledger
from raypan.search.watchlist import posts, review, state
from raypan.search.watchlist.notices import WatchCode
from raypan.search.watchlist.segments import SegmentedTable, is_among
from raypan.search.watchlist.state import State
from raypan.storage import ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import map_locally

log = logging.getLogger(__name__)

COUNTS = "accounts", "known_accounts", "posts", "rows", "matches", "rejects", "left_out", "pages"

_CELL = re.compile(r'("text" must be text), not .*', re.DOTALL)  # It shows the start of a post.
_BLOCK_BYTES = 2**24


def read_ids(source: Source) -> list[str]:
    """Return the accounts that a table names: by each row's `author`, or else by its `id`."""

    def parse(row: Row) -> str:
        return fields.as_typed(fields.optional_name(row, "author") or fields.name(row, "id"))

    table = open_table(source.uri, [("author",), ("id",)], source)
    table.warn_of_unread(source.uri)
    if not (ids := [each for each, _, _ in table.parsed(parse)]):
        raise UserError(f"{source.uri}: holds no ids")
    return ids


def forget(out: Uri, ids: Iterable[str]) -> dict[str, Any]:
    """Remove these accounts, new or known. Return how much of each kind was removed."""
    given = list(dict.fromkeys(ids))
    while True:
        if (ledger := Ledger.read(out.existing())).latest("task") != state.TASK:
            raise UserError(f"{out}: is not the output of `raypan nightly --known`")
        attempt = _Attempt(
            ledger, {form for each in given for form in (each, normalize("NFC", each))}
        )
        try:
            if attempt.commit():
                break
        except (OSError, UserError):
            if not ledger.is_stale() or attempt.is_published():
                raise
        log.info("Another run has published first. Starting again")
    attempt.sweep()
    missing = [each for each in given if not attempt.found & {each, normalize("NFC", each)}]
    if missing:
        log.warning(WatchCode.NOT_HELD(count=len(missing), id=missing[0]))
    return {name: attempt.counts[name] for name in COUNTS} | {"not_found": missing}


@dataclass
class _Attempt:
    """One attempt at the ledger entry that forgets some accounts."""

    ledger: Ledger
    ids: set[str]
    counts: Counter[str] = field(default_factory=Counter)
    found: set[str] = field(default_factory=set)  # The ids that it holds, or has forgotten before.
    posts: set[int] = field(default_factory=set)  # The keys of their rows' ids.

    def __post_init__(self) -> None:
        self.folder = state.new_folder(self.ledger)
        self.drafts = self.ledger.work / f"drafts.work-{self.folder[-12:]}"
        self.names = pa.array(self.ids, pa.string())

    def commit(self) -> bool:
        """Publish the data set without the accounts. Return False if another run was first."""
        ledger = self.ledger
        ledger.complete()
        after = self._state_without(state.current_state(ledger))
        replacing = {review.CURRENT: self.drafts / "current"}
        kept = map(kept_columns.stored, (ledger.latest("kept"), after.facts.known_kept))
        review.write_current(after.matches, review.schema_of(*kept), replacing[review.CURRENT])
        present = ledger.out.listing(recursive=True)
        for name in (name for each in ledger.entries for name in each["files"] if name in present):
            rewrite = self._batch if name.endswith(".parquet") else self._list
            if rewrite(name, draft := self.drafts / str(len(replacing))):
                replacing[name] = draft
        for entry in ledger.entries:
            if (left := entry.get("not_read", [])) != (clean := list(map(self._not_read, left))):
                name = f"{FOLDER}/ledger/{entry['batch']:08}.json"
                replacing[name] = draft = self.drafts / str(len(replacing))
                draft.write_json({**entry, "not_read": clean})
        entry = {"raypan": __version__, "task": state.TASK, "run": None}
        entry |= {"date": datetime.now(UTC).date().isoformat(), "forgotten": dict(self.counts)}
        entry |= {"inputs": {}, "not_read": [], "waiting": []}
        version = after.write(self.folder, map_locally, most_dead=0)
        return ledger.commit(entry | {"state": version}, {}, replacing)

    def is_published(self) -> bool:
        entry = Ledger.read(self.ledger.out).entries[self.ledger.batch - 1]
        return bool(entry.get("state", "").startswith(self.folder))

    def sweep(self) -> None:
        """Remove old versions, work files and pages, and name any other file that holds an id."""
        ledger = Ledger.read(out := self.ledger.out)
        state.tidy(ledger)
        for batch in range(1, self.ledger.batch + 1):
            ledger.clear_work(batch)
        own = {review.CURRENT, *(name for each in ledger.entries for name in each["files"])}
        spellings = {form.encode(): each for each in self.ids for form in (each, escape(each))}
        words = re.compile(rb"(?<![^\W_])(%b)(?![^\W_])" % b"|".join(map(re.escape, spellings)))
        for page in (_page(out, each) for each in State.read(ledger).facts.pages):
            if own_files.is_page(page) and _first_in(page, words):
                self._remove_page(page)
        for name in out.listing(recursive=True):
            file = out / name
            if re.fullmatch(ownership.DRAFT, file.name):
                file.remove()
            elif name in own or name.startswith(f"{FOLDER}/") or own_files.WORK.search(name):
                continue
            elif file.name != "all-columns" and (word := _first_in(file, words)):
                if own_files.is_page(file):
                    self._remove_page(file)
                else:
                    reason = "it is no part of the data set"
                    log.warning(WatchCode.NOT_OURS(file=file, id=spellings[word], reason=reason))
        for name in ledger.inputs():
            if found := self._in_path(name):
                reason = f"it names the input {name}, so that it is not read again"
                log.warning(WatchCode.NOT_OURS(file=out / FOLDER, id=found, reason=reason))

    def _state_without(self, before: State) -> State:
        names = {posts.name_key(each): each for each in self.ids}
        owners = {posts.account_key(k, kind): names[k] for k in names for kind in (False, True)}
        tables: dict[str, Any] = {}
        for name, count in ("accounts", "accounts"), ("known", "known_accounts"):
            table: SegmentedTable = getattr(before, name)
            rows = table.find(lambda rows: self._is_named(rows, "id"), ["id"])
            owners |= zip(rows["account"].to_pylist(), rows["id"].to_pylist(), strict=True)
            self.counts[count], tables[name] = len(rows), table.changed(rows)
            self.found.update(rows["id"].to_pylist())
        tables["scores"] = before.scores.changed(before.scores.having("account", owners))
        marks: dict[tuple[Any, ...], None] = {}
        for name in "posts", "known_posts":
            rows = (table := getattr(before, name)).having("account", owners)
            tables[name] = table.changed(rows)
            for row in rows.select(posts.SCHEMA.names).to_pylist():
                own = (row["post"], None) if row["has_id"] else (None, row["table"])
                marks[posts.name_key(owners[row["account"]]), *own] = None
                self.counts["posts"] += row["is_current"]
        earlier = before.forgotten.having("name", names)
        self.found.update(names[each] for each in earlier["name"].to_pylist())
        self.posts = {each[1] for each in marks if each[1]}
        new = [dict(zip(posts.FORGOTTEN.names, each, strict=True)) for each in marks]
        written = before.forgotten.write(self.folder, pa.Table.from_pylist(new, posts.FORGOTTEN))
        tables["forgotten"] = before.forgotten.changed(earlier[:0], written)
        keys, sides = np.array(list(owners), np.int64) >> 1, ["_name", "_candidate"]
        pairs = before.pairs.find(lambda r: is_among(r[0], keys) | is_among(r[1], keys), sides)
        current = before.matches.find()
        left = self._without(before.matches.with_cells(current), self._ranks([current]))
        self.counts["matches"] = len(current) - len(left)
        matches = before.matches.changed(current, before.matches.write(self.folder, left))
        return replace(before, **tables, pairs=before.pairs.changed(pairs), matches=matches)

    def _batch(self, name: str, draft: Uri) -> bool:
        """Draft a batch without the accounts' rows, if it has any."""
        with (self.ledger.out / name).open() as content:
            file = pq.ParquetFile(content)

            def groups(*columns: str) -> Iterator[pa.Table]:
                numbers = range(file.num_row_groups)
                return (file.read_row_group(n, list(columns) or None) for n in numbers)

            count = 0
            for rows in groups("id", "candidate"):
                count += int(self._is_named(rows, "id", "candidate").sum())
                every = pa.chunked_array([*rows[0].chunks, *rows[1].chunks])
                self.found.update(self.names.filter(pc.is_in(self.names, every)).to_pylist())
            if count:
                ranks = self._ranks(groups("id", "candidate", "source", "rank"))
                tables = (self._without(each, ranks) for each in groups())
                formats.write_parquet(tables, file.schema_arrow, draft)
        self.counts["rows"] += count
        return bool(count)

    def _ranks(self, tables: Iterable[pa.Table]) -> dict[tuple[str, str], list[int]]:
        """Return the ranks at which each account has a forgotten candidate."""
        ranks = defaultdict(list)
        for rows in tables:
            own = rows.filter(self._is_named(rows, "candidate")).select(["source", "id", "rank"])
            for row in own.to_pylist():
                ranks[row["source"], row["id"]].append(row["rank"])
        return ranks

    def _without(self, rows: pa.Table, removed: Mapping[tuple[str, str], list[int]]) -> pa.Table:
        """Leave the accounts' rows out, and move up the candidates that were ranked below them."""
        rows = rows.filter(~self._is_named(rows, "id", "candidate"))
        ranks, ids = (
            rows["rank"].to_numpy().copy(),
            pa.array({each[1] for each in removed}, pa.string()),
        )
        places = np.flatnonzero(pc.is_in(rows["id"], ids))
        for place, row in zip(
            places, rows.select(["source", "id"]).take(places).to_pylist(), strict=True
        ):
            ranks[place] -= sum(
                r < ranks[place] for r in removed.get((row["source"], row["id"]), ())
            )
        return rows.set_column(rows.column_names.index("rank"), "rank", pa.array(ranks))

    def _list(self, name: str, draft: Uri) -> bool:
        """Draft a list of rejects or of unused texts without the accounts' rows, if it has any."""
        try:
            rows = list(map(json.loads, (self.ledger.out / name).read().splitlines()))
        except ValueError:
            raise UserError(
                f"{self.ledger.out / name}: has changed. Restore or remove it"
            ) from None
        if name.startswith("_rejects/"):
            left = [r for r in rows if not (self._quotes(r["reason"]) or self._in_path(r["where"]))]
            clean = [row | {"reason": _CELL.sub(r"\1", row["reason"])} for row in left]
        else:
            clean = [row for row in rows if row["account"] not in self.ids]
        self.counts[name.partition("/")[0].lstrip("_")] += len(rows) - len(clean)
        if clean != rows:
            formats.write_lines(iter(clean), draft)
        return clean != rows

    def _not_read(self, left: Mapping[str, Any]) -> dict[str, Any]:
        reason = "had a bad record" if self._quotes(left["reason"]) else left["reason"]
        return {**left, "reason": _CELL.sub(r"\1", reason)}

    def _quotes(self, message: str) -> bool:
        """Return whether a message quotes one of the accounts, or the id of one of their rows."""
        return any(each in self.ids or key_of(each) in self.posts for each in posts.quoted(message))

    def _in_path(self, path: str) -> str | None:
        """Return the account after which a file or one of its folders is named, if any."""
        parts = re.sub(r":\d+$", "", path.removeprefix(str(self.ledger.out.parent))).split("/")
        names = {*parts, parts[-1].rpartition(".")[0], parts[-1].partition("_")[0]}
        return min(self.ids & names, default=None)

    def _is_named(self, rows: pa.Table, *columns: str) -> np.ndarray:
        found = [pc.is_in(rows[name], self.names).to_numpy() for name in columns]
        return np.asarray(np.logical_or.reduce(found))

    def _remove_page(self, page: Uri) -> None:
        page.remove()
        self.counts["pages"] += 1
        log.info(f"Removed the page {page}")


def _page(out: Uri, address: str) -> Uri:
    """A recorded address has no options or credentials, so one in the same bucket takes `out`'s."""
    bucket = "/".join(str(out).split("/")[:3])
    if not out.is_local and address.startswith(f"{bucket}/"):
        return replace(out, path=address.partition("://")[2])
    return Uri.of(address)


def _first_in(file: Uri, words: re.Pattern[bytes]) -> bytes | None:
    with file.stream() as content:
        tail = b""
        while block := content.read(_BLOCK_BYTES):
            if found := words.search(tail + block):
                return found[0]
            tail = block[-1024:]
    return None
