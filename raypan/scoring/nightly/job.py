"""`raypan nightly`: publishes the next batch of a data set, and logs an MLflow run."""

import logging
import time
from collections.abc import Callable
from typing import Any

from raypan import __version__
from raypan.corpus import kept
from raypan.corpus.reading.inventory import ReadReport
from raypan.scoring.nightly import arrivals, drift
from raypan.scoring.nightly.batch import Batch, Outcome, commit_unread, schema_of
from raypan.scoring.nightly.ledger import Entry, History, Ledger
from raypan.scoring.session import Session
from raypan.storage import exclusive_write, ownership
from raypan.storage.locations import persistent
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.notices import JobCode, Notice

log = logging.getLogger(__name__)

Summary = dict[str, Any]


class NightlyJob:
    """Scores what is new in a folder. A subclass supplies another kind of batch."""

    def __init__(self, session: Session) -> None:
        self.session, self.options = session, session.options
        inbox, out = self.options.source.uri, self.options.out
        exclusive_write.check_supported(persistent(out, "-o"))
        if not inbox.is_folder():
            raise UserError(f"{inbox}: a nightly input must be a folder")
        if out.holds(inbox):
            raise UserError(f"{out}: the output must not be the input's own folder, or hold it")
        ownership.check_folder(out)
        task = session.predictor.task
        self.task_name, self.unit = task.name, task.unit
        self.layout: arrivals.Layout = task
        self.lists = ["_rejects"]  # The folders in which a batch lists rows.
        self.places = {"input": inbox}  # The data sets that it reads, by their roles.
        self.params: dict[str, object] = {}
        kept.check_names(self.options.source.keep, ["date", *self.columns()])

    def columns(self) -> list[str]:
        """Return the names of a batch's own columns."""
        return list(schema_of(self.session.predictor.task).names)

    def prepare(self, ledger: Ledger, outcome: Outcome) -> bool:
        """Look at the data set, and return whether there is work even if no input has arrived."""
        return False

    def new_batch(self, ledger: Ledger, history: History, scratch: Uri, outcome: Outcome) -> Batch:
        """Return the batch that reads tonight's inputs, computes their rows and writes them."""
        keeps = bool(self.options.source.keep)
        return Batch(ledger, history, self.session.scorer, scratch, outcome, keeps)

    def notices(self, outcome: Outcome) -> list[Notice]:
        """Return the warnings about what the batch computed."""
        return [JobCode.DOUBTED(count=outcome.doubted)] if outcome.doubted else []

    def run(self, date: str, settle: float, report: Callable[[Summary], None]) -> Summary:
        """Publish a batch of the files that have been unchanged for `settle` seconds.

        Inputs that cannot be read make it fail, after the others are published and reported.
        """
        run, model = (
            self.session.start_run("nightly", f"nightly {date}"),
            self.session.model_version,
        )
        run.params({"date": date, **self.params})
        header = {"raypan": __version__, "task": self.task_name, "date": date, "run": run.id}
        header |= {"model": self.session.predictor.fingerprint(), "model_version": model}
        started = time.monotonic()
        while (outcome := self._attempt(header, settle)) is None:
            log.info("Another run has published first. Looking for what it left")
        figures = self._figures(outcome, time.monotonic() - started)
        new_unread = {each["file"] for each in outcome.new_unread}
        left = [each for each in outcome.not_read if each.file in new_unread or not each.is_usual]
        named: Summary = {"waiting": outcome.waiting, "failed": outcome.failed}
        named["not_read"] = {each.file: each.reason for each in left}
        summary: Summary = {
            "date": date,
            "model": model,
            "run": run.id,
            **figures,
            **outcome.search,
        }
        summary |= {"files": outcome.files, **named}
        run.metrics(figures | {key: len(files) for key, files in named.items()})
        run.json("night.json", summary | {"inputs": outcome.inputs, "datasets": outcome.datasets})
        for role, each in outcome.datasets.items():
            run.dataset(role, self.places[role], each["fingerprint"], each["rows"])
        ReadReport(not_read=left).warn(self.options.source.uri)
        waiting = [JobCode.UNFINISHED(file=name) for name in outcome.waiting]
        for notice in waiting + outcome.warnings + self.notices(outcome):
            log.warning(notice)
        report(summary)
        self._raise_for_unread(outcome)
        return summary

    def _attempt(self, header: Entry, settle: float) -> Outcome | None:
        """Try to publish the next batch. Return None if another run has published it first."""
        inbox, out = self.options.source, self.options.out
        ledger = Ledger.read(out)
        if ledger.entries and ledger.entries[-1]["task"] != self.task_name:
            raise UserError(f"{out}: holds answers for {ledger.entries[-1]['task']}")
        ledger.complete()
        ledger.check(header["date"], self.lists)
        history = History(ledger, inbox)
        arrived, waiting, not_read = arrivals.find(self.layout, inbox, out, history, settle)
        new_unread = [each.as_json() for each in not_read if history.is_new(each)]
        outcome = Outcome(waiting=waiting, not_read=not_read, new_unread=new_unread)
        if history.inputs:
            outcome.datasets["input"] = history.dataset({})
        try:
            if self.prepare(ledger, outcome) or arrived:
                with ledger.work.scratch() as scratch:
                    batch = self.new_batch(ledger, history, scratch, outcome)
                    batch.take(arrived, self.options.max_rejects)
                    is_first = batch.publish(header)
            else:
                is_first = commit_unread(ledger, outcome, header)
        except Exception:
            # The run that published first has deleted the shared work folder.
            if (
                ledger.is_stale()
                and Ledger.read(out).entries[ledger.batch - 1]["run"] != header["run"]
            ):
                return None
            raise
        has_new = any(not each["usual"] for each in outcome.new_unread) and history.lists_unread
        outcome.is_all_unreadable = has_new and not (outcome.inputs or outcome.waiting)
        return outcome if is_first else None

    def _figures(self, outcome: Outcome, seconds: float) -> dict[str, float]:
        figures: dict[str, float] = {key: outcome.total(key) for key in ("records", "unchanged")}
        figures |= {key: value for key, value in outcome.search.items() if value is not None}
        figures |= {
            "rejects": outcome.rejects,
            "inputs": len(outcome.inputs),
            "resumed": outcome.resumed,
            "doubted": outcome.doubted,
            "seconds": round(seconds, 3),
            "records_per_second": (figures["records"] - outcome.resumed) / seconds,
        }
        profile = self.session.predictor.metadata.profile
        expected, positives = profile.scores, profile.true_scores
        if outcome.scores.any() and expected:
            figures["drift"] = drift.drift(outcome.scores.tolist(), expected, positives)
            figures["drift_sample"] = min(int(outcome.scores.sum()), sum(expected))
        elif outcome.scores.any():
            log.warning(JobCode.NO_DRIFT())
        return figures

    def _raise_for_unread(self, outcome: Outcome) -> None:
        if failed := list(outcome.failed.values()):
            for each in failed[1:]:
                log.warning(each)
            raise UserError(f"{len(failed):,} of the inputs could not be scored: {failed[0]}")
        if outcome.is_all_unreadable:
            inbox = self.options.source.uri
            raise UserError(f"{inbox}: nothing was read: no new file holds {self.unit}")
