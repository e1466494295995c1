"""The loop that every worker runs, for every neural model."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch.distributed as dist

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
from raypan.training import events, ranks
from raypan.training.batches import Feed, Plan, class_weights, epoch_lessons
from raypan.training.checkpoints import Checkpoint, Checkpoints
from raypan.training.collapse import Status, Watch, gives_one_answer
from raypan.training.data import Sets
from raypan.training.learner import Learner
from raypan.training.state import Candidate, State, Tensors, moments_in, weights_in

_SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True)
class Job:
    settings: Settings
    task: Task
    model: NeuralModel
    sets: Sets
    scratch: Uri
    checkpoints: Checkpoints


@dataclass(frozen=True)
class Host:
    """What the loop needs of whatever launched it."""

    gpu: bool
    mapper: Mapper
    tell: Callable[[events.Event], None]
    wants_stop: Callable[[], bool] = lambda: False
    guard: Callable[[], None] = lambda: None  # Raises if the output is no longer this job's.
    node: str = ""


class _Stop(Exception):
    pass


class Loop:
    """Workers see the same losses and scores, so they take every decision alike."""

    def __init__(self, job: Job, host: Host, saved: Checkpoint | None = None) -> None:
        self.job, self.host, self.settings, self.saved = job, host, job.settings, saved
        train, seed = job.settings.train, job.settings.seed
        lessons = epoch_lessons(job.model, job.sets.train, seed, 0)
        self.plan = Plan(train, len(lessons), dist.get_world_size())
        workload = self.plan.steps * train.batch_size // self.plan.workers
        runtime = Runtime(host.gpu, train.precision, None, train.fast, train.compile, workload)
        self.model = job.model.on(runtime)
        weights = class_weights(lessons, train.class_weights)
        self.feed = Feed(self.model, job.sets.train, self.plan, seed, weights)
        self.watch = Watch(self.settings, self.plan, job.sets.validation)
        self.state = State.load(saved) if saved else State(train.learning_rate)
        self._saved_at = time.monotonic()

    def run(self) -> None:
        state, collapse = self.state, self.settings.collapse
        restarts = collapse.restarts * (collapse.action == "restart")
        with suppress(_Stop):
            while (status := self._attempt()) != "ok" and state.restarts < restarts:
                state.restarts += 1
                state.rate *= collapse.rate_factor
                state.done = state.flat_checks = 0
            self._finish(status)

    def _attempt(self) -> Status:
        state, saved = self.state, self.saved if self.state.done else None
        weights = weights_in(saved) if saved else None
        learner = Learner(self.model, self.plan, self.settings.seed, state.rate, weights)
        del weights
        with closing(learner):
            for moments in moments_in(saved) if saved else ():
                learner.adopt(moments)
            self._tell(events.Started(self.plan.steps, state.rate, state.restarts, state.done))
            return (self._review(learner) if saved else None) or self._steps(learner)

    def _steps(self, learner: Learner) -> Status:
        state, train, waits = self.state, self.settings.train, self.state.waits
        feed = self.feed.steps(dist.get_rank(), self.host.mapper, state.done)
        logged, losses = replace(waits), []
        for number, examples in enumerate(waits.timed(feed)):
            if not number:
                dist.barrier()  # So that another worker's first wait does not count as a step.
            with waits.stepping():
                loss, rate = learner.step(state.done, examples)
                stops, is_late = self._wishes()
            state.step, state.done = state.step + 1, state.done + 1
            if not math.isfinite(loss):
                return self._trouble("non-finite")
            losses.append(loss)
            if state.done % train.log_every == 0 or self._validates():
                lately = waits.since(logged)
                curves = {
                    "loss": np.mean(losses),
                    "learning_rate": rate,
                    "examples_per_second": len(losses) * train.batch_size / lately.seconds,
                    "data_wait": lately.worst(self.model.device)["data_wait"],
                }
                self._tell(events.Stepped(state.step, len(losses), curves))
                logged, losses = replace(waits), []
            is_due = state.done % train.checkpoint_every == 0 if train.checkpoint_every else is_late
            if stops or is_due or self._validates():
                self._save(learner, stops)
            if stops:
                raise _Stop
            if status := self._review(learner):
                return status
        return "ok" if state.best and state.best.merit[0] else "collapsed"

    def _wishes(self) -> list[float]:
        """Whether any worker is asked to stop, and whether any has gone long without saving."""
        is_late = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        return ranks.largest([self.host.wants_stop(), is_late], self.model.device)

    def _validates(self) -> bool:
        every = self.settings.train.validate_every or self.plan.steps_in_epoch
        return self.state.done % every == 0 or self.state.done == self.plan.steps

    def _save(self, learner: Learner, stops: float) -> None:
        checkpoints = self.job.checkpoints
        folder = ranks.from_all(checkpoints.new_folder(self.state.step))[0]
        self.state.save(folder, learner.weights(), learner.moments(), self.host.guard)
        self._tell(events.Saved(self.state.step, bool(stops)))
        if dist.get_rank() == 0:
            checkpoints.prune(folder, self.settings.train.keep_checkpoints)
        dist.barrier()  # So that the time of saving does not count as a step.
        self._saved_at = time.monotonic()

    def _review(self, learner: Learner) -> Status | None:
        """The checks and the validation that are due after this step. A status ends the attempt."""
        state, gives_up = self.state, False
        if self.watch.is_due(state.done):
            is_flat = self.watch.is_flat(self._score(learner.weights(), self.watch.probe))
            state.flat_checks = state.flat_checks + 1 if is_flat else 0
            if state.flat_checks == self.settings.collapse.patience:
                self._trouble("collapsed")
                gives_up = self.settings.collapse.action != "warn"
        if (self._validates() or gives_up) and not self._validate(learner.weights(), state.step):
            return self._trouble("non-finite")
        return "collapsed" if gives_up else None

    def _validate(self, weights: Tensors, step: int) -> bool:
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
        if self.state.best is None or merit > self.state.best.merit:
            self.state.best = Candidate(merit, step, weights, raw)
        return True

    def _finish(self, status: Status) -> None:
        state = self.state
        if state.best is None:
            self._validate(self.job.model.on(Runtime(gpu=False)).loaded().state_dict(), 0)
        assert state.best
        raw = {"validation": state.best.raw}
        for name, corpus in self.job.sets.held_out().items():
            raw[name] = raw.get(name) or self._score(state.best.weights, corpus)
        if dist.get_rank() == 0:
            (self.job.scratch / WEIGHTS).write(serialised(state.best.weights))
        summary = {
            "steps": state.step,
            "best_step": state.best.step,
            "restarts": state.restarts,
            "learning_rate": state.rate,
            "resumed_from": self.saved and self.saved.state["step"],
            "workers": self.plan.workers,
            "nodes": len(set(ranks.from_all(self.host.node))),
            **state.waits.worst(self.model.device),
        }
        self._tell(events.Finished(raw, status == "non-finite", summary))

    def _score(self, weights: Tensors, corpus: Corpus) -> Scores:
        """On a plain copy of the network, so that workers may run unequal numbers of passes."""
        self.model.network.load_state_dict(weights)
        scorer = Scorer(ranks.map_on_ranks, self.job.scratch, shows_progress=False)
        return scorer.corpus(Predictor(self.job.task, self.model), corpus)

    def _trouble(self, status: Status) -> Status:
        self._tell(events.Trouble(status, self.state.done))
        return status

    def _tell(self, event: Any) -> None:
        if dist.get_rank() == 0:
            self.host.tell(event)
