"""From settings and data to an uncalibrated model, and its scores on the held-out sets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from raypan.cluster import resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import WorkerSpec
from raypan.config.settings import Settings
from raypan.core import catalog
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.ensemble import Ensemble
from raypan.core.model import WEIGHTS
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
from raypan.utils.errors import OutOfMemory, UserError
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
    kind: type[ClassicalModel], settings: Settings, sets: Datasets, scratch: Uri, data: str
) -> FitResult:
    here: Mapper = map_locally if resources.has_cpus_here() else RayMapper()

    def score(predictor: Predictor, corpus: Any) -> Scores:
        # Actors take longer to start than a classical model takes for a small set.
        is_small = not predictor.model.wants_gpu and len(corpus) <= _SMALL_SET
        return Scorer(predictor, here if is_small else RayMapper()).score_corpus(corpus, scratch)

    job = FitContext(
        settings.seed,
        load=lambda name: load_model(name, settings.tracking.uri)[0],
        score=lambda predictor, corpus: score(predictor, corpus).values,
        data=data,
    )
    log.info(f"Fitting {settings.model.name}")
    # An ensemble's members may be folders that only this machine has.
    fitter = map_locally if issubclass(kind, Ensemble) else here
    model = kind(settings.model, call(fitter, kind.fit, settings.model, sets.train, job))
    predictor = Predictor(catalog.task(settings.task), model)
    return FitResult(
        predictor, {name: score(predictor, each) for name, each in sets.held_out().items()}
    )


def fit_neural(model: Any, settings: Settings, sets: Datasets, scratch: Uri, run: Run) -> FitResult:
    """From the last whole checkpoint in the output, if there is one."""
    from raypan.training.ray_train.supervisor import supervise
    from raypan.training.trainer import TrainingJob

    task, worker_spec = catalog.task(settings.task), WorkerSpec.for_training(settings.train)
    reporter = Reporter(run, task, trivial(task, sets.validation.labels))
    job = TrainingJob(settings, task, model, sets, scratch, Checkpoints(scratch.parent))
    while not reporter.finished:
        try:
            supervise(job, worker_spec, reporter)
        except OutOfMemory as error:
            job = replace(
                job, settings=_with_half_the_micro_batch(job.settings, worker_spec, error)
            )
    end = reporter.finished
    trained = type(model)(settings.model, {**model.files, WEIGHTS: end.weights})
    summary = {**end.summary, "gpu": worker_spec.gpu}
    return FitResult(Predictor(task, trained), end.raw, end.non_finite, summary)


def _with_half_the_micro_batch(
    settings: Settings, workers: WorkerSpec, error: Exception
) -> Settings:
    """A step's batch stays the same, and its gradients accumulate over more passes."""
    train = settings.train
    own = -(-train.batch_size // workers.count)
    if (size := min(train.micro_batch_size or own, own) // 2) < 1:
        raise UserError(
            f"{error}, even with one example at a time. Try train.gradient_checkpointing=true,"
            " train.offload=optimizer, or train.zero_stage=3 on more GPUs"
        ) from None
    log.warning(f"{error}. Going on from the last checkpoint with train.micro_batch_size={size}")
    return settings.model_copy(
        update={"train": train.model_copy(update={"micro_batch_size": size})}
    )
