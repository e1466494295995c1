"""The one shape that both tasks' data take: a run of texts, with a label between neighbours.

A verification pair is two texts and one label. A document of n paragraphs has n - 1 labels.
A text of known authorship is one text and no label.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.storage.stamps import stamp
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord
from raypan.utils.hashing import digest_of
from raypan.utils.notices import Notice

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "texts": pa.list_(pa.int64()),
        "topics": pa.list_(pa.string()),
        "authors": pa.list_(pa.string()),
        "works": pa.list_(pa.string()),
        "labels": pa.list_(pa.int8()),
        "line": pa.int64(),
    }
)


@dataclass(slots=True)
class Record:
    """A run of texts. `topics`, `authors` and `works` have one entry for each text, or are None."""

    id: str | None
    texts: Sequence[str]
    topics: Sequence[str | None] | None = None
    authors: Sequence[str | None] | None = None
    works: Sequence[str | None] | None = None
    labels: Sequence[int] | None = None
    keys: Sequence[int] | None = None  # In place of `texts`, for texts that are stored already.
    left_out: Mapping[str, int] | None = None  # Of its file, as in a `Document`.
    caveat: Notice | None = None


class Skipped(BadRecord):
    """A file that cannot be read, and that is reported as not read instead of stopping the job."""


@dataclass(frozen=True)
class Source:
    """An input as the user named it, with the options for reading it."""

    uri: Uri
    texts: Uri | None = None
    encoding: str = "utf-8"
    columns: Mapping[str, str] = field(default_factory=dict)
    split: str | None = None
    files: Sequence[str] | None = None  # Of a folder of documents: read these alone.
    is_split_implied: bool = False  # By the input's role, as `data.validation`, and not by a flag.
    pan_year: int | None = None  # Whose style-change format it is in.
    keep: Mapping[str, str] = field(default_factory=dict)  # Columns, by their names in the output.

    def stamp(self, labels: bool = False) -> str:
        """Return a hash that changes when any file does, or the way to read them."""
        beside = self.uri.parent.files() if labels and not self.uri.is_folder() else []
        truths = (self.uri.parent / name for name in beside if "truth" in name.lower())
        reading = self.encoding, sorted(self.columns.items()), self.split, self.files
        year = [self.pan_year] if self.pan_year else []
        keep = [list(self.keep.items())] if self.keep else []
        return digest_of(stamp(self.uri, self.texts, *truths), reading, *year, *keep)


@dataclass(frozen=True)
class Reject:
    """A record that was left out, under an allowance."""

    where: str
    reason: str


class InputSplit(Protocol):
    """The share of an input that one task reads. The same input always gives the same splits.

    One that `is_slow_to_read` is read only once. One that `makes_ids`, as a mailbox does,
    does not oblige the tables beside it to have ids. One that has columns to `keep` yields them
    from `kept()`, in the batches that `kept_cells` describes.
    """

    def records(self) -> Iterator[tuple[int, Record | BadRecord | pa.Table]]:
        """Yield each record, or what is wrong with it, after its position in the split.

        Many records whose texts are stored already may come at once, as a table.
        """

    def where(self, position: int) -> str:
        """Return the file and line of a position."""


def table_of(rows: Sequence[Mapping[str, object]]) -> pa.Table:
    """Return rows as a table of records."""
    return pa.Table.from_pylist(list(rows), schema=SCHEMA)


def flat(table: pa.Table, column: str) -> np.ndarray:
    """Return a list column's values, end to end."""
    return np.asarray(pc.list_flatten(table[column]).to_numpy())


def sizes(table: pa.Table) -> np.ndarray:
    """Return how many texts each record has."""
    return np.asarray(pc.list_value_length(table["texts"]).to_numpy(), dtype=np.int64)


def neighbours(table: pa.Table, column: str = "texts") -> np.ndarray:
    """Return a row for each label, with the column's values on its two sides, or None."""
    counts = sizes(table)
    values = flat(table, column)
    if table[column].null_count:
        known = np.repeat(table[column].is_valid().to_numpy(), counts)
        values, given = np.full(len(known), None), values
        values[known] = given
    left = np.delete(np.arange(len(values)), np.cumsum(counts) - 1)
    return np.stack([values[left], values[left + 1]], axis=1)


def owners(table: pa.Table) -> np.ndarray:
    """Return the row of each label's record."""
    return np.repeat(np.arange(len(table)), sizes(table) - 1)


def per_record(table: pa.Table, values: np.ndarray) -> pa.Array:
    """Regroup one value for each label as a list for each record."""
    offsets = np.concatenate([[0], np.cumsum(sizes(table) - 1)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(values))
