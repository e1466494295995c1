"""A scoring job: its model, its cluster and its MLflow run."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

from raypan import guards
from raypan.corpus.inventory import Account, names_in
from raypan.corpus.records import Source
from raypan.model import Runtime
from raypan.places import lasting
from raypan.predictor import Predictor
from raypan.scoring import bulk, engine, formats
from raypan.scoring.formats import Format
from raypan.scoring.publishing import MANIFEST, REJECTS, Outlet
from raypan.storage import Uri
from raypan.tracking import location
from raypan.tracking.loading import load_model

log = logging.getLogger(__name__)

_COUNTS = ("input_records", "records", "rejects", "unjudged", "resumed", "seconds")


@dataclass(frozen=True)
class Scoring:
    model: str | None  # None is the default model.
    source: Source
    out: Uri
    form: Format = "pan"
    local: bool = False
    runtime: Runtime = field(default_factory=Runtime)
    actors: int | None = None
    tracking_uri: str | None = None
    experiment: str = "raypan"
    max_rejects: int = 0
    reference: Source | None = None

    def params(self, model: str) -> dict[str, Any]:
        where = {"model": model, "input": self.source.uri, "output": self.out}
        how = {"format": self.form, "local": self.local, "max_rejects": self.max_rejects}
        return where | how | asdict(self.runtime)


def score(job: Scoring) -> dict[str, Any]:
    """Returns the manifest. A local job is tracked only if a tracking URI is named."""
    reference = job.reference.uri if job.reference else None
    outlet = Outlet(lasting(job.out, "-o"), (job.source.uri, job.source.texts, reference))
    predictor, model = load_model(job.model, job.tracking_uri)
    if job.reference:
        predictor = predictor.task.adapt(predictor.on(job.runtime), job.reference)
        model += f", adapted to {reference}"
    scores = engine.key_of_scores(predictor, job.runtime)
    outlet.recover()
    keys = scores, job.source.stamp(), names_in(job.source.uri)
    order = bulk.Order(job.source, outlet, job.form, job.max_rejects, model, *keys)
    if manifest := order.finished():
        log.info("Nothing to do: this model has scored this input already")
        outlet.tidy()
        _send_what_mlflow_missed(job)
    else:
        outlet.check(formats.names(predictor.task, job.form, has_rejects=job.max_rejects > 0))
        manifest = _run(job, predictor, order)
    unit = predictor.task.unit
    Account.in_manifest(manifest).warn(job.source.uri)
    if manifest["rejects"]:
        log.warning(f"{manifest['rejects']:,} {unit} were rejected: see {job.out / REJECTS}")
    if manifest["unjudged"]:
        log.warning(f'{manifest["unjudged"]:,} {unit} got no answer: see "reason"')
    if manifest.get("doubted"):
        log.warning(guards.warning(manifest["doubted"]))
    return manifest


def _send_what_mlflow_missed(job: Scoring) -> None:
    if any(name.startswith(location.KEPT) for name in job.out.files()):
        from raypan.tracking.outbox import send_kept

        send_kept(location.resolve(job.tracking_uri), job.out)


def _run(job: Scoring, predictor: Predictor, order: bulk.Order) -> dict[str, Any]:
    with ExitStack() as stack:
        run = None
        if not job.local or location.named(job.tracking_uri):
            from raypan.tracking.run import Run

            name = f"score {predictor.task.name}/{predictor.model.settings.name}"
            run = Run.start(job.tracking_uri, job.experiment, name, "score", keep=job.out)
            stack.enter_context(run)
            run.params(job.params(order.model))
        running = stack.enter_context(engine.started(predictor, job.runtime, job.local, job.actors))
        manifest = bulk.score(running, order)
        if run:
            rate = (manifest["records"] - manifest["resumed"]) / max(manifest["seconds"], 1e-3)
            run.metrics({key: manifest[key] for key in _COUNTS} | {"records_per_second": rate})
            run.tags({"data": manifest["input_fingerprint"], "model": manifest["model"]})
            run.json(MANIFEST, manifest)
    return manifest
