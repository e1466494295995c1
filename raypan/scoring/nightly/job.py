"""`raypan nightly`: loads the model, publishes the next batch, and logs an MLflow run."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

from raypan import __version__
from raypan.core import guards
from raypan.core.predictor import Predictor
from raypan.core.task import Task
from raypan.corpus.reading.inventory import ReadReport
from raypan.scoring.job import ScoringJob, open_scorer
from raypan.scoring.nightly import arrivals, drift
from raypan.scoring.nightly.batch import Batch, Outcome, commit_unread
from raypan.scoring.nightly.ledger import FOLDER, Entry, History, Ledger
from raypan.scoring.scorer import Scorer
from raypan.search import searcher
from raypan.search.nightly import SearchBatch
from raypan.search.passages import embedder_of
from raypan.search.searcher import Search
from raypan.storage import exclusive_write, ownership
from raypan.storage.locations import persistent
from raypan.tracking.loader import load_model
from raypan.tracking.run import Run
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)


def run_night(
    job: ScoringJob,
    date: str,
    settle: float,
    report: Callable[[dict[str, Any]], None],
    search: Search | None = None,
) -> dict[str, Any]:
    """Scores, or with a `search` searches, the files that have been unchanged for `settle` seconds.

    Inputs that cannot be read make it fail, after the others are published and reported.
    """
    exclusive_write.check_supported(persistent(job.out, "-o"))
    if not job.source.uri.is_folder():
        raise UserError(f"{job.source.uri}: a nightly input must be a folder")
    if job.out.holds(job.source.uri):
        raise UserError(f"{job.out}: the output must not be the input's own folder, or hold it")
    ownership.check_folder(job.out)
    predictor, model = load_model(job.model, job.tracking_uri)
    if search:
        _check_search(job, search, predictor)
    names = job.experiment, f"nightly {date}", "nightly"
    with Run.start(job.tracking_uri, *names, keep=job.out) as run, ExitStack() as stack:
        run.params(job.params(model) | {"date": date})
        task = "search" if search else predictor.task.name
        header = {"raypan": __version__, "task": task, "date": date}
        header |= {"run": run.id, "model": predictor.fingerprint(), "model_version": model}
        run.uses(predictor)

        @cache
        def scorer() -> Scorer:
            return stack.enter_context(open_scorer(job, predictor))

        began = time.monotonic()
        while (outcome := _attempt(job, settle, predictor.task, scorer, header, search)) is None:
            log.info("Another run has published first. Looking for what it left")
        figures = _figures(outcome, predictor, time.monotonic() - began)
        new_unread = {each["file"] for each in outcome.new_unread}
        left = [each for each in outcome.not_read if each.file in new_unread or not each.is_usual]
        named: dict[str, Any] = {"files": outcome.files, "waiting": outcome.waiting}
        named |= {"failed": outcome.failed, "not_read": {each.file: each.reason for each in left}}
        summary = {
            "date": date,
            "model": model,
            "run": run.id,
            **figures,
            **outcome.search,
            **named,
        }
        run.metrics(figures | {key: len(named[key]) for key in ("waiting", "failed", "not_read")})
        run.json("night.json", summary | {"inputs": outcome.inputs})
        for each in outcome.waiting:
            log.warning(f"{each} seems to be still being written, and is left for the next run")
        ReadReport(not_read=left).warn(job.source.uri)
        if outcome.doubted:
            log.warning(guards.warning(outcome.doubted))
        for warning in searcher.warnings(outcome.search, job.out / "_left_out"):
            log.warning(warning)
        report(summary)
        if failed := list(outcome.failed.values()):
            for each in failed[1:]:
                log.warning(each)
            raise UserError(f"{len(failed):,} of the inputs could not be scored: {failed[0]}")
        if outcome.is_all_unreadable:
            unit = "texts" if search else predictor.task.unit
            raise UserError(f"{job.source.uri}: nothing was read: no new file holds {unit}")
    return summary


def _check_search(job: ScoringJob, search: Search, predictor: Predictor) -> None:
    embedder_of(predictor)
    assert search.known
    for other in job.source.uri, job.out:
        if other.holds(known := search.known.uri) or known.holds(other):
            raise UserError(f"{known}: the known accounts must be kept apart from {other}")
    ownership.check_folder(job.out / FOLDER / "vectors")


def _attempt(
    job: ScoringJob,
    settle: float,
    task: Task,
    scorer: Callable[[], Scorer],
    header: Entry,
    search: Search | None,
) -> Outcome | None:
    """One try at the next batch. None if another run published it first."""
    ledger, run = Ledger.read(job.out), header["run"]
    if ledger.entries and ledger.entries[-1]["task"] != header["task"]:
        raise UserError(f"{job.out}: holds answers for {ledger.entries[-1]['task']}")
    ledger.complete()
    ledger.check(header["date"], bool(search))
    history = History(ledger, job.source)
    arrived, waiting, not_read = arrivals.find(task, job.source, job.out, history, settle)
    new_unread = [each.as_json() for each in not_read if history.is_new(each)]
    outcome = Outcome(waiting=waiting, not_read=not_read, new_unread=new_unread)
    try:
        if arrived:
            with ledger.work.scratch() as scratch:
                parts = ledger, history, scorer(), scratch, outcome
                batch = SearchBatch(*parts, job, search) if search else Batch(*parts)
                batch.read(arrived, job.max_rejects)
                is_first = batch.publish(header)
        else:
            is_first = commit_unread(ledger, outcome, header)
    except Exception:
        # The run that published first has deleted the shared work folder.
        if ledger.is_stale() and Ledger.read(job.out).entries[ledger.batch - 1]["run"] != run:
            return None
        raise
    has_new_files = any(not each["usual"] for each in outcome.new_unread) and history.lists_unread
    outcome.is_all_unreadable = has_new_files and not (outcome.inputs or outcome.waiting)
    return outcome if is_first else None


def _figures(outcome: Outcome, predictor: Predictor, seconds: float) -> dict[str, float]:
    figures: dict[str, float] = {k: outcome.total(k) for k in ("records", "unchanged")}
    figures |= {key: value for key, value in outcome.search.items() if value is not None}
    figures |= {
        "rejects": outcome.rejects,
        "inputs": len(outcome.inputs),
        "resumed": outcome.resumed,
        "doubted": outcome.doubted,
        "seconds": round(seconds, 3),
        "records_per_second": (figures["records"] - outcome.resumed) / seconds,
    }
    profile = predictor.metadata.profile
    expected, positives = profile.scores, profile.true_scores
    if outcome.scores.any() and expected:
        figures["drift"] = drift.drift(outcome.scores.tolist(), expected, positives)
        figures["drift_sample"] = min(int(outcome.scores.sum()), sum(expected))
    elif outcome.scores.any():
        log.warning("drift is not measured: the model has no record of its validation scores")
    return figures
