"""A corpus on storage, for scoring in shards, and with its records in memory, for training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading.inventory import ReadReport
from raypan.corpus.records import SCHEMA, InputSplit, Record, Reject, flat
from raypan.corpus.store import Store
from raypan.utils.hashing import digest_of, key_of
from raypan.utils.pipeline import chunks


@dataclass(frozen=True)
class Corpus:
    """Problems (`records`) and single texts with their authors (`known`), over a text store."""

    records: pa.Table
    store: Store
    known: pa.Table = field(default_factory=SCHEMA.empty_table)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def labels(self) -> np.ndarray:
        return flat(self.records, "labels")

    def with_records(self, records: pa.Table) -> Self:
        return replace(self, records=records)

    def subset(self, mask: np.ndarray) -> Self:
        return self.with_records(self.records.filter(mask))

    def sample(self, count: int, rng: np.random.Generator) -> Self:
        return self.subset(rng.permutation(len(self)) < count)

    def read(self, table: pa.Table | None = None) -> list[Record]:
        """Return some records, or all, with their texts."""
        table = self.records if table is None else table
        texts = iter(self.store.texts(flat(table, "texts")))
        return [
            Record(
                row["id"],
                [next(texts) for _ in row["texts"]],
                row["topics"],
                row["authors"],
                row["works"],
                row["labels"],
            )
            for row in table.to_pylist()
        ]

    def batches(self, size: int = 256) -> Iterator[list[Record]]:
        return map(self.read, chunks(self.records, size))

    def keys(self) -> np.ndarray:
        """Return the keys of the distinct texts."""
        return np.union1d(flat(self.records, "texts"), flat(self.known, "texts"))

    def authors(self) -> dict[int, str | None]:
        """Return each text's author by its key, from the first record that names the authors."""
        table = self.known if len(self.known) else self.records
        table = table.filter(table["authors"].is_valid())
        keys, firsts = np.unique(flat(table, "texts"), return_index=True)
        return dict(zip(keys.tolist(), flat(table, "authors")[firsts], strict=True))

    def sample_texts(self, count: int, rng: np.random.Generator) -> list[str]:
        return self.store.texts(rng.permutation(self.keys())[:count])

    def fingerprint(self) -> str:
        """Return a hash of the texts and labels, whatever the files' order, names or format."""
        return digest_of([sorted(identities(table)) for table in (self.records, self.known)])


@dataclass(frozen=True)
class StoredCorpus:
    """A corpus whose records are in fragments on storage."""

    fragments: Sequence[Fragment]
    store: Store
    known: Sequence[Fragment] = ()
    rejects: Sequence[Reject] = ()
    read_report: ReadReport = field(default_factory=ReadReport)
    # A builder gives these two: where each fragment came from, and the files that it left out.
    splits: Sequence[InputSplit] = ()
    skipped: Sequence[Reject] = ()

    def __len__(self) -> int:
        return sum(fragment.rows for fragment in self.fragments)

    def fingerprint(self) -> str:
        return digest_of([fragment.digest for fragment in self.fragments])

    def load(self) -> Corpus:
        """Read the records, in an order that follows from their content and not from a file's."""
        records, known = joined(self.fragments), joined(self.known)
        return Corpus(_canonical(records), self.store, _canonical(known))


def identities(table: pa.Table) -> list[int]:
    """Return a hash of what each record says."""
    content = table.drop_columns(["id", "line"])
    return [key_of(repr(row)) for some in chunks(content, 4096) for row in some.to_pylist()]


def _canonical(table: pa.Table) -> pa.Table:
    ranked = table.append_column("identity", pa.array(identities(table), pa.int64()))
    ordered = ranked.sort_by([("identity", "ascending"), ("id", "ascending")])
    return ordered.drop_columns("identity").combine_chunks()
