"""From rows to matches: group, embed, pool and search. The mapper says where each step runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from raypan.corpus.accounts import build
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.corpus.store import Store
from raypan.scoring.scorer import Scorer, read_stage
from raypan.scoring.work_files import unwritten
from raypan.search import passages
from raypan.search.accounts import Accounts, pool, pool_sample
from raypan.search.grouping import Input, identity
from raypan.search.index import Index
from raypan.search.matches import MatchWriter
from raypan.search.results import Matches, SearchResult, Vectors
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import Stage, call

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


def read_accounts(table: Source | InMemory, builder: CorpusBuilder) -> StoredCorpus:
    """Read a table's rows, and refuse a table that has none."""
    corpus = build(table, builder)
    if isinstance(table, Source) and not len(corpus):
        raise UserError(f"{table.uri}: holds no texts")
    return corpus


@dataclass(frozen=True)
class EmbeddedAccounts:
    accounts: dict[str, Accounts]  # By their table's role: "input", and perhaps "known".
    vectors: Store  # Of their passages.
    count: int  # The passages that had no vector yet.


@dataclass(frozen=True)
class Searcher:
    """Embeds and searches accounts. The vectors that `folder` holds already are not made again."""

    scorer: Scorer
    folder: Uri  # For this model alone.
    gpu: bool | None = None  # For the search itself, whatever the model runs on.

    def run(self, corpora: Mapping[str, StoredCorpus], search: Search | None) -> SearchResult:
        """Return the matches of the "input" corpus, or without a `search` its vectors."""
        inputs = {}
        for role, corpus in corpora.items():
            folder = self.folder / f"{role}-{identity(corpus.fragments)}"
            inputs[role] = Input(dict.fromkeys(corpus.fragments, ""), folder)
        embedded = self.embed(inputs, Store.union(each.store for each in corpora.values()))
        new = embedded.accounts["input"]
        if not search:
            return Vectors(embedded.accounts, {"accounts": new.count, "embedded": embedded.count})
        return self.search(embedded, embedded.accounts.get("known", new), search, self.folder)

    def embed(self, inputs: Mapping[str, Input], texts: Store) -> EmbeddedAccounts:
        """Group each input's rows into accounts, and give each account a vector."""
        mapper = self.scorer.mapper
        accounts, plan = call(mapper, passages.plan, inputs, texts, self.folder / "passages")
        scorer = self.scorer.with_workload(len(texts.keys))
        vectors = scorer.embed(plan, texts, passages.encode, passages.embed)
        missing = unwritten(shard for each in accounts.values() for shard in each.shards)
        list(mapper(missing, read_stage(pool, vectors)))
        return EmbeddedAccounts(accounts, vectors, plan.count)

    def search(
        self, embedded: EmbeddedAccounts, known: Accounts, search: Search, work: Uri
    ) -> Matches:
        """Find the input's accounts among the known ones. `work` is for this model's searches."""
        mapper, new = self.scorer.mapper, embedded.accounts["input"]
        for accounts in new, known:
            if not accounts.sample.file.exists():
                call(mapper, pool_sample, embedded.vectors, accounts)
        folder = work / digest_of(new.folder.name, known.folder.name)
        found = Index(new, known, folder, mapper, self.gpu).search(search.top, search.false_alarms)
        stem = digest_of(search.top, found.threshold)
        files = [folder / f"matches/{stem}-{n}.parquet" for n in range(len(found.strips))]
        items = unwritten(zip(found.strips, files, strict=True), lambda item: item[1])
        writer = MatchWriter(new, known, embedded.vectors, search.top, found.threshold)
        list(mapper(items, Stage(writer.write_matches)))
        figures = {
            "accounts": new.count,
            "known_accounts": known.count,
            "top": search.top,
            "false_alarms": search.false_alarms,
            "threshold": found.threshold,
            "evidence": found.evidence,
            "embedded": embedded.count,
        }
        return Matches(embedded.accounts, figures, files)
