"""Hashes of the answered rows, so that no row of a changed or copied table is scored twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.fragments import Fragment
from raypan.corpus.records import flat
from raypan.scoring.work_files import read_table, write_table
from raypan.storage.uri import Uri
from raypan.utils.hashing import KeySet, keys_of
from raypan.utils.pipeline import prefetched

_FILES_AT_ONCE = 4
_EMPTY = np.empty(0, np.int64)


@dataclass(frozen=True)
class Rows:
    """The hashes of an input's current rows, in order."""

    fragments: Sequence[Fragment]
    ids: np.ndarray
    contents: np.ndarray
    are_numbered: bool  # They came without ids.

    @classmethod
    def of(cls, fragments: Sequence[Fragment]) -> Self:
        ids, contents, are_numbered = [_EMPTY], [_EMPTY], False
        for fragment in fragments:
            table = fragment.as_given()
            are_numbered |= bool(table["id"].null_count)
            ids.append(keys_of(fragment.numbered(table)["id"].to_pylist()))
            contents.append(_contents(table))
        return cls(fragments, np.concatenate(ids), np.concatenate(contents), are_numbered)

    @property
    def keys(self) -> np.ndarray:
        return _keys(self.ids, self.contents)

    def answered_in(self, answered: KeySet) -> np.ndarray:
        """Return which rows were answered under another input's name.

        Two tables without ids may share a numbered row by chance. One counts as a copy of the other
        only if their first rows match, or most of their rows do.
        """
        found = answered.has(self.keys)
        is_chance = self.are_numbered and not found[0] and found.mean() <= 0.5
        return found & (not is_chance)

    def only(self, mask: np.ndarray) -> list[Fragment]:
        found, start = [], 0
        for fragment in self.fragments:
            own, start = mask[start : start + fragment.rows], start + fragment.rows
            if own.all() and fragment.rows:
                found.append(fragment)
            elif own.any():
                file = fragment.file.parent / f"new-{fragment.file.name}"
                found.append(Fragment.write(file, fragment.with_kept(fragment.read()).filter(own)))
        return found


@dataclass(frozen=True)
class RowHashes:
    """For each id that an input has ever had, the hash of its latest content."""

    ids: np.ndarray  # Sorted.
    contents: np.ndarray

    @classmethod
    def read(cls, file: Uri) -> Self:
        table = read_table(file.existing())
        return cls(table["id"].to_numpy(), table["content"].to_numpy())

    def write(self, file: Uri) -> None:
        write_table(file, pa.table({"id": self.ids, "content": self.contents}))

    def compare(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows have a new id, and which have other texts under an old one."""
        if not len(self.ids):
            return np.ones(len(rows.ids), bool), np.zeros(len(rows.ids), bool)
        places = np.searchsorted(self.ids, rows.ids).clip(max=len(self.ids) - 1)
        is_new = self.ids[places] != rows.ids
        return is_new, ~is_new & (self.contents[places] != rows.contents)

    def plus(self, rows: Rows) -> "RowHashes":
        every, latest = np.unique(np.concatenate([rows.ids, self.ids]), return_index=True)
        return RowHashes(every, np.concatenate([rows.contents, self.contents])[latest])


NO_HASHES = RowHashes(_EMPTY, _EMPTY)


def answered_among(tonight: Iterable[Rows], files: Iterable[Uri]) -> KeySet:
    """Return those of tonight's rows that are in these files, which it loads a few at a time."""
    wanted, found = KeySet(), KeySet()
    wanted.add(np.unique(np.concatenate([_EMPTY, *(each.keys for each in tonight)])))

    def shared(file: Uri) -> np.ndarray:
        seen = RowHashes.read(file)
        keys = _keys(seen.ids, seen.contents)
        return np.unique(keys[wanted.has(keys)])

    for keys in prefetched(shared, files, _FILES_AT_ONCE):
        found.add(keys)
    return found


def _keys(ids: np.ndarray, contents: np.ndarray) -> np.ndarray:
    return np.asarray(ids ^ (contents * 3))


def _contents(table: pa.Table) -> np.ndarray:
    """A hash of each row's texts and topics, in their order."""
    topics = pc.list_flatten(table["topics"]).combine_chunks().dictionary_encode()
    named = pa.array(keys_of(topics.dictionary.to_pylist())).take(topics.indices).fill_null(0)
    total = np.zeros(len(table), np.int64)
    for column, keys, odd in ("texts", flat(table, "texts"), 1), ("topics", named.to_numpy(), 3):
        owners = pc.list_parent_indices(table[column]).to_numpy()
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        np.add.at(total, owners, keys * (4 * places + odd))
    return total
