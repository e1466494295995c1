"""Checks the pieces of an input in parallel, and writes their records and distinct texts.

The first pass writes records, with a key in place of each text. The second writes each text from
the first piece that has it; a piece that is slow to read keeps its texts in the first pass instead.
The caller sees only keys and hashes of ids, never a text.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.records import InputSplit, Reject
from raypan.corpus.scanner import copy_texts, scan
from raypan.corpus.store import Store
from raypan.documents.summary import Summary
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import KeySet, keys_of
from raypan.utils.pipeline import Mapper, Stage, call, map_locally
from raypan.utils.progress import Progress

_IDS_AT_ONCE = 2**20
_PIECES_WORTH_PROGRESS = 8

T = TypeVar("T")
_Fault = tuple[InputSplit, int, str]
_Doubts = tuple[list[int], np.ndarray]


@dataclass(frozen=True)
class Staged:
    parts: list[Fragment]
    pieces: list[InputSplit]  # Where each part came from.
    rejects: list[Reject] = field(default_factory=list)
    skipped: list[Reject] = field(default_factory=list)  # They need no allowance.

    def table(self) -> pa.Table:
        return joined(self.parts)


@dataclass
class _FirstPass:
    staged: Staged
    faults: list[_Fault] = field(default_factory=list)
    ids: list[np.ndarray] = field(default_factory=list)  # For each part, their hashes.
    stores: list[Store] = field(default_factory=list)  # The texts that are written already.
    copies: list[Any] = field(default_factory=list)  # The items of the second pass.
    summary: Summary = field(default_factory=Summary)


class CorpusBuilder:
    """Stages any number of inputs into one folder, where they share their texts.

    `allowance` is how many bad records one input may have.
    """

    def __init__(self, folder: Uri, mapper: Mapper = map_locally, allowance: int = 0) -> None:
        self.folder, self.store, self.allowance = folder, Store.union([]), allowance
        self._mapper, self._stored = mapper, KeySet()
        self._deferred: list[Store] | None = None
        self._calls = 0
        self._shared: dict[object, Staged] = {}

    def stage(self, pieces: Sequence[InputSplit]) -> Staged:
        return self._stage(pieces, self.allowance)

    def stage_shared(self, name: object, pieces: Sequence[InputSplit]) -> Staged:
        """What several inputs refer to: it is read once, and may have no bad record."""
        if name not in self._shared:
            self._shared[name] = self._stage(pieces, 0)
        return self._shared[name]

    def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """For a step that reads records: it runs where the pieces are read."""
        return call(self._mapper, work, *arguments)

    def adopt(self, *stores: Store) -> None:
        for each in stores:
            self._stored.add(each.keys)
        if self._deferred is None:
            self.store = Store.union([self.store, *stores])
        else:
            self._deferred += stores

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """For many inputs in a row: `store` takes in their texts once, at the end."""
        deferred = self._deferred = list[Store]()
        try:
            yield
        finally:
            self.store, self._deferred = Store.union([self.store, *deferred]), None

    def _stage(self, pieces: Sequence[InputSplit], allowance: int) -> Staged:
        self._calls += 1
        found = self._scan(pieces, allowance)
        staged, doubts = found.staged, _doubts(found.staged, found.ids)
        if found.faults or doubts:
            staged = self.call(_rejected, staged, found.faults, doubts, allowance)
        found.summary.warn()
        copying = Stage(copy_texts, waits_for_storage=not self.folder.is_local)
        self.adopt(*found.stores, *self._mapper(found.copies, copying))
        return staged

    def _scan(self, pieces: Sequence[InputSplit], allowance: int) -> _FirstPass:
        """It stops at the first fault past the allowance."""
        names = (f"{self._calls}-{number:06}" for number in range(len(pieces)))
        items = [
            (
                piece,
                self.folder / f"records/{name}",
                self.folder / f"texts/{name}.parquet",
                allowance,
            )
            for piece, name in zip(pieces, names, strict=True)
        ]
        found, rows = _FirstPass(Staged([], [])), 0
        progress, seen = Progress("Read pieces", len(items)), KeySet()
        scans = self._mapper(items, Stage(scan, waits_for_storage=not self.folder.is_local))
        for (piece, _, file, _), own in zip(items, scans, strict=True):
            found.faults += ((piece, position, reason) for position, reason in own.faults)
            if len(found.faults) > allowance:
                break
            found.staged.parts.extend(replace(p, first_row=rows + p.first_row) for p in own.parts)
            found.staged.pieces.extend([piece] * len(own.parts))
            found.staged.skipped.extend(Reject(piece.where(at), why) for at, why in own.skipped)
            found.summary.update(own.summary)
            found.ids += own.ids
            rows += own.rows
            keys = seen.add(own.keys[~self._stored.has(own.keys)])
            if own.texts and 0 < len(keys) == len(own.keys):
                found.stores.append(own.texts)
            elif own.texts or len(keys):
                found.copies.append((piece, keys, file, own.texts))
            if len(items) >= _PIECES_WORTH_PROGRESS:
                progress.advance(1)
        return found


def _rejected(
    staged: Staged, faults: Sequence[_Fault], doubts: _Doubts | None, allowance: int
) -> Staged:
    """Naming a line means reading the file up to it."""
    staged = Staged(list(staged.parts), staged.pieces, skipped=staged.skipped)
    for piece, position, reason in faults:
        _reject(staged, Reject(piece.where(position), reason), allowance)
    if doubts:
        _check_ids(staged, *doubts, allowance)
    return staged


def _reject(staged: Staged, reject: Reject, allowance: int) -> None:
    if len(staged.rejects) == allowance:
        past = f". That is more bad records than the {allowance:,} allowed" if allowance else ""
        raise UserError(f"{reject.where}: {reject.reason}{past}")
    staged.rejects.append(reject)


def _doubts(staged: Staged, hashes: list[np.ndarray]) -> _Doubts | None:
    """The numbers of the parts that may lack or repeat an id, and the hashes that are repeated."""
    if not any(map(len, hashes)):
        return None
    repeated = _repeated(hashes)
    numbers = [
        number
        for number, (part, own) in enumerate(zip(staged.parts, hashes, strict=True))
        if len(own) != part.rows or np.isin(repeated, own).any()
    ]
    return (numbers, repeated) if numbers else None


def _check_ids(staged: Staged, numbers: list[int], repeated: np.ndarray, allowance: int) -> None:
    """If any record has an id, each must have its own. The first of several keeps it."""
    first: dict[str, tuple[InputSplit, int]] = {}
    for number in numbers:
        part, piece = staged.parts[number], staged.pieces[number]
        table = part.as_given()
        ids, lines = table["id"].fill_null("").to_pylist(), table["line"].to_pylist()
        doubtful = table["id"].is_null().to_numpy() | np.isin(keys_of(ids), repeated)
        kept = np.ones(len(ids), bool)
        for row in np.flatnonzero(doubtful):
            id_, reason = ids[row], '"id" is missing, and other rows have one'
            if id_ in first:
                reason = f"the id {id_!r} is repeated from {first[id_][0].where(first[id_][1])}"
            elif id_:
                first[id_] = piece, lines[row]
                continue
            _reject(staged, Reject(piece.where(lines[row]), reason), allowance)
            kept[row] = False
        if not kept.all():
            file = part.file.parent / f"kept-{part.file.name}"
            staged.parts[number] = Fragment.write(file, table.filter(kept))


def _repeated(hashes: list[np.ndarray]) -> np.ndarray:
    """The values that occur twice in some sorted arrays. It copies few of them at a time."""
    passes = 1 + sum(map(len, hashes)) // _IDS_AT_ONCE
    edges = np.array([2**63 * n // passes for n in range(1, passes)], np.int64)
    cut = [np.split(each, np.searchsorted(each, edges)) for each in hashes]
    found = [np.empty(0, np.int64)]
    for spans in zip(*cut, strict=True):
        some = np.sort(np.concatenate(spans))
        found.append(some[1:][some[1:] == some[:-1]])
    return np.unique(np.concatenate(found))
