"""One attempt at the next batch: read what has arrived, score its new rows, and publish them."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raypan.core import data_profile
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading.inventory import NothingToRead, NotRead, cause_in
from raypan.corpus.records import Reject, Source
from raypan.scoring import formats
from raypan.scoring.nightly.arrivals import Arrival
from raypan.scoring.nightly.ledger import Entry, History, Ledger
from raypan.scoring.nightly.row_hashes import NO_HASHES, RowHashes, Rows, answered_among
from raypan.scoring.scorer import Scorer
from raypan.scoring.shards import Shard, resumed
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of

ORIGIN = {"source": pa.string(), "model": pa.string(), "batch": pa.int64()}
_ADDED = {"log10_lr"}

log = logging.getLogger(__name__)


@dataclass
class Outcome:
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
    is_all_unreadable: bool = False  # New files came, and none could be read.

    def total(self, count: str) -> int:
        return sum(each[count] for each in self.inputs.values())

    def entry(self, header: Entry) -> Entry:
        lists = {"inputs": self.inputs, "not_read": self.new_unread, "waiting": self.waiting}
        return {**header, **lists, **({"search": self.search} if self.search else {})}


def commit_unread(ledger: Ledger, outcome: Outcome, header: Entry) -> bool:
    """Records a night that read nothing. False if another run has published meanwhile.

    The first entry must have rows, or a model of the wrong task could claim an empty output.
    """
    needs_entry = any("stamp" in each or not each["usual"] for each in outcome.new_unread)
    if ledger.entries and needs_entry:
        return ledger.commit(outcome.entry(header), {})
    return not ledger.is_stale()


def _schema(task: Task) -> pa.Schema:
    """Columns that format version 1 lacks come last, so that the others keep their places."""
    later = [each for each in task.answer_schema if each.name in _ADDED]
    first = [each for each in task.answer_schema if each.name not in _ADDED]
    return pa.schema([*first, *ORIGIN.items(), *later])


@dataclass
class Batch:
    ledger: Ledger
    history: History
    scorer: Scorer
    scratch: Uri
    outcome: Outcome

    def __post_init__(self) -> None:
        self._stager = CorpusBuilder(self.scratch, self.scorer.mapper)
        self._parts: dict[Fragment, str] = {}  # All rows that were read, with their inputs' names.
        self._sources: dict[Fragment, str] = {}  # Those that need an answer.
        self._rejects: list[Reject] = []

    def read(self, arrivals: Sequence[Arrival], allowance: int) -> None:
        """A fault in one input does not stop the others from being scored."""
        with self._stager.deferring():
            staged = [(each, self._stage(each, allowance)) for each in arrivals]
        read = [(each, prepared) for each, prepared in staged if prepared is not None]
        known, rows = self.history.inputs, [Rows.of(prepared.parts) for _, prepared in read]
        files = {each["seen"] for each in known.values()} if read else ()
        answered = answered_among(rows, (self.ledger.seen / name for name in files))
        copies = {each["fingerprint"]: each for each in known.values()}
        for (arrival, prepared), own in zip(read, rows, strict=True):
            name = self.history.source_of(arrival.name)
            earlier = known.get(name) or copies.get(prepared.fingerprint())
            taken = self._select_rows(name, arrival, own, earlier, own.answered_in(answered))
            taken |= self._about(arrival, prepared)
            self.outcome.inputs[name] = copies[taken["fingerprint"]] = taken
            self._rejects += prepared.rejects
            self._parts |= dict.fromkeys(prepared.parts, name)
            answered.add(np.unique(own.keys))

    def _stage(self, arrival: Arrival, allowance: int) -> StoredCorpus | None:
        # A table that is reread for new texts has reported its rejects, and old texts may be gone.
        is_again = self.history.has_other_texts(arrival.stamp)
        self._stager.allowance = sys.maxsize if is_again else allowance
        try:
            prepared = self._prepare(arrival.source)
        except (UserError, OSError) as error:
            is_other_kind = isinstance(error, NothingToRead)
            if arrival.has_changed() or (not is_other_kind and arrival.may_be_unfinished()):
                self.outcome.waiting.append(arrival.name)
            elif isinstance(error, NothingToRead):
                whole = NotRead(arrival.name, cause_in(error, arrival.source.uri))
                self._skip(arrival, arrival.located(error.not_read) or [whole])
            else:
                self._fail(arrival, error)
            return None
        prepared = replace(prepared, rejects=()) if is_again else prepared
        if arrival.has_changed() or (prepared.rejects and arrival.may_be_unfinished(is_read=True)):
            self.outcome.waiting.append(arrival.name)
            return None
        self._skip(arrival, arrival.located(prepared.read_report.not_read))
        return prepared

    def _prepare(self, source: Source) -> StoredCorpus:
        return self.scorer.predictor.task.stage(source, self._stager, False)

    def _fail(self, arrival: Arrival, error: Exception) -> None:
        """It goes in the ledger without a stamp, so that every night tries it again."""
        self.outcome.failed[arrival.name] = str(error)
        left = NotRead(arrival.name, cause_in(error, arrival.source.uri))
        if self.history.is_new(left):
            self.outcome.new_unread.append(left.as_json())

    def _skip(self, arrival: Arrival, left: list[NotRead]) -> None:
        stamp = self.history.full_stamp(arrival.stamp)
        self.outcome.not_read += left
        self.outcome.new_unread += (each.as_json() | {"stamp": stamp} for each in left)

    def publish(self, header: Entry) -> bool:
        """False if another run has published this batch."""
        ledger, outcome = self.ledger, self.outcome
        if not outcome.inputs:
            return commit_unread(ledger, outcome, header)
        # A run's own scratch folder goes when it ends, and a draft must outlive that.
        folder = ledger.work / f"drafts{self.scratch.name}"
        drafts = self._answer(header, folder) if self._sources else {}
        if self._rejects:
            drafts[ledger.names(header["date"])[1]] = draft = folder / "rejects"
            formats.write_rejects(self._rejects, draft)
        outcome.files, outcome.rejects = list(drafts), len(self._rejects)
        return ledger.commit(outcome.entry(header), drafts)

    def _answer(self, header: Entry, folder: Uri) -> dict[str, Uri]:
        """Writes drafts in the folder, and returns them by the names that they are to have."""
        ledger, prepared = self.ledger, StoredCorpus(list(self._sources), self._stager.store)
        shards = self.scorer.shard(prepared, ledger.work)
        self.scorer.score_shards(shards, prepared, ledger.work)
        self.outcome.resumed = resumed(shards)
        schema = _schema(self.scorer.predictor.task)
        ledger.publish_schema(schema)
        tables = self._tables(shards, header["model_version"], schema)
        formats.write_parquet(tables, schema, folder / "answers")
        return {ledger.names(header["date"])[0]: folder / "answers"}

    def _select_rows(
        self, name: str, arrival: Arrival, rows: Rows, earlier: Entry | None, elsewhere: np.ndarray
    ) -> dict[str, Any]:
        """Keeps the rows to score: the changed ones, and the new ones that have no answer."""
        seen = RowHashes.read(self.ledger.seen / earlier["seen"]) if earlier else NO_HASHES
        is_new, is_changed = seen.compare(rows)
        file = earlier["seen"] if earlier else ""
        if not earlier or is_new.any() or is_changed.any():
            content = digest_of([part.digest for part in rows.parts])
            file = f"{self.ledger.batch:08}-{arrival.stamp}-{content}.parquet"
            seen.plus(rows).write(self.ledger.seen / file)
        parts = rows.only(is_changed | (is_new & ~elsewhere))
        self._sources |= dict.fromkeys(parts, name)
        fresh = sum(part.rows for part in parts)
        log.info(f"{name}: {fresh:,} of {len(is_new):,} rows are new or changed")
        return {"seen": file, "records": fresh, "unchanged": len(is_new) - fresh}

    def _about(self, arrival: Arrival, prepared: StoredCorpus) -> dict[str, Any]:
        read, texts = prepared.read_report.read, arrival.source.texts
        uses_texts = texts and any(name.startswith(printable(str(texts))) for name in read)
        return {
            "stamp": arrival.stamp,
            "fingerprint": prepared.fingerprint(),
            "rejects": len(prepared.rejects),
            "inbox": self.history.inbox,
            "texts": self.history.texts if uses_texts else None,
            "read": list(map(arrival.in_inbox, read)),
        }

    def _tables(self, shards: list[Shard], model: str, schema: pa.Schema) -> Iterator[pa.Table]:
        task = self.scorer.predictor.task
        for each in shards:
            table, doubted = each.read_answers(task)
            self.outcome.doubted += doubted
            values = task.flattened(table)["value"].drop_null().to_numpy()
            self.outcome.scores += data_profile.histogram(values)
            origin = self._sources[each.part], printable(model), self.ledger.batch
            for name, value in zip(ORIGIN, origin, strict=True):
                table = table.append_column(name, pa.repeat(value, len(table)))
            yield table.select(schema.names).cast(schema)
