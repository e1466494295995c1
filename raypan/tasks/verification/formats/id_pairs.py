"""Pairs that name their texts by id. The texts are stored apart, and do not travel with them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import is_normalized, normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.input_splits import parsed
from raypan.corpus.reading.slices import RowBatch, Slice
from raypan.corpus.records import SCHEMA, Record
from raypan.utils.errors import BadRecord
from raypan.utils.hashing import key_of, keys_of

_SIDES = ("id1", "id2")

Labeller = Callable[[Row], tuple[int, list[str | None] | None]]


@dataclass(frozen=True)
class _Texts:
    """The table of texts without the texts, sorted by the hashes of the ids."""

    hashes: np.ndarray
    columns: Mapping[str, pa.Array]

    def rows(self, hashes: Any) -> np.ndarray | None:
        rows = np.searchsorted(self.hashes, hashes)
        known = len(self.hashes) and (self.hashes.take(rows, mode="clip") == hashes).all()
        return rows if known else None


@lru_cache(maxsize=1)
def _texts(fragments: tuple[Fragment, ...]) -> _Texts:
    table = joined(fragments)
    ids = table["id"].to_pylist()
    # An accent may be composed in one file and not in the other. The id as typed comes first.
    odd = [row for row, id_ in enumerate(ids) if not is_normalized("NFC", id_)]
    hashes = keys_of([*ids, *(normalize("NFC", ids[row]) for row in odd)])
    order = np.argsort(hashes, kind="stable")
    rows = np.concatenate([np.arange(len(ids)), np.array(odd, int)])[order]
    names = "texts", "topics", "authors"
    columns = {name: pc.list_flatten(table[name]).combine_chunks().take(rows) for name in names}
    return _Texts(hashes[order], columns)


@dataclass(frozen=True)
class IdPairs:
    """An input split of pairs. An unusual block is read row by row, to name the fault."""

    slice: Slice
    texts: tuple[Fragment, ...]
    label: Labeller | None

    def records(self) -> Iterator[tuple[int, Record | BadRecord | pa.Table]]:
        texts = _texts(self.texts)
        for block in self.slice.blocks():
            if block.columns and not self.label and (table := _at_once(block, texts)) is not None:
                yield block.positions[0], table
            else:
                yield from parsed(block.rows, lambda row: self._one(row, texts))

    def where(self, position: int) -> str:
        return self.slice.where(position)

    def _one(self, row: Row, texts: _Texts) -> Record:
        rows = []
        for id_ in (fields.name(row, side) for side in _SIDES):
            spellings = (texts.rows(key_of(each)) for each in (id_, normalize("NFC", id_)))
            if (found := next((each for each in spellings if each is not None), None)) is None:
                raise BadRecord(f"the table of texts has no id {id_!r}")
            rows.append(int(found))
        keys, topics, authors = ([own[n].as_py() for n in rows] for own in texts.columns.values())
        record = Record(fields.optional_name(row, "id"), (), topics, keys=keys)
        if self.label:
            label, record.authors = self.label({**row, "authors": authors})
            record.labels = [label]
        return record


def _at_once(block: RowBatch, texts: _Texts) -> pa.Table | None:
    count, given = len(block.positions), block.columns or {}
    ids, *sides = (fields.names(given.get(name, pa.nulls(count))) for name in ("id", *_SIDES))
    if ids is None or any(side is None or side.null_count for side in sides):
        return None
    both = pa.concat_arrays(sides).dictionary_encode()
    if (found := texts.rows(keys_of(both.dictionary.to_pylist()))) is None:
        return None
    rows = found[both.indices.to_numpy()].reshape(2, -1).T.ravel()
    offsets = pa.array(np.arange(0, 2 * count + 1, 2, dtype=np.int32))
    columns: dict[str, Sequence[Any]] = {each.name: pa.nulls(count, each.type) for each in SCHEMA}
    for name in "texts", "topics":
        columns[name] = pa.ListArray.from_arrays(offsets, texts.columns[name].take(rows))
    return pa.table(columns | {"id": ids, "line": block.positions}, SCHEMA)
