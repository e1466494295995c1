"""Checks the splits of an input in parallel, and writes their records and distinct texts.

The first pass writes records, with a key in place of each text. The second writes each text from
the first split that has it; a split that is slow to read keeps its texts in the first pass instead.
The caller sees only keys and hashes of ids, never a text.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.ids import MISSING, SeenIds
from raypan.corpus.left_out import Summary
from raypan.corpus.records import InputSplit, Reject
from raypan.corpus.scanner import copy_texts, scan
from raypan.corpus.store import Store
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import KeySet, keys_of
from raypan.utils.pipeline import Mapper, Stage, call, map_locally
from raypan.utils.progress import Progress

_IDS_AT_ONCE = 2**20
_SPLITS_WORTH_PROGRESS = 8

T = TypeVar("T")
Fault = tuple[InputSplit, int, str]  # A record's split, its position there, and what is wrong.
_Doubts = tuple[list[int], np.ndarray]


@dataclass
class _FirstPass:
    fragments: list[Fragment] = field(default_factory=list)
    splits: list[InputSplit] = field(default_factory=list)  # Where each fragment came from.
    ids: list[np.ndarray] = field(default_factory=list)  # For each fragment, their hashes.
    has_ids: bool = False  # Some row of a table has one.
    faults: list[Fault] = field(default_factory=list)
    skipped: list[Reject] = field(default_factory=list)  # They need no allowance.
    stores: list[Store] = field(default_factory=list)  # The texts that are written already.
    copies: list[Any] = field(default_factory=list)  # The items of the second pass.
    summary: Summary = field(default_factory=Summary)


class CorpusBuilder:
    """Stores any number of inputs in one folder, where they share their texts.

    `allowance` is how many bad records one input may have.
    """

    def __init__(self, folder: Uri, mapper: Mapper = map_locally, allowance: int = 0) -> None:
        self.folder, self.store, self.allowance = folder, Store.union([]), allowance
        self._mapper, self._stored = mapper, KeySet()
        self._deferred: list[Store] | None = None
        self._calls = 0
        self._shared: dict[object, StoredCorpus] = {}

    def build(self, splits: Sequence[InputSplit], allows_edits: bool = False) -> StoredCorpus:
        """Check an input's records, and store them and their texts. `SeenIds` defines an edit."""
        return self._build(splits, self.allowance, allows_edits)

    def build_shared(self, name: object, splits: Sequence[InputSplit]) -> StoredCorpus:
        """Store what several inputs refer to. It is read once, and may have no bad record."""
        if name not in self._shared:
            self._shared[name] = self._build(splits, 0)
        return self._shared[name]

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run a step that reads records where the splits are read."""
        return call(self._mapper, work, *arguments)

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Update `store` only once, at the end of a block that builds many inputs."""
        deferred = self._deferred = list[Store]()
        try:
            yield
        finally:
            self.store, self._deferred = Store.union([self.store, *deferred]), None

    def _build(
        self, splits: Sequence[InputSplit], allowance: int, allows_edits: bool = False
    ) -> StoredCorpus:
        self._calls += 1
        found = self._scan(splits, allowance)
        fragments, rejects = found.fragments, list[Reject]()
        if (doubts := _doubts(found)) or found.faults:
            given = fragments, found.splits, found.faults, doubts
            fragments, rejects = self.call(_checked, *given, allowance, SeenIds(allows_edits))
        found.summary.warn()
        copying = Stage(copy_texts, waits_for_storage=not self.folder.is_local)
        stores = [*found.stores, *self._mapper(found.copies, copying)]
        for each in stores:
            self._stored.add(each.keys)
        if self._deferred is None:
            self.store = Store.union([self.store, *stores])
        else:
            self._deferred += stores
        return StoredCorpus(
            fragments, self.store, rejects=rejects, splits=found.splits, skipped=found.skipped
        )

    def _scan(self, splits: Sequence[InputSplit], allowance: int) -> _FirstPass:
        """Make the first pass, and stop at the first fault past the allowance."""
        items, records, texts = [], self.folder / "records", self.folder / "texts"
        for number, split in enumerate(splits):
            name = f"{self._calls}-{number:06}"
            items.append((split, records / name, texts / f"{name}.parquet", allowance))
        found, rows = _FirstPass(), 0
        progress, seen = Progress("Read input splits", len(items)), KeySet()
        on_done = (lambda _: progress.advance(1)) if len(items) >= _SPLITS_WORTH_PROGRESS else None
        stage = Stage(scan, waits_for_storage=not self.folder.is_local)
        scans = self._mapper(items, stage, on_done=on_done)
        for (split, _, file, _), own in zip(items, scans, strict=True):
            found.faults += ((split, position, reason) for position, reason in own.faults)
            if len(found.faults) > allowance:
                break
            found.fragments += (replace(f, first_row=rows + f.first_row) for f in own.fragments)
            found.splits.extend([split] * len(own.fragments))
            found.skipped.extend(Reject(split.where(at), why) for at, why in own.skipped)
            found.summary.update(own.summary)
            found.ids += own.ids
            found.has_ids |= any(map(len, own.ids)) and not getattr(split, "makes_ids", False)
            rows += own.rows
            keys = seen.add(own.keys[~self._stored.has(own.keys)])
            if own.texts and 0 < len(keys) == len(own.keys):
                found.stores.append(own.texts)
            elif own.texts or len(keys):
                found.copies.append((split, keys, file, own.texts))
        return found


