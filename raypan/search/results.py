"""The vectors or matches of a search, read a shard at a time from its work folder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.scoring import formats
from raypan.scoring.work_files import read_arrays, read_table
from raypan.search import matches
from raypan.search.accounts import Accounts
from raypan.storage.uri import Uri
from raypan.utils.notices import JobCode, Notice
from raypan.utils.pipeline import prefetched

_FILES_AT_ONCE = 4
_FEWEST_ALARMS = 1  # That the accounts at hand must be expected to raise, to show the rate.


@dataclass(frozen=True)
class SearchResult(ABC):
    """Reading its rows adds their counts to `figures`."""

    name: ClassVar[str]  # Of its file.
    schema: ClassVar[pa.Schema]

    accounts: Mapping[str, Accounts]  # Those that were embedded, by their table's role.
    figures: dict[str, Any]

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows in the order of the input's accounts, with at least `schema`'s columns."""

    def left_out(self) -> Iterator[dict[str, str]]:
        """Yield each row whose text the model could not use."""
        self.figures["left_out"] = 0
        read = partial(read_table, columns=["id", "left_out"])
        for role, accounts in self.accounts.items():
            for details in prefetched(read, (s.details for s in accounts.shards), _FILES_AT_ONCE):
                has_any = pc.list_value_length(details["left_out"]).cast(pa.bool_())
                for account in details.filter(has_any).to_pylist():
                    self.figures["left_out"] += len(account["left_out"])
                    for row in account["left_out"]:
                        yield {"table": role, "account": account["id"]} | row

    def write_left_out(self, file: Uri) -> bool:
        """List the rows that the model could not use. Return False, with no file, for none."""
        formats.write_lines(self.left_out(), file)
        if not self.figures["left_out"]:
            file.remove()
        return bool(self.figures["left_out"])


@dataclass(frozen=True)
class Vectors(SearchResult):
    name = "vectors"
    schema = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32())})

    def tables(self) -> Iterator[pa.Table]:
        self.figures["unjudged"] = 0
        for shard in self.accounts["input"].shards:
            arrays, names = read_arrays(shard.file), read_table(shard.details, ["id"])["id"]
            rows = arrays["vectors"]
            self.figures["unjudged"] += len(shard) - len(rows)
            ends = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
            vectors = pa.ListArray.from_arrays(ends, rows.ravel())
            yield pa.table(
                [names.take(arrays["numbers"] - shard.start), vectors], schema=self.schema
            )


@dataclass(frozen=True)
class Matches(SearchResult):
    name = "matches"
    schema = matches.SCHEMA

    files: list[Uri]

    def tables(self) -> Iterator[pa.Table]:
        self.figures.update(flagged=0, unjudged=0, withheld=0)
        for table in prefetched(read_table, self.files, _FILES_AT_ONCE):
            flagged = table.filter(table["match"]).group_by(["source", "id"]).aggregate([])
            unjudged = table["candidate"].null_count
            self.figures["flagged"] += len(flagged)
            self.figures["unjudged"] += unjudged
            self.figures["withheld"] += len(table) - table["reason"].null_count - unjudged
            yield table


def notices(figures: Mapping[str, Any], left_out: object) -> list[Notice]:
    """Return the warnings about a result. `left_out` is where its unused texts are listed."""
    found, is_search = [], "top" in figures
    if count := figures.get("left_out"):
        found.append(JobCode.LEFT_OUT(count=count, where=left_out))
    if count := figures.get("unjudged"):
        found.append((JobCode.NO_CANDIDATE if is_search else JobCode.NO_VECTOR)(count=count))
    if not is_search:
        return found
    if figures["threshold"] is None:
        return [*found, JobCode.ONLY_RANKED(reason=matches.TOO_FEW)]
    if count := figures["withheld"]:
        found.append(JobCode.WITHHELD(count=count))
    if figures["evidence"] * figures["false_alarms"] < _FEWEST_ALARMS:
        found.append(JobCode.EXTRAPOLATED(count=figures["evidence"], rate=figures["false_alarms"]))
    return found
