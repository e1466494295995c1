"""A night that searches: its new accounts among known ones, whose vectors are kept."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from raypan import documents
from raypan.core.text_vectors import embedder_of
from raypan.corpus import accounts
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading.inventory import NotRead
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.nightly import arrivals
from raypan.scoring.nightly.arrivals import Arrival
from raypan.scoring.nightly.batch import ORIGIN, Batch, Outcome, with_columns
from raypan.scoring.nightly.job import NightlyJob
from raypan.scoring.nightly.ledger import FOLDER, Entry, History, Ledger
from raypan.scoring.output import MODEL_WORK
from raypan.scoring.session import Session
from raypan.search import results, searcher
from raypan.search.matches import SCHEMA
from raypan.search.results import SearchResult
from raypan.search.searcher import Search, read_accounts
from raypan.storage import ownership
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.notices import Notice
from raypan.utils.pipeline import call

_SCHEMA = pa.schema([*SCHEMA, *ORIGIN.items()])
_KNOWN = "known-[0-9a-f]{16}"
_FINISHED, _LEFT_OUT = "accounts.json", "_left_out"


class NightlySearch(NightlyJob):
    """Searches the accounts that have new rows in a folder."""

    def __init__(self, session: Session, search: Search) -> None:
        super().__init__(session)
        assert search.known
        self.search, self.known = search, search.known
        self.task_name, self.unit = "search", "texts"
        self.layout = _WithMailboxes(self.layout)
        self.lists.append(_LEFT_OUT)
        self.vectors = self.options.out / FOLDER / "vectors"
        embedder_of(session.predictor)
        for other in self.options.source.uri, self.options.out:
            if other.holds(known := self.known.uri) or known.holds(other):
                raise UserError(f"{known}: the known accounts must be kept apart from {other}")
        ownership.check_folder(self.vectors)

    def new_batch(self, ledger: Ledger, history: History, scratch: Uri, outcome: Outcome) -> Batch:
        return _SearchBatch(ledger, history, self.session.scorer, scratch, outcome, self)

    def notices(self, outcome: Outcome) -> list[Notice]:
        return results.notices(outcome.search, self.options.out / _LEFT_OUT)


@dataclass(frozen=True)
class _WithMailboxes:
    """The layout of an inbox that may hold mailboxes beside its tables."""

    tables: arrivals.Layout

    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]:
        mailboxes = {name: [name] for name in files if documents.is_mailbox(name)}
        return self.tables.group_inputs(files) | mailboxes

    def why_ignored(self, name: str) -> NotRead:
        return self.tables.why_ignored(name)


@dataclass
class _SearchBatch(Batch):
    job: NightlySearch
    earlier: dict[Fragment, str] = field(default_factory=dict)  # Of the earlier nights' inputs.
    known_folder: Uri | None = None

    def read(self, source: Source) -> StoredCorpus:
        return accounts.build(source, self.builder)

    def read_all(
        self, arrived: Sequence[Arrival], allowance: int
    ) -> list[tuple[Arrival, StoredCorpus]]:
        """Read the earlier inputs too, since an account may have rows in any of them."""
        if not (tonight := super().read_all(arrived, allowance)):
            return []
        job, self.builder.allowance = self.job, sys.maxsize
        inbox, out = job.options.source, job.options.out
        for each in arrivals.read_before(job.layout, inbox, out, self.history):
            name = self.history.source_of(each.name)
            self.earlier |= dict.fromkeys(self.read(each.source).fragments, name)
        fragments = [*self.earlier, *(each for _, corpus in tonight for each in corpus.fragments)]
        authors, checked = self.builder.call(accounts.authors_in, fragments), []
        self.builder.allowance = allowance
        for arrival, corpus in tonight:
            try:
                checked.append((arrival, accounts.without_clashes(corpus, authors, self.builder)))
            except UserError as error:
                self.fail(arrival, error)
        return checked

    def compute(self, header: Entry, folder: Uri) -> dict[str, Uri]:
        ledger, scorer, source = self.ledger, self.scorer, self.job.known
        known = self._read_known(source, source.stamp())
        corpora = {
            role: StoredCorpus(list(fragments), self.builder.store)
            for role, fragments in {"input": self.selected, "known": known}.items()
        }
        matches = searcher.run(scorer, corpora, self.job.search, scorer.folder(ledger.work))
        origin = {"model": printable(header["model_version"]), "batch": ledger.batch}
        self.outcome.search = call(scorer.mapper, _write, matches, origin, folder)
        drafts = {ledger.answers_name(header["date"]): folder / "answers"}
        if self.outcome.search["left_out"]:
            drafts[ledger.list_name(_LEFT_OUT, header["date"])] = folder / "unused"
        return drafts

    def publish(self, header: Entry) -> bool:
        """Publish, and then remove the vectors of other models and of older known tables."""
        is_first, kept = super().publish(header), self.job.vectors
        if is_first and (used := self.known_folder):
            with suppress(OSError):  # A run that lost may still be writing there.
                _remove_others(kept, used)
        return is_first

    def _read_known(self, source: Source, stamp: str) -> dict[Fragment, str]:
        self.builder.allowance = self.job.options.max_rejects
        corpus = read_accounts(source, self.builder)
        if source.stamp() != stamp:
            raise UserError(f"{source.uri}: changed while it was being read")
        corpus.read_report.warn(source.uri)
        self.rejects += corpus.rejects
        return dict.fromkeys(corpus.fragments, "")


def _write(matches: SearchResult, origin: Mapping[str, object], folder: Uri) -> dict[str, Any]:
    tables = (with_columns(table, {"source": "", **origin}) for table in matches.tables())
    formats.write_parquet(tables, _SCHEMA, folder / "answers")
    matches.write_left_out(folder / "unused")
    return matches.figures


def _remove_others(kept: Uri, used: Uri) -> None:
    """Remove the vectors of other models and known tables, first what says that they are whole."""
    models = set(ownership.named(kept, MODEL_WORK))
    tables = {name for model in models for name in ownership.named(kept, _KNOWN, model)}
    tables.discard(f"{used.parent.name}/{used.name}")
    ownership.remove(kept, [f"{name}/{_FINISHED}" for name in tables])
    ownership.remove(kept, tables | (models - {used.parent.name}))
