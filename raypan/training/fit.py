"""From settings and data to an uncalibrated model, and its scores on the held-out sets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raypan.cluster import resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import WorkerSpec
from raypan.config.settings import Settings
from raypan.core import catalog
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import ON_GPU, WEIGHTS, Runtime
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.evaluation.report import trivial
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.tracking.loader import load_model
from raypan.tracking.run import Run
from raypan.training.datasets import Datasets
from raypan.training.events import Reporter
from raypan.training.output.checkpoints import Checkpoints
from raypan.utils.pipeline import Mapper, call, map_locally

log = logging.getLogger(__name__)

_SMALL_SET = 5000


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    raw: Mapping[str, Scores]
    non_finite: bool = False
    summary: Mapping[str, Any] = field(default_factory=dict)


def fit_classical(
    kind: type[ClassicalModel],
    settings: Settings,
    sets: Datasets,
    scratch: Uri,
    data: str,
    members: Mapping[str, Predictor],
) -> FitResult:
    """Fit a model in one call. `members` are the models that the job has loaded already."""
    train = settings.train
    on_ray = RayMapper(wait_seconds=train.wait_seconds)
    here: Mapper = map_locally if resources.has_cpus_here() else on_ray
    runtime = Runtime(ON_GPU[train.device], train.precision)

    def scorer(predictor: Predictor, count: int) -> Scorer:
        predictor = predictor.on(runtime)
        if predictor.model.wants_gpu:
            return Scorer(predictor, RayMapper(train.workers, train.wait_seconds, "train.workers"))
        # Actors take longer to start than a classical model takes for a small set.
        return Scorer(predictor, here if count <= _SMALL_SET else on_ray)

    def score(predictor: Predictor, corpus: Any) -> Scores:
        return scorer(predictor, len(corpus)).score_corpus(corpus, scratch)

    job = FitContext(
        settings.seed,
        load=lambda name: members.get(name) or load_model(name, settings.tracking.uri)[0],
        score=lambda predictor, corpus: score(predictor, corpus).values,
        embed=lambda predictor, texts: scorer(predictor, len(texts)).embed_texts(texts),
        data=data,
    )
    log.info(f"Fitting {settings.model.name}")
    # An ensemble's members may be folders that only this machine has.
    fitter = map_locally if kind.loads_models(settings.model) else here
    model = kind(settings.model, call(fitter, kind.fit, settings.model, sets.train, job))
    predictor = Predictor(catalog.task(settings.task), model)
    return FitResult(
        predictor, {name: score(predictor, each) for name, each in sets.held_out().items()}
    )


def fit_neural(model: Any, settings: Settings, sets: Datasets, scratch: Uri, run: Run) -> FitResult:
    """Train a network, from the last whole checkpoint in the output if there is one."""
    from raypan.training.ray_train.supervisor import supervise
    from raypan.training.trainer import TrainingJob

    task, worker_spec = catalog.task(settings.task), WorkerSpec.for_training(settings.train)
    reporter = Reporter(run, task, trivial(task, sets.validation.labels))
    job = TrainingJob(settings, task, model, sets, scratch, Checkpoints(scratch.parent))
    supervise(job, worker_spec, reporter)
    end = reporter.finished
    assert end
    trained = type(model)(settings.model, {**model.files, WEIGHTS: end.weights})
    summary = {**end.summary, "gpu": worker_spec.gpu}
    return FitResult(Predictor(task, trained), end.raw, end.non_finite, summary)
