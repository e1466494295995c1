"""The loop that every worker runs, for every neural model."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch.distributed as dist
from torch import Tensor

from raypan.calibration import TooFewLabels
from raypan.corpus.corpus import Corpus
from raypan.mapping import Mapper
from raypan.model import WEIGHTS, Runtime
from raypan.neural.model import NeuralModel, serialised
from raypan.predictor import Predictor
from raypan.scoring.pipeline import Scorer
from raypan.settings import Settings
from raypan.storage import Uri
from raypan.task import Scores, Task
from raypan.training import events
from raypan.training.batches import Feed, Plan, class_weights, epoch_lessons
from raypan.training.collapse import Status, Watch, gives_one_answer
from raypan.training.data import Sets
from raypan.training.learner import Learner
from raypan.training.ranks import map_on_ranks
from raypan.training.waiting import Waits


@dataclass(frozen=True)
class Job:
    settings: Settings
    task: Task
    model: NeuralModel
    sets: Sets
    scratch: Uri


@dataclass(frozen=True)
class Host:
    """What the loop needs of whatever launched it."""

    gpu: bool
    mapper: Mapper
    tell: Callable[[events.Event], None]
    checkpoint: Callable[[int], AbstractContextManager[str]]  # A folder that is then kept.
    node: str = ""


@dataclass(frozen=True)
class _Candidate:
    merit: tuple[bool, float]  # Any model that tells the classes apart beats one that does not.
    step: int
    weights: Mapping[str, Tensor] = field(repr=False)
    raw: Scores


class Loop:
    """Workers see the same losses and scores, so they take every decision alike."""

    def __init__(self, job: Job, host: Host) -> None:
        self.job, self.host, self.settings = job, host, job.settings
        train, seed = job.settings.train, job.settings.seed
        lessons = epoch_lessons(job.model, job.sets.train, seed, 0)
        self.plan = Plan(train, len(lessons), dist.get_world_size())
        workload = self.plan.steps * train.batch_size // self.plan.workers
        runtime = Runtime(host.gpu, train.precision, None, train.fast, train.compile, workload)
        self.model = job.model.on(runtime)
        weights = class_weights(lessons, train.class_weights)
        self.feed = Feed(self.model, job.sets.train, self.plan, seed, weights)
        self.best: _Candidate | None = None
        self.steps_run = 0
        self.waits = Waits()

    def run(self) -> None:
        rate, collapse = self.settings.train.learning_rate, self.settings.collapse
        for restarts in range(1 + collapse.restarts * (collapse.action == "restart")):
            rate *= collapse.rate_factor if restarts else 1
            self._tell(events.Started(self.plan.steps, rate, restarts))
            learner = Learner(self.model, self.plan, self.settings.seed, rate)
            status = self._attempt(learner)
            learner.close()
            if status == "ok":
                break
        if self.best is None:
            self._validate(self.job.model.on(Runtime(gpu=False)).loaded().state_dict(), 0)
        assert self.best
        raw = {"validation": self.best.raw}
        for name, corpus in self.job.sets.held_out().items():
            raw[name] = raw.get(name) or self._score(self.best.weights, corpus)
        if dist.get_rank() == 0:
            (self.job.scratch / WEIGHTS).write(serialised(self.best.weights))
        summary = {"steps": self.steps_run, "best_step": self.best.step, "restarts": restarts}
        nodes = [""] * self.plan.workers
        dist.all_gather_object(nodes, self.host.node)
        used = {"learning_rate": rate, "nodes": len(set(nodes))} | self.waits.worst(
            self.model.device
        )
        self._tell(events.Finished(raw, status == "non-finite", summary | used))

    def _attempt(self, learner: Learner) -> Status:
        plan, train = self.plan, self.settings.train
        watch, losses = Watch(self.settings, plan, self.job.sets.validation), []
        since, logged = time.monotonic(), replace(self.waits)
        feed = self.waits.timed(self.feed.steps(dist.get_rank(), self.host.mapper))
        for done, examples in enumerate(feed, 1):
            if done == 1:
                dist.barrier()  # So that another worker's first wait does not count as a step.
            with self.waits.stepping():
                loss, rate = learner.step(done - 1, examples)
            self.steps_run += 1
            if not math.isfinite(loss):
                return self._trouble("non-finite", done)
            losses.append(loss)
            is_due = done % (train.validate_every or plan.steps_in_epoch) == 0 or done == plan.steps
            if done % train.log_every == 0 or is_due:
                pace = len(losses) * train.batch_size / (time.monotonic() - since)
                curves = {
                    "loss": np.mean(losses),
                    "learning_rate": rate,
                    "examples_per_second": pace,
                    "data_wait": self.waits.since(logged).worst(self.model.device)["data_wait"],
                }
                self._tell(events.Stepped(self.steps_run, len(losses), curves))
                since, logged, losses = time.monotonic(), replace(self.waits), []
            paused, gives_up = time.monotonic(), False
            if watch.is_due(done) and watch.sees_collapse(
                self._score(learner.weights(), watch.probe)
            ):
                self._trouble("collapsed", done)
                gives_up = self.settings.collapse.action != "warn"
            if is_due or gives_up:
                with self.host.checkpoint(self.steps_run) as folder:
                    learner.save(folder, done)
                if not self._validate(learner.weights(), self.steps_run):
                    return self._trouble("non-finite", done)
            if gives_up:
                return "collapsed"
            since += time.monotonic() - paused
        return "ok" if self.best and self.best.merit[0] else "collapsed"

    def _validate(self, weights: Mapping[str, Tensor], step: int) -> bool:
        """Keeps the best weights so far. False if these give scores that are not finite."""
        task, validation = self.job.task, self.job.sets.validation
        self._tell(events.Validating(len(validation)))
        scores = raw = self._score(weights, validation)
        if not np.isfinite(raw.values).all():
            return False
        if self.settings.calibration.enabled:
            with suppress(TooFewLabels):
                fitted = task.calibrate(validation.labels, raw.values, self.settings.calibration)
                scores = Scores(fitted.apply(raw.values), raw.reasons, fitted.threshold)
        measures = task.measures(validation.labels, scores)
        self._tell(events.Validated(step, measures))
        merit = not gives_one_answer(validation.labels, scores), measures[task.headline]
        if self.best is None or merit > self.best.merit:
            self.best = _Candidate(merit, step, weights, raw)
        return True

    def _score(self, weights: Mapping[str, Tensor], corpus: Corpus) -> Scores:
        """On a plain copy of the network, so that workers may run unequal numbers of passes."""
        self.model.network.load_state_dict(weights)
        scorer = Scorer(map_on_ranks, self.job.scratch, shows_progress=False)
        return scorer.corpus(Predictor(self.job.task, self.model), corpus)

    def _trouble(self, status: Status, step: int) -> Status:
        self._tell(events.Trouble(status, step))
        return status

    def _tell(self, event: Any) -> None:
        if dist.get_rank() == 0:
            self.host.tell(event)
