"""The vectors or matches of a search, read a shard at a time, and the warnings about them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from raypan.scoring import formats
from raypan.scoring.work_files import read_table
from raypan.search import matches, pooling
from raypan.search.accounts import Accounts
from raypan.storage.uri import Uri
from raypan.utils.notices import Code, JobCode, Notice
from raypan.utils.pipeline import prefetched

VECTORS = pa.schema([("id", pa.string()), ("vector", pa.list_(pa.float32()))])

_FILES_AT_ONCE = 4
_FEWEST_ALARMS = 1  # That the accounts at hand must be expected to raise, to show the rate.
_COUNTS = "flagged", "unjudged", "withheld", "also_known"


class SearchCode(Code):
    """Notices about how a search has treated its accounts. They have no subject."""

    EDITED = "later rows with the same id replaced {count:#post}"
    DISAGREEING = "the rows of {count:#account} differ in {column}, so the last value is kept"
    ALSO_KNOWN = (
        "{count:,} of the new accounts have the name of a known one, and an account is never its"
        " own candidate. If such names are not the same account's, make them differ"
    )


@dataclass(frozen=True)
class SearchResult(ABC):
    """Reading its rows adds their counts to `figures`."""

    name: ClassVar[str]  # Of its file.

    accounts: Mapping[str, Accounts]  # By their table's role.
    figures: dict[str, Any]
    schema: pa.Schema  # With the kept columns, each after `KEPT`.

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows in the order of the input's accounts, with at least `schema`'s columns."""

    def write(self, file: Uri) -> None:
        """Write the rows, in the format that the file's suffix names."""
        tables = (matches.published(each, self.schema) for each in self.tables())
        schema = matches.published(self.schema.empty_table(), self.schema).schema
        formats.write_tables(tables, schema, file)

    def write_left_out(self, file: Uri) -> bool:
        """List the rows that the model could not use. Return False, with no file, for none."""

        def rows() -> Iterator[dict[str, str]]:
            for role, accounts in self.accounts.items():
                for table in accounts.tables(["id", "left_out"]):
                    self.figures["left_out"] += len(own := left_out(role, table))
                    yield from own

        self.figures["left_out"] = 0
        formats.write_lines(rows(), file)
        if not self.figures["left_out"]:
            file.remove()
        return bool(self.figures["left_out"])


@dataclass(frozen=True)
class Vectors(SearchResult):
    name = "vectors"

    def tables(self) -> Iterator[pa.Table]:
        self.figures["unjudged"] = 0
        for table in self.accounts["input"].tables():
            self.figures["unjudged"] += table["vector"].null_count
            yield pooling.with_lists(table)


@dataclass(frozen=True)
class Matches(SearchResult):
    name = "matches"

    files: list[Uri] = field(default_factory=list)

    def tables(self) -> Iterator[pa.Table]:
        self.figures.update(dict.fromkeys(_COUNTS, 0))
        for table in prefetched(read_table, self.files, _FILES_AT_ONCE):
            counted(self.figures, table)
            yield table


def counted(figures: dict[str, Any], table: pa.Table) -> None:
    """Add the counts of some accounts' matches to a search's figures."""
    unjudged = table["candidate"].null_count
    flagged, also_known = (
        pc.count_distinct(table["number"].filter(table[name])).as_py()
        for name in ("match", "is_known")
    )
    withheld = len(table) - table["reason"].null_count - unjudged
    for name, count in zip(_COUNTS, (flagged, unjudged, withheld, also_known), strict=True):
        figures[name] = figures.get(name, 0) + count


def left_out(role: str, accounts: pa.Table) -> list[dict[str, str]]:
    """Return each row of these accounts whose text the model could not use."""
    has_any = pc.list_value_length(accounts["left_out"]).cast(pa.bool_())
    found = accounts.select(["id", "left_out"]).filter(has_any).to_pylist()
    return [{"table": role, "account": a["id"]} | row for a in found for row in a["left_out"]]


def notices(figures: Mapping[str, Any], left_out: object) -> list[Notice]:
    """Return the warnings about a result. `left_out` is where its unused texts are listed."""
    found, is_search = [], "top" in figures
    if count := figures.get("edited"):
        found.append(SearchCode.EDITED(count=count))
    for column, count in figures.get("disagreeing", {}).items():
        found.append(SearchCode.DISAGREEING(column=column, count=count))
    if count := figures.get("left_out"):
        found.append(JobCode.LEFT_OUT(count=count, where=left_out))
    if count := figures.get("unjudged"):
        found.append((JobCode.NO_CANDIDATE if is_search else JobCode.NO_VECTOR)(count=count))
    if not is_search:
        return found
    if count := figures.get("also_known"):
        found.append(SearchCode.ALSO_KNOWN(count=count))
    if figures["threshold"] is None:
        return [*found, JobCode.ONLY_RANKED(reason=matches.TOO_FEW)]
    if count := figures["withheld"]:
        found.append(JobCode.WITHHELD(count=count))
    if figures["evidence"] * figures["false_alarms"] < _FEWEST_ALARMS:
        found.append(JobCode.EXTRAPOLATED(count=figures["evidence"], rate=figures["false_alarms"]))
    return found
