"""A scoring job: its model, its cluster and its MLflow run."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from raypan.corpus.records import Source
from raypan.mapping import Mapper, map_here
from raypan.model import Runtime
from raypan.places import lasting
from raypan.scoring import bulk
from raypan.storage import Uri
from raypan.tracking import location
from raypan.tracking.loading import load_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scoring:
    model: str
    source: Source
    out: Uri
    form: bulk.Format = "pan"
    local: bool = False
    runtime: Runtime = field(default_factory=Runtime)
    actors: int | None = None
    tracking_uri: str | None = None
    experiment: str = "raypan"


def score(job: Scoring) -> dict[str, Any]:
    """Returns the manifest. A local job is tracked only if a tracking URI is named."""
    lasting(job.out, "-o")
    predictor, model_name = load_model(job.model, job.tracking_uri)
    runtime, run = job.runtime, None
    with ExitStack() as stack:
        if not job.local or location.named(job.tracking_uri):
            from raypan.tracking.run import Run

            name = f"score {predictor.task.name}/{predictor.model.settings.name}"
            run = stack.enter_context(Run.start(job.tracking_uri, job.experiment, name, "score"))
            where = {"model": model_name, "input": job.source.uri, "output": job.out}
            run.params({**where, "format": job.form, "local": job.local, **asdict(runtime)})
        mapper: Mapper = map_here
        if job.local:
            runtime.check_here()
        else:
            from raypan.cluster import resources, session
            from raypan.cluster.data import RayMapper

            stack.enter_context(session.connected())
            on_gpu = predictor.model.wants_gpu and resources.uses_gpus(runtime.gpu, "--device gpu")
            runtime, mapper = replace(runtime, gpu=on_gpu), RayMapper(job.actors)
        manifest = bulk.score(predictor.on(runtime), job.source, job.out, job.form, mapper)
        if run:
            counts = {key: manifest[key] for key in ("records", "unjudged", "seconds")}
            run.metrics(counts | {"records_per_second": counts["records"] / counts["seconds"]})
            run.tags({"data": manifest["input_fingerprint"], "model": manifest["model"]})
            run.json(bulk.MANIFEST, manifest)
    if not manifest["records"]:
        log.warning(f"{job.source.uri} holds no {predictor.task.unit}")
    if manifest["unjudged"]:
        log.warning(f'{manifest["unjudged"]:,} {predictor.task.unit} got no answer: see "reason"')
    return manifest
