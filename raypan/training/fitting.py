"""From settings and data to an uncalibrated model, and its scores on the held-out sets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raypan import catalog
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import Allotment
from raypan.evaluation.report import trivial
from raypan.mapping import Mapper, map_here
from raypan.model import WEIGHTS, ClassicalModel, Fitting
from raypan.predictor import Predictor
from raypan.scoring.pipeline import Scorer
from raypan.settings import Settings
from raypan.storage import Uri
from raypan.task import Scores
from raypan.tracking.loading import load_model
from raypan.tracking.run import Run
from raypan.training.checkpoints import Checkpoints
from raypan.training.data import Sets
from raypan.training.events import Listener

log = logging.getLogger(__name__)

_SMALL_SET = 5000


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    raw: Mapping[str, Scores]
    non_finite: bool = False
    summary: Mapping[str, Any] = field(default_factory=dict)


def fit_classical(
    kind: type[ClassicalModel], settings: Settings, sets: Sets, scratch: Uri, data: str
) -> Fitted:
    def score(predictor: Predictor, corpus: Any) -> Scores:
        # Actors take longer to start than a classical model takes for a small set.
        is_small = not predictor.model.wants_gpu and len(corpus) <= _SMALL_SET
        mapper: Mapper = map_here if is_small else RayMapper()
        return Scorer(mapper, scratch).corpus(predictor, corpus)

    job = Fitting(
        settings.seed,
        load=lambda name: load_model(name, settings.tracking.uri)[0],
        score=lambda predictor, corpus: score(predictor, corpus).values,
        data=data,
    )
    log.info(f"Fitting {settings.model.name}")
    model = kind(settings.model, kind.fit(settings.model, sets.train, job))
    predictor = Predictor(catalog.task(settings.task), model)
    return Fitted(
        predictor, {name: score(predictor, each) for name, each in sets.held_out().items()}
    )


def fit_neural(model: Any, settings: Settings, sets: Sets, scratch: Uri, run: Run) -> Fitted:
    """From the last whole checkpoint in the output, if there is one."""
    from raypan.training.loop import Job
    from raypan.training.supervising import supervise

    task, allotment = catalog.task(settings.task), Allotment.for_training(settings.train)
    listener = Listener(run, task, trivial(task, sets.validation.labels))
    job = Job(settings, task, model, sets, scratch, Checkpoints(scratch.parent))
    supervise(job, allotment, listener)
    end = listener.finished
    assert end
    trained = type(model)(settings.model, {**model.files, WEIGHTS: (scratch / WEIGHTS).read()})
    summary = {**end.summary, "gpu": allotment.gpu}
    return Fitted(Predictor(task, trained), end.raw, end.non_finite, summary)