def rejected(faults: Sequence[Fault], allowance: int, earlier: int = 0) -> list[Reject]:
    """Name the line of each fault, and raise for the first one past the allowance.

    `earlier` rejects have used some of it. Naming a line means reading the file up to it.
    """
    room = max(allowance - earlier, 0)
    if len(faults) > room:
        split, position, reason = faults[room]
        past = f". That is more bad records than the {allowance:,} allowed" if allowance else ""
        raise UserError(f"{split.where(position)}: {reason}{past}")
    return [Reject(split.where(position), reason) for split, position, reason in faults]


def _checked(
    fragments: Sequence[Fragment],
    splits: Sequence[InputSplit],
    faults: Sequence[Fault],
    doubts: _Doubts | None,
    allowance: int,
    seen: SeenIds,
) -> tuple[list[Fragment], list[Reject]]:
    """If any row has an id, each must have its own. The first of several keeps it."""
    checked, rejects = list(fragments), rejected(faults, allowance)
    numbers, repeated = doubts or ([], np.empty(0))
    for number in numbers:
        table, split = fragments[number].as_given(), splits[number]
        ids, lines = table["id"].fill_null("").to_pylist(), table["line"].to_pylist()
        doubtful = table["id"].is_null().to_numpy() | np.isin(keys_of(ids), repeated)
        kept = np.ones(len(ids), bool)
        for row in np.flatnonzero(doubtful):
            author = (table["authors"][row].as_py() or [None])[0]
            if reason := seen.fault(ids[row], author, split, lines[row]) if ids[row] else MISSING:
                rejects += rejected([(split, lines[row], reason)], allowance, len(rejects))
                kept[row] = False
        if not kept.all():
            checked[number] = fragments[number].only(kept)
    return checked, rejects


def _doubts(found: _FirstPass) -> _Doubts | None:
    """Return the fragments that may lack or repeat an id, by number, and the repeated hashes."""
    repeated = _repeated(found.ids)
    numbers = [
        number
        for number, (fragment, own) in enumerate(zip(found.fragments, found.ids, strict=True))
        if (found.has_ids and len(own) != fragment.rows) or np.isin(repeated, own).any()
    ]
    return (numbers, repeated) if numbers else None


def _repeated(hashes: list[np.ndarray]) -> np.ndarray:
    """Return the values that occur twice in some sorted arrays, copying few at a time."""
    passes = 1 + sum(map(len, hashes)) // _IDS_AT_ONCE
    edges = np.array([2**63 * n // passes for n in range(1, passes)], np.int64)
    cut = [np.split(each, np.searchsorted(each, edges)) for each in hashes]
    found = [np.empty(0, np.int64)]
    for spans in zip(*cut, strict=True):
        some = np.sort(np.concatenate(spans))
        found.append(some[1:][some[1:] == some[:-1]])
    return np.unique(np.concatenate(found))
