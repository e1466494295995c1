"""One attempt at the next batch: read what has arrived, score its new rows, and publish them."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.core import data_profile
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading.inventory import NothingToRead, NotRead, why_unread
from raypan.corpus.records import Reject, Source
from raypan.scoring import formats
from raypan.scoring.nightly import kept_columns
from raypan.scoring.nightly.arrivals import Arrival
from raypan.scoring.nightly.ledger import Entry, History, Ledger
from raypan.scoring.nightly.row_hashes import NO_HASHES, RowHashes, Rows, answered_among
from raypan.scoring.scorer import Scorer
from raypan.scoring.shards import Answers
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.notices import Notice

ORIGIN = {"source": pa.string(), "model": pa.string(), "batch": pa.int64()}
_ADDED = {"log10_lr"}

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What one night has read, left and published."""

    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    scores: np.ndarray = field(default_factory=lambda: np.zeros(data_profile.BINS, int))
    rejects: int = 0
    resumed: int = 0
    doubted: int = 0
    not_read: list[NotRead] = field(default_factory=list)  # Every such file in the inbox.
    new_unread: list[dict[str, Any]] = field(default_factory=list)  # Not in the ledger yet.
    search: dict[str, Any] = field(default_factory=dict)  # The figures of a search.
    # For each role, the address, fingerprint and rows of all that the results rest on.
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    is_all_unreadable: bool = False  # New files came, and none could be read.

    def total(self, count: str) -> int:
        return sum(each[count] for each in self.inputs.values())

    def entry(self, header: Entry) -> Entry:
        lists = {"inputs": self.inputs, "not_read": self.new_unread, "waiting": self.waiting}
        found = {"search": self.search, "datasets": self.datasets}
        return {**header, **lists, **{key: value for key, value in found.items() if value}}


def commit_unread(ledger: Ledger, outcome: Outcome, header: Entry) -> bool:
    """Record a night that read nothing. Return False if another run has published meanwhile.

    The first entry must have rows, or a model of the wrong task could claim an empty output.
    """
    needs_entry = any("stamp" in each or not each["usual"] for each in outcome.new_unread)
    if ledger.entries and needs_entry:
        return ledger.commit(outcome.entry(header), {})
    return not ledger.is_stale()


def schema_of(task: Task) -> pa.Schema:
    """Columns that format version 1 lacks come last, so that the others keep their places."""
    later = [each for each in task.answer_schema if each.name in _ADDED]
    first = [each for each in task.answer_schema if each.name not in _ADDED]
    return pa.schema([*first, *ORIGIN.items(), *later])


def with_columns(table: pa.Table, values: Mapping[str, object]) -> pa.Table:
    """Add columns that have one value in every row."""
    for name, value in values.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


