"""The kinds of `InputSplit`: a slice of a table, some text files, and a bundle of small splits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.reading import kept_cells
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.kept_cells import Keep
from raypan.corpus.reading.slices import Slice
from raypan.corpus.records import SCHEMA, InputSplit, Record
from raypan.storage.archives import Member
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord
from raypan.utils.pipeline import prefetched

_MOST_FILES, _MOST_BYTES = 256, 4 * 2**20
_REQUESTS_AT_ONCE = 32
_POSITIONS = 2**40  # Each split of a bundle gets a range of this many positions.

T = TypeVar("T")


def parsed(
    items: Iterable[tuple[int, Any]], parse: Callable[[Any], T]
) -> Iterator[tuple[int, T | BadRecord]]:
    """Yield each position with its parsed item, or with what is wrong with it."""
    for position, item in items:
        try:
            yield position, item if isinstance(item, BadRecord) else parse(item)
        except BadRecord as error:
            yield position, error


@dataclass(frozen=True)
class Parsed:
    """A slice of a table, with a record for each row."""

    slice: Slice
    parse: Callable[[Row], Record]

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        return parsed(self.slice.rows(), self.parse)

    def where(self, position: int) -> str:
        return self.slice.where(position)


@dataclass(frozen=True)
class Files:
    """Text files, with a record for each. Each item has a `file`."""

    items: Sequence[Any]
    read: Callable[[Any], Record]
    is_costly: bool = False  # To parse, as documents are.

    @property
    def is_slow_to_read(self) -> bool:
        """Return whether to store the texts in the first pass, and so read the files only once."""
        return self.is_costly or self._is_remote

    @property
    def _is_remote(self) -> bool:
        """Each file costs a request, so many are read at a time."""
        return not (self.items[0].file.is_local or isinstance(self.items[0].file, Member))

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        items = enumerate(self.items, 1)
        if not self._is_remote:
            return parsed(items, self.read)
        return prefetched(lambda item: next(parsed([item], self.read)), items, _REQUESTS_AT_ONCE)

    def where(self, position: int) -> str:
        return str(self.items[position - 1].file)


class Sliced(InputSplit, Protocol):
    @property
    def slice(self) -> Slice: ...


@dataclass(frozen=True)
class Bundle:
    """Tables as one split, with any kept columns. Alone, a small one costs a task and two files."""

    splits: Sequence[Sliced]
    keep: Keep = field(default_factory=dict)

    def kept(self) -> Iterator[pa.Table]:
        for number, split in enumerate(self.splits):
            for batch in kept_cells.batches(split.slice, self.keep):
                yield batch.set_column(0, "line", pc.add(batch["line"], number * _POSITIONS))

    def records(self) -> Iterator[tuple[int, Record | BadRecord | pa.Table]]:
        for number, split in enumerate(self.splits):
            start = number * _POSITIONS
            for position, record in split.records():
                if isinstance(record, pa.Table):
                    lines = pc.add(record["line"], start)
                    record = record.set_column(SCHEMA.get_field_index("line"), "line", lines)
                yield start + position, record

    def where(self, position: int) -> str:
        number, own = divmod(position, _POSITIONS)
        return self.splits[number].where(own)


def file_of(split: InputSplit, position: int) -> Uri | None:
    """Return the table or the mailbox that holds a split's record."""
    if isinstance(split, Bundle):
        return split.splits[position // _POSITIONS].slice.uri
    return split.slice.uri if isinstance(split, Parsed) else getattr(split, "file", None)


def bundled(splits: Iterable[Sliced], keep: Keep | None = None) -> list[InputSplit]:
    """Group small splits, keeping their order. Slices of one file are never grouped."""
    groups: list[list[Sliced]] = []
    total = 0
    for split in splits:
        size = split.slice.uri.entry().size or 0
        last = groups[-1] if groups else None
        fits = last and len(last) < _MOST_FILES and total + size <= _MOST_BYTES
        if last and fits and last[-1].slice.uri != split.slice.uri:
            last.append(split)
            total += size
        else:
            groups.append([split])
            total = size
    return [Bundle(group, keep or {}) if keep or group[1:] else group[0] for group in groups]
