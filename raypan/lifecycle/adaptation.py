"""The job that fits a model to unlabelled texts, writes its folder, and registers it."""

import re
from dataclasses import dataclass, field
from typing import Any

from raypan.config.settings import is_reserved_alias
from raypan.core.adaptation import Reference, adapted_to
from raypan.core.model import Runtime
from raypan.core.predictor import LAYOUT, MANIFEST, Predictor
from raypan.corpus.records import Source
from raypan.storage.lock import locked
from raypan.storage.output_folder import OutputFolder
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.utils.errors import UserError


@dataclass(frozen=True)
class AdaptationJob:
    model: str | None
    reference: Reference
    out: Uri
    runtime: Runtime = field(default_factory=Runtime)
    tracking_uri: str | None = None
    experiment: str = "raypan"
    name: str | None = None
    alias: str | None = "candidate"
    trust_remote_code: bool = False


def adapt(job: AdaptationJob) -> dict[str, Any]:
    """Adapt and save a model, and register it if a tracking URI or a name is given."""
    if is_reserved_alias(job.alias):
        raise UserError(f"--alias: MLflow reserves {job.alias!r}")
    if job.name is not None and not re.fullmatch(r"[^/:@]+", job.name):
        raise UserError(f"--name {job.name!r}: a registered model's name has no /, : or @")
    if not (job.out / MANIFEST).exists():  # Or else it may be this very job's, submitted again.
        OutputFolder(job.out, LAYOUT).check()
    job.runtime.check_here()
    base, version = load_model(job.model, job.tracking_uri, job.trust_remote_code)
    name = job.name or f"{base.task.name}-adapted"
    if is_registered := job.name or location.named(job.tracking_uri):
        location.check_registrable(job.tracking_uri, name, job.alias)
    predictor = adapted_to(base.on(job.runtime), job.reference)
    with locked(job.out):
        predictor.save(job.out)
    facts = predictor.metadata.stored()["adaptation"]
    result = {"model": str(job.out), "adapted_from": version, "version": None, "alias": None}
    result |= {key: facts[key] for key in ("texts", "authors", "share")}
    if is_registered:
        result |= _register(job, name, predictor, result)
    return result


def _register(
    job: AdaptationJob, name: str, predictor: Predictor, result: dict[str, Any]
) -> dict[str, Any]:
    from raypan.tracking.registry import register
    from raypan.tracking.run import Run

    given = job.reference.uri if isinstance(job.reference, Source) else "texts in memory"
    with Run.start(job.tracking_uri, job.experiment, f"adapt {name}", "adapt") as run:
        run.params({"model": result["adapted_from"], "input": given, "output": job.out})
        run.metrics({key: result[key] for key in ("texts", "authors", "share")})
        run.tags({"model": predictor.fingerprint()})
        version = register(run, predictor, name, job.alias, "ok")
    alias = f"models:/{name}@{job.alias}" if version and job.alias else None
    return {"run": run.id, "version": version, "alias": alias}
