"""A scoring job: its model, its cluster and its MLflow run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from raypan.cluster.mappers import open_mapper
from raypan.core import guards
from raypan.core.adaptation import adapted_to
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.corpus.reading.inventory import ReadReport, names_in
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.bulk import BulkScoring
from raypan.scoring.formats import Format
from raypan.scoring.output import MANIFEST, REJECTS, OutputDirectory
from raypan.scoring.scorer import Scorer, key_of_scores
from raypan.storage.locations import persistent
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.utils.hashing import digest_of

if TYPE_CHECKING:
    from raypan.tracking.run import Run

log = logging.getLogger(__name__)

_COUNTS = ("input_records", "records", "rejects", "unjudged", "resumed", "seconds")


@dataclass(frozen=True)
class ScoringJob:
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
    wait_seconds: float | None = None  # For an autoscaler's nodes.

    def params(self, model: str) -> dict[str, Any]:
        where = {"model": model, "input": self.source.uri, "output": self.out}
        how = {"format": self.form, "local": self.local, "max_rejects": self.max_rejects}
        return where | how | asdict(self.runtime)


def score(job: ScoringJob) -> dict[str, Any]:
    """Returns the manifest."""
    reference = job.reference.uri if job.reference else None
    output = OutputDirectory(
        persistent(job.out, "-o"), (job.source.uri, job.source.texts, reference)
    )
    predictor, model = load(job)
    output.recover()
    keys = key_of_scores(predictor, job.runtime), job.source.stamp(), names_in(job.source.uri)
    output = replace(output, key=digest_of(*keys, job.form, job.max_rejects))
    bulk = BulkScoring(predictor.task, job.source, output, job.form, job.max_rejects, model, *keys)
    if manifest := bulk.finished():
        log.info("Nothing to do: this model has scored this input already")
        output.tidy()
        send_what_mlflow_missed(job)
    else:
        output.check(formats.names(predictor.task, job.form, has_rejects=job.max_rejects > 0))
        manifest = _run(job, predictor, bulk)
    unit = predictor.task.unit
    ReadReport.in_manifest(manifest).warn(job.source.uri)
    if manifest["rejects"]:
        log.warning(f"{manifest['rejects']:,} {unit} were rejected: see {job.out / REJECTS}")
    if manifest["unjudged"]:
        log.warning(f'{manifest["unjudged"]:,} {unit} got no answer: see "reason"')
    if manifest.get("doubted"):
        log.warning(guards.warning(manifest["doubted"]))
    return manifest


def load(job: ScoringJob) -> tuple[Predictor, str]:
    """The model, adapted to any reference texts, and its name."""
    predictor, model = load_model(job.model, job.tracking_uri)
    if not job.reference:
        return predictor, model
    adapted = adapted_to(predictor.on(job.runtime), job.reference)
    return adapted, f"{model}, adapted to {job.reference.uri}"


@contextmanager
def tracked(job: ScoringJob, kind: str, predictor: Predictor, model: str) -> "Iterator[Run | None]":
    """A local job is tracked only if a tracking URI is named."""
    if job.local and not location.named(job.tracking_uri):
        yield None
        return
    from raypan.tracking.run import Run

    name = f"{kind} {predictor.task.name}/{predictor.model.settings.name}"
    with Run.start(job.tracking_uri, job.experiment, name, kind, keep=job.out) as run:
        run.params(job.params(model))
        run.uses(predictor)
        yield run


def log_input(run: "Run", job: ScoringJob, manifest: dict[str, Any]) -> None:
    digest = manifest["input_fingerprint"]
    run.tags({"data": digest})
    run.dataset("scoring", job.source.uri, digest, manifest["input_records"])


@contextmanager
def open_scorer(job: ScoringJob, predictor: Predictor) -> Iterator[Scorer]:
    """In this process, or on the cluster's GPUs or CPUs."""
    runtime = job.runtime
    with open_mapper(job.local, job.actors, job.wait_seconds) as mapper:
        if job.local:
            runtime.check_here()
            yield Scorer(predictor.on(runtime), mapper)
            return
        from raypan.cluster import resources

        gpu, setting = False, "--device gpu" if runtime.gpu else None
        if predictor.model.wants_gpu and runtime.gpu is not False:
            gpu = resources.await_gpus(setting, job.actors, job.wait_seconds)
            if not gpu:
                log.info("Scoring on CPUs: the cluster has no GPU")
        resources.await_cpus(job.wait_seconds)
        processes = job.actors or resources.total("GPU" if gpu else "CPU")
        yield Scorer(predictor.on(replace(runtime, gpu=gpu)), mapper, max(processes, 1))


def send_what_mlflow_missed(job: ScoringJob) -> None:
    if any(name.startswith(location.KEPT) for name in job.out.files()):
        from raypan.tracking.outbox import send_kept

        send_kept(location.resolve(job.tracking_uri), job.out)


def _run(job: ScoringJob, predictor: Predictor, bulk: BulkScoring) -> dict[str, Any]:
    with (
        tracked(job, "score", predictor, bulk.model_version) as run,
        open_scorer(job, predictor) as scorer,
    ):
        manifest = bulk.run(scorer)
        if run:
            rate = (manifest["records"] - manifest["resumed"]) / max(manifest["seconds"], 1e-3)
            run.metrics({key: manifest[key] for key in _COUNTS} | {"records_per_second": rate})
            log_input(run, job, manifest)
            run.json(MANIFEST, manifest)
    return manifest
