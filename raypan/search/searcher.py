"""From stored rows to matches or vectors. The mapper says where each step runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from raypan.corpus.accounts import build
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.scoring.scorer import Scorer
from raypan.scoring.work_files import unwritten, write_table
from raypan.search import embedding, grouping, matches
from raypan.search.accounts import Accounts
from raypan.search.results import VECTORS, Matches, SearchResult, Vectors
from raypan.search.tiled import TiledSearch
from raypan.search.tiles import Strip
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Mapper, Stage

MOST_CANDIDATES = 1000

Table = TypeVar("Table", bound=Source | InMemory)


@dataclass(frozen=True)
class Search:
    """What a user asks for. Without `known`, it is a search for duplicates within one table."""

    known: Source | None = None
    top: int = 10
    false_alarms: float = 0.05

    def __post_init__(self) -> None:
        if not isinstance(self.top, int) or not 1 <= self.top <= MOST_CANDIDATES:
            raise UserError(f"top must be from 1 to {MOST_CANDIDATES:,}, not {self.top!r}")
        if not isinstance(rate := self.false_alarms, float | int) or not 0 < rate < 1:
            raise UserError(f"false_alarms must be between 0 and 1, not {rate!r}")


def tables_of(new: Table, known: Table | None) -> dict[str, Table]:
    """Return the tables by their roles. One that is given twice is searched for duplicates."""
    if isinstance(new, Source) and isinstance(known, Source):
        if known.uri.real == new.uri.real:
            return {"input": new}
        if known.uri.holds(new.uri) or new.uri.holds(known.uri):
            raise UserError(f"{known.uri}: the known accounts must be kept apart from {new.uri}")
    return {"input": new} if known is None else {"input": new, "known": known}


def read_accounts(table: Source, builder: CorpusBuilder) -> StoredCorpus:
    """Read a table's rows, and refuse a table that has none."""
    corpus = build(table, builder)
    if not len(corpus):
        raise UserError(f"{table.uri}: holds no texts")
    return corpus


def run(
    scorer: Scorer, corpora: Mapping[str, StoredCorpus], search: Search | None, work: Uri
) -> SearchResult:
    """Return the matches of the "input" corpus, or without a `search` its vectors.

    `work` is for this model alone, and what it holds already is not made again.
    """
    kind, embedded = "summaries" if search else "vectors", {}
    for role, corpus in corpora.items():
        folder = work / f"{role}-{kind}-{grouping.identity(corpus.fragments)}"
        embedded[role] = embedding.embed(scorer, corpus, folder, search is not None)
    accounts, new = {role: each.accounts for role, each in embedded.items()}, embedded["input"]
    figures: dict[str, Any] = grouping.added([each.figures for each in embedded.values()])
    figures["embedded"] = sum(each.count for each in embedded.values())
    if not search:
        figures["accounts"] = new.accounts.count
        return Vectors(accounts, figures, pa.schema([*VECTORS, *new.kept]))
    known, gpu = embedded.get("known", new), scorer.predictor.model.runtime.gpu
    folder = work / digest_of(new.accounts.folder.name, known.accounts.folder.name)
    found = find_matches(scorer.mapper, new.accounts, known.accounts, search, folder, gpu)
    schema = matches.schema_of(new.kept, known.kept)
    return replace(found, accounts=accounts, figures=found.figures | figures, schema=schema)


def find_matches(
    mapper: Mapper,
    new: Accounts,
    known: Accounts,
    search: Search,
    work: Uri,
    gpu: bool | None = None,
) -> Matches:
    """Find summarised accounts among the known ones. `work` is for these two tables alone."""
    found = TiledSearch(new, known, work, mapper, gpu).search(search.top, search.false_alarms)
    judge = matches.Judge(search.top, found.threshold.score, found.far)
    stem = digest_of(judge)
    files = [work / f"matches/{stem}-{n}.parquet" for n in range(len(found.strips))]
    items = unwritten(zip(found.strips, files, strict=True), lambda item: item[1])
    list(mapper(items, Stage(partial(_write_matches, judge, known))))
    asked = new.count, known.count, search.top, search.false_alarms
    return Matches({"input": new}, matches.figures(*asked, found.threshold), matches.SCHEMA, files)


def _write_matches(judge: matches.Judge, known: Accounts, item: tuple[Strip, Uri]) -> None:
    strip, file = item
    own = pa.concat_tables(each.read() for each in strip.queries)
    start, take = strip.queries[0].shards[0].start, partial(known.take, without=["code"])
    write_table(file, judge.matches(own, start, strip.candidates(), take))
