"""A night: its model, its attempts at publishing, and its MLflow run."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

from raypan.errors import UserError
from raypan.nightly import arrivals, claim, drift
from raypan.nightly.batch import Batch, Outcome
from raypan.nightly.ledger import Ledger
from raypan.places import lasting
from raypan.predictor import Predictor
from raypan.scoring.engine import Engine, started
from raypan.scoring.job import Scoring
from raypan.tracking.loading import load_model
from raypan.tracking.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    scoring: Scoring
    date: str
    settle: float  # The seconds for which a file must have stood still.


def run_night(night: Night, report: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """Inputs that cannot be read make it fail, after the others are published and reported."""
    job = night.scoring
    claim.check(lasting(job.out, "-o"))
    if not job.source.uri.is_folder():
        raise UserError(f"{job.source.uri}: a nightly input must be a folder")
    if job.out == job.source.uri:
        raise UserError(f"{job.out}: the output must not be the input's own folder")
    predictor, model = load_model(job.model, job.tracking_uri)
    names = job.experiment, f"nightly {night.date}", "nightly"
    with Run.start(job.tracking_uri, *names, keep=job.out) as run, ExitStack() as stack:
        run.params(job.params(model) | {"date": night.date})
        run.tags({"model": predictor.fingerprint()})

        @cache
        def engine() -> Engine:
            return stack.enter_context(started(predictor, job.runtime, job.local, job.actors))

        began = time.monotonic()
        while (outcome := _attempt(night, predictor, engine, model, run.id)) is None:
            log.info("Another run has published first. Looking for what it left")
        figures = _figures(outcome, predictor, time.monotonic() - began)
        named = {"files": outcome.files, "waiting": outcome.waiting, "failed": outcome.failed}
        summary = {"date": night.date, "model": model, "run": run.id, **figures, **named}
        run.metrics(figures | {key: len(named[key]) for key in ("waiting", "failed")})
        run.json("night.json", summary | {"inputs": outcome.inputs})
        for each in outcome.waiting:
            log.warning(f"{each} seems to be still being written, and is left for the next run")
        report(summary)
        if failed := list(outcome.failed.values()):
            for each in failed[1:]:
                log.warning(each)
            raise UserError(f"{len(failed):,} of the inputs could not be scored: {failed[0]}")
    return summary


def _attempt(
    night: Night, predictor: Predictor, engine: Callable[[], Engine], model: str, run: str
) -> Outcome | None:
    """None if another run was first."""
    job, task = night.scoring, predictor.task
    ledger = Ledger.read(job.out)
    if ledger.entries and ledger.entries[-1]["task"] != task.name:
        raise UserError(f"{job.out}: holds answers for {ledger.entries[-1]['task']}")
    ledger.complete()
    stamps = {name: each["stamp"] for name, each in ledger.inputs().items()}
    found, busy = arrivals.find(task, job.source, job.out, stamps, night.settle)
    if not found:
        return Outcome(waiting=busy)
    try:
        with ledger.work.scratch() as scratch:
            batch = Batch(ledger, engine(), scratch, job.max_rejects)
            batch.outcome.waiting += busy
            for arrival in found:
                batch.read(arrival)
            return batch.outcome if batch.publish(night.date, model, run) else None
    except Exception:
        # The run that won has cleared away the work that the two shared.
        if ledger.is_overtaken() and Ledger.read(job.out).entries[ledger.batch - 1]["run"] != run:
            return None
        raise


def _figures(outcome: Outcome, predictor: Predictor, seconds: float) -> dict[str, float]:
    figures: dict[str, float] = {k: outcome.total(k) for k in ("records", "unchanged", "rejects")}
    figures |= {
        "inputs": len(outcome.inputs),
        "resumed": outcome.resumed,
        "seconds": round(seconds, 3),
        "records_per_second": (figures["records"] - outcome.resumed) / seconds,
    }
    expected = predictor.about.get("reference", {}).get("scores")
    if outcome.scores.any() and expected:
        figures["drift"] = drift.stability_index(outcome.scores.tolist(), expected)
        figures["drift_sample"] = min(int(outcome.scores.sum()), sum(expected))
    elif outcome.scores.any():
        log.warning("drift is not measured: the model has no record of its validation scores")
    return figures
