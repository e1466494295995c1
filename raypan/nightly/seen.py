"""The rows of one input that have been answered, as hashes: a changed table doubles none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypan.corpus.parts import Part
from raypan.corpus.records import flat
from raypan.seeds import keys_of
from raypan.storage import Uri


@dataclass(frozen=True)
class Seen:
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # Sorted.
    contents: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def read(cls, file: Uri) -> Self:
        table = pq.ParquetFile(pa.BufferReader(file.existing().read())).read()
        return cls(table["id"].to_numpy(), table["content"].to_numpy())

    def write(self, file: Uri) -> None:
        with file.writing() as sink:
            table = pa.table({"id": self.ids, "content": self.contents})
            pq.write_table(table, sink, use_dictionary=False)

    def sift(self, parts: Sequence[Part]) -> tuple[list[Part], "Seen"]:
        """The rows that are new or changed, and what will have been seen with them."""
        fresh, ids, contents = [], [], []
        for part in parts:
            table = part.read()
            ids.append(keys_of(table["id"].to_pylist()))
            contents.append(_contents(table))
            is_new = np.ones(len(table), bool)
            if len(self.ids):
                rows = np.searchsorted(self.ids, ids[-1]).clip(max=len(self.ids) - 1)
                is_new = (self.ids[rows] != ids[-1]) | (self.contents[rows] != contents[-1])
            if is_new.all():
                fresh.append(part)
            elif is_new.any():
                file = part.file.parent / f"new-{part.file.name}"
                fresh.append(Part.write(file, table.filter(is_new)))
        every, latest = np.unique(np.concatenate([*ids, self.ids]), return_index=True)
        return fresh, Seen(every, np.concatenate([*contents, self.contents])[latest])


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
