"""Checks the pieces of an input in parallel, and writes their records and distinct texts.

The first pass writes records, with a key in place of each text. The second writes each text from
the first piece that has it. The caller sees only keys and hashes of ids, never a text.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from raypan.corpus.parts import Part, joined
from raypan.corpus.records import Piece, Reject
from raypan.corpus.scanner import copy_texts, scan
from raypan.corpus.store import Store
from raypan.utils.errors import UserError
from raypan.utils.hashing import KeySet, keys_of
from raypan.utils.pipeline import Mapper, Stage, map_locally
from raypan.utils.progress import Progress
from raypan.utils.storage.uri import Uri

_IDS_AT_ONCE = 2**20
_PIECES_WORTH_PROGRESS = 8


@dataclass(frozen=True)
class Staged:
    parts: list[Part]
    pieces: list[Piece]  # Where each part came from.
    rejects: list[Reject] = field(default_factory=list)

    def table(self) -> pa.Table:
        return joined(self.parts)


class Stager:
    """Stages any number of inputs into one folder, where they share their texts.

    `allowance` is how many bad records one input may have.
    """

    def __init__(self, folder: Uri, mapper: Mapper = map_locally, allowance: int = 0) -> None:
        self.folder, self.store, self.allowance = folder, Store.union([]), allowance
        self._mapper, self._stored = mapper, KeySet()
        self._deferred: list[Store] | None = None
        self._calls = 0
        self._shared: dict[object, Staged] = {}

    def stage(self, pieces: Sequence[Piece]) -> Staged:
        return self._stage(pieces, self.allowance)

    def stage_shared(self, name: object, pieces: Sequence[Piece]) -> Staged:
        """What several inputs refer to: it is read once, and may have no bad record."""
        if name not in self._shared:
            self._shared[name] = self._stage(pieces, 0)
        return self._shared[name]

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

    def _stage(self, pieces: Sequence[Piece], allowance: int) -> Staged:
        self._calls += 1
        names = [f"{self._calls}-{number:06}" for number in range(len(pieces))]
        stems = (self.folder / "records" / name for name in names)
        items = [(piece, stem, allowance) for piece, stem in zip(pieces, stems, strict=True)]
        staged, rows, ids, owned = Staged([], []), 0, list[np.ndarray](), []
        progress, seen = Progress("Read pieces", len(items)), KeySet()
        for piece, found in zip(pieces, self._mapper(items, Stage(scan)), strict=True):
            for position, reason in found.faults:
                _reject(staged, Reject(piece.where(position), reason), allowance)
            staged.parts.extend(replace(p, first_row=rows + p.first_row) for p in found.parts)
            staged.pieces.extend([piece] * len(found.parts))
            rows += found.rows
            ids += found.ids
            owned.append(seen.add(found.keys[~self._stored.has(found.keys)]))
            if len(items) >= _PIECES_WORTH_PROGRESS:
                progress.advance(1)
        _check_ids(staged, ids, allowance)
        copies = [
            (piece, keys, self.folder / "texts" / f"{name}.parquet")
            for piece, keys, name in zip(pieces, owned, names, strict=True)
            if len(keys)
        ]
        self.adopt(*self._mapper(copies, Stage(copy_texts)))
        return staged


def _reject(staged: Staged, reject: Reject, allowance: int) -> None:
    if len(staged.rejects) == allowance:
        past = f". That is more bad records than the {allowance:,} allowed" if allowance else ""
        raise UserError(f"{reject.where}: {reject.reason}{past}")
    staged.rejects.append(reject)


def _check_ids(staged: Staged, hashes: list[np.ndarray], allowance: int) -> None:
    """If any record has an id, each must have its own. The first of several keeps it."""
    given, repeated = sum(map(len, hashes)), _repeated(hashes)
    first: dict[str, tuple[Piece, int]] = {}
    for number, (part, piece) in enumerate(zip(staged.parts, staged.pieces, strict=True)):
        if not given or (
            len(hashes[number]) == part.rows and not np.isin(repeated, hashes[number]).any()
        ):
            continue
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
            staged.parts[number] = Part.write(file, table.filter(kept))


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