@dataclass
class Batch:
    """Scores tonight's inputs. A search overrides the hooks that read, take and publish."""

    ledger: Ledger
    history: History
    scorer: Scorer
    scratch: Uri
    outcome: Outcome
    keeps: bool  # The user has named columns to keep.

    def __post_init__(self) -> None:
        self.builder = CorpusBuilder(self.scratch, self.scorer.mapper)
        self.selected: dict[Fragment, str] = {}  # The rows to answer, with their inputs' names.
        self.rejects: list[Reject] = []
        self.kept = kept_columns.stored(self.ledger.latest("kept"))

    def read(self, source: Source) -> StoredCorpus:
        """Read and check one input."""
        return self.scorer.predictor.task.stage(source, self.builder, False)

    def read_all(
        self, arrived: Sequence[Arrival], allowance: int
    ) -> list[tuple[Arrival, StoredCorpus]]:
        """Return the inputs that can be read. A fault in one does not stop the others."""
        read = [(each, self._try_reading(each, allowance)) for each in arrived]
        return [(each, corpus) for each, corpus in read if corpus is not None]

    def compute(self, header: Entry, folder: Uri) -> dict[str, Uri]:
        """Answer the selected rows in drafts, and return those by the names that they will have."""
        ledger, corpus = self.ledger, StoredCorpus(list(self.selected), self.builder.store)
        answers = self.scorer.score_shards(corpus, ledger.work)
        schema = kept_columns.after(schema_of(answers.task), self.kept)
        ledger.publish_schema(schema)
        tables = self._tables(answers.with_kept(self.kept), printable(header["model_version"]))
        formats.write_parquet(tables, schema, folder / "answers")
        return {ledger.answers_name(header["date"]): folder / "answers"}

    def take(self, arrived: Sequence[Arrival], allowance: int) -> None:
        """Read the inputs, and select their rows that need an answer."""
        with self.builder.deferring():
            read = self.read_all(arrived, allowance)
        known, rows = self.history.inputs, [Rows.of(corpus.fragments) for _, corpus in read]
        files = {each["seen"] for each in known.values()} if read else ()
        answered = answered_among(rows, (self.ledger.seen / name for name in files))
        copies = {each["fingerprint"]: each for each in known.values()}
        for (arrival, corpus), own in zip(read, rows, strict=True):
            name = self.history.source_of(arrival.name)
            earlier = known.get(name) or copies.get(corpus.fingerprint())
            taken = self._select_rows(name, arrival, own, earlier, own.answered_in(answered))
            copies[corpus.fingerprint()] = self.record(arrival, corpus, taken)
            answered.add(np.unique(own.keys))
        self.widen_kept([each for _, corpus in read for each in corpus.fragments])

    def record(self, arrival: Arrival, corpus: StoredCorpus, counts: Entry) -> Entry:
        """Record that an input was read, and return what the ledger will say of it."""
        name, fresh = self.history.source_of(arrival.name), counts["records"]
        log.info(f"{name}: {fresh:,} of {len(corpus):,} rows are new or changed")
        self.outcome.inputs[name] = taken = {**counts, **self._describe(arrival, corpus)}
        self.outcome.datasets["input"] = self.history.dataset(self.outcome.inputs)
        self._skip(arrival, arrival.located(corpus.read_report.not_read))
        self.rejects += corpus.rejects
        return taken

    def widen_kept(self, fragments: Sequence[Fragment]) -> None:
        """Add the columns that these rows are the first to keep."""
        if fragments and self.keeps:
            self.kept = self.builder.call(kept_columns.widened, self.kept, fragments)

    def fail(self, arrival: Arrival, error: Exception) -> None:
        """Record an input as failed. It gets no stamp, so that every night tries it again."""
        self.outcome.failed[arrival.name] = str(error)
        left = NotRead(arrival.name, why_unread(error))
        if self.history.is_new(left):
            self.outcome.new_unread.append(left.as_json())

    def publish(self, header: Entry) -> bool:
        """Compute and publish the batch. Return False if another run has published it."""
        if not self.outcome.inputs:
            return commit_unread(self.ledger, self.outcome, header)
        return self.commit(header, self.compute(header, self.drafts) if self.selected else {})

    @property
    def drafts(self) -> Uri:
        """Return the folder for drafts, which must outlive the run's own scratch folder."""
        return self.ledger.work / f"drafts{self.scratch.name}"

    def commit(
        self, header: Entry, drafts: dict[str, Uri], replacing: Mapping[str, Uri] | None = None
    ) -> bool:
        """Publish these drafts and the rejects. Return False if another run was first."""
        ledger, outcome = self.ledger, self.outcome
        if self.rejects:
            drafts[ledger.list_name("_rejects", header["date"])] = draft = self.drafts / "rejects"
            formats.write_rejects(self.rejects, draft)
        outcome.files, outcome.rejects = list(drafts), len(self.rejects)
        columns = {"kept": kept_columns.as_text(self.kept)} if self.kept else {}
        return ledger.commit({**outcome.entry(header), **columns}, drafts, replacing)

    def _try_reading(self, arrival: Arrival, allowance: int) -> StoredCorpus | None:
        # A table that is reread for new texts has reported its rejects, and old texts may be gone.
        is_again = self.history.has_other_texts(arrival.stamp)
        self.builder.allowance = sys.maxsize if is_again else allowance
        try:
            corpus = self.read(arrival.source)
        except (UserError, OSError) as error:
            is_other_kind = isinstance(error, NothingToRead)
            if arrival.has_changed() or (not is_other_kind and arrival.may_be_unfinished()):
                self.outcome.waiting.append(arrival.name)
            elif isinstance(error, NothingToRead):
                whole = NotRead(arrival.name, why_unread(error))
                self._skip(arrival, arrival.located(error.not_read) or [whole])
            else:
                self.fail(arrival, error)
            return None
        corpus = replace(corpus, rejects=()) if is_again else corpus
        if arrival.has_changed() or (corpus.rejects and arrival.may_be_unfinished(is_read=True)):
            self.outcome.waiting.append(arrival.name)
            return None
        try:
            if self.keeps and self.kept:
                self.builder.call(kept_columns.check, corpus.fragments, self.kept)
        except UserError as error:
            self.fail(arrival, UserError(f"{arrival.source.uri}: {error}"))
            return None
        return corpus

    def _skip(self, arrival: Arrival, left: list[NotRead]) -> None:
        stamp = self.history.full_stamp(arrival.stamp)
        self.outcome.not_read += left
        self.outcome.new_unread += (each.as_json() | {"stamp": stamp} for each in left)

    def _select_rows(
        self, name: str, arrival: Arrival, rows: Rows, earlier: Entry | None, elsewhere: np.ndarray
    ) -> dict[str, Any]:
        """Select the rows to score: the changed ones, and the new ones that have no answer."""
        seen = RowHashes.read(self.ledger.seen / earlier["seen"]) if earlier else NO_HASHES
        is_new, is_changed = seen.compare(rows)
        file = earlier["seen"] if earlier else ""
        if not earlier or is_new.any() or is_changed.any():
            content = digest_of([each.digest for each in rows.fragments])
            file = f"{self.ledger.batch:08}-{arrival.stamp}-{content}.parquet"
            seen.plus(rows).write(self.ledger.seen / file)
        fragments = rows.only(is_changed | (is_new & ~elsewhere))
        self.selected |= dict.fromkeys(fragments, name)
        fresh = sum(each.rows for each in fragments)
        return {"seen": file, "records": fresh, "unchanged": len(is_new) - fresh}

    def _describe(self, arrival: Arrival, corpus: StoredCorpus) -> dict[str, Any]:
        read, texts = corpus.read_report.read, arrival.source.texts
        uses_texts = texts and any(name.startswith(printable(str(texts))) for name in read)
        return {
            "stamp": arrival.stamp,
            "fingerprint": corpus.fingerprint(),
            "rejects": len(corpus.rejects),
            "inbox": self.history.inbox,
            "texts": self.history.texts if uses_texts else None,
            "read": list(map(arrival.in_inbox, read)),
        }

    def _tables(self, answers: Answers, model: str) -> Iterator[pa.Table]:
        counts = Counter[str]()
        for shard, table in answers.read(counts):
            values = answers.task.flattened(table)["value"].drop_null().to_numpy()
            self.outcome.scores += data_profile.histogram(values)
            origin = self.selected[shard.fragment], model, self.ledger.batch
            yield with_columns(table, dict(zip(ORIGIN, origin, strict=True)))
        self.outcome.resumed, self.outcome.doubted = answers.resumed, counts["doubted"]
