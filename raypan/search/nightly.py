"""A night that searches: its new accounts among known ones, whose vectors are kept."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading.inventory import names_in
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.job import ScoringJob
from raypan.scoring.nightly import arrivals
from raypan.scoring.nightly.batch import ORIGIN, Batch
from raypan.scoring.nightly.ledger import FOLDER, Entry
from raypan.scoring.output import MODEL_WORK
from raypan.search import matches, tables
from raypan.search.accounts import Accounts
from raypan.search.bulk import write_lines
from raypan.search.grouping import Input, identity
from raypan.search.searcher import Matches, Search, Searcher, left_out
from raypan.storage import ownership
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import call

_SCHEMA = pa.schema([*matches.SCHEMA, *ORIGIN.items()])
_KNOWN = "known-[0-9a-f]{16}"
_FINISHED = "accounts.json"


@dataclass
class SearchBatch(Batch):
    job: ScoringJob
    search: Search

    def publish(self, header: Entry) -> bool:
        """Afterwards, the vectors of other models and the accounts of older tables are removed."""
        self._known_folder: Uri | None = None
        is_first = super().publish(header)
        if is_first and (used := self._known_folder):
            kept = used.parent.parent
            with suppress(OSError):  # A run that lost may still be writing there.
                model = used.parent.name
                stale = ownership.named(kept, MODEL_WORK) + ownership.named(kept, _KNOWN, model)
                ownership.remove(kept, set(stale) - {model, f"{model}/{used.name}"})
        return is_first

    def _prepare(self, source: Source) -> StoredCorpus:
        return tables.stage(source, self._stager)

    def _answer(self, header: Entry, folder: Uri) -> dict[str, Uri]:
        ledger, scorer, source = self.ledger, self.scorer, self.search.known
        assert source
        kept = scorer.folder(ledger.out / FOLDER / "vectors")
        searcher = Searcher(scorer, kept, self.job.runtime.gpu)
        parts, work = self._every_part(), scorer.folder(ledger.work)
        name = digest_of([(identity(each), [*each.values()]) for each in (parts, self._sources)])
        inputs = [Input(parts, work / f"new-{name}", self._sources)]
        stamp = source.stamp()
        self._known_folder = place = kept / f"known-{digest_of(stamp, names_in(source.uri))}"
        if not (count := (place / _FINISHED).json_object().get("accounts")):
            inputs.append(Input(self._read_known(source, stamp), place))
        embedded = searcher.embed(inputs, self._stager.store)
        new, known = embedded.accounts[0], Accounts(place, count or embedded.accounts[-1].count)
        found = searcher.search(new, known, embedded.vectors, self.search, work)
        read = dict(zip(("input", "known"), embedded.accounts, strict=False))
        origin = {"model": printable(header["model_version"]), "batch": ledger.batch}
        counts = call(scorer.mapper, _write, found, read, origin, folder)
        (place / _FINISHED).write_json({"accounts": known.count})
        self.outcome.search = found.about | counts | {"embedded": embedded.count}
        answers, _, unused = ledger.names(header["date"])
        return {answers: folder / "answers"} | (
            {unused: folder / "unused"} if counts["left_out"] else {}
        )

    def _every_part(self) -> dict[Fragment, str]:
        """Tonight's tables and the earlier ones, since an account may have rows in any of them."""
        parts, self._stager.allowance = dict[Fragment, str](), sys.maxsize
        task, history = self.scorer.predictor.task, self.history
        with self._stager.deferring():
            for each in arrivals.read_before(task, self.job.source, self.job.out, history):
                parts |= dict.fromkeys(
                    self._prepare(each.source).parts, history.source_of(each.name)
                )
        return parts | self._parts

    def _read_known(self, source: Source, stamp: str) -> dict[Fragment, str]:
        self._stager.allowance = self.job.max_rejects
        prepared = self._prepare(source)
        if source.stamp() != stamp:
            raise UserError(f"{source.uri}: changed while it was being read")
        if not len(prepared):
            raise UserError(f"{source.uri}: holds no texts")
        prepared.read_report.warn(source.uri)
        self._rejects += prepared.rejects
        return dict.fromkeys(prepared.parts, "")


def _write(
    found: Matches, read: dict[str, Accounts], origin: dict[str, object], folder: Uri
) -> dict[str, int]:
    def with_origin(table: pa.Table) -> pa.Table:
        for name, value in origin.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table.cast(_SCHEMA)

    formats.write_parquet(map(with_origin, found.tables()), _SCHEMA, folder / "answers")
    unused = chain.from_iterable(left_out(each, role) for role, each in read.items())
    return {**found.counts, "left_out": write_lines(unused, folder / "unused")}
