"""Validates at intervals, keeps the best weights, and hands them over at the end."""

from contextlib import suppress

import numpy as np
import torch.distributed as dist

from raypan.core.calibration import TooFewLabels
from raypan.core.metrics import gives_one_answer
from raypan.core.model import WEIGHTS, Runtime
from raypan.core.scores import Scores
from raypan.nn.model import to_safetensors
from raypan.training import distributed, events
from raypan.training.state import BestModel, Tensors
from raypan.training.trainer import Callback


class ValidationCallback(Callback):
    def on_evaluate(self) -> None:
        trainer, state = self.trainer, self.state
        if trainer.status == "ok" and not trainer.schedule.validates(state.done):
            return
        if not self._validate(trainer.engine.weights(), state.step):
            trainer.fail("non-finite")
        elif state.done == trainer.schedule.steps and not (state.best and state.best.merit[0]):
            trainer.status = "collapsed"

    def on_train_end(self) -> None:
        trainer, state, job = self.trainer, self.state, self.trainer.job
        if state.best is None:
            self._validate(job.model.on(Runtime(gpu=False)).loaded().state_dict(), 0)
        assert state.best
        raw = {"validation": state.best.raw}
        for name, corpus in job.sets.held_out().items():
            raw[name] = raw.get(name) or trainer.score(state.best.weights, corpus)
        if dist.get_rank() == 0:
            (job.scratch / WEIGHTS).write(to_safetensors(state.best.weights))
        summary = {
            "steps": state.step,
            "best_step": state.best.step,
            "restarts": state.restarts,
            "learning_rate": state.rate,
            "resumed_from": trainer.checkpoint and trainer.checkpoint.state["step"],
            "workers": trainer.schedule.workers,
            "nodes": len(set(distributed.from_all(trainer.context.node))),
            **state.timer.worst(trainer.model.device),
        }
        trainer.report(events.Finished(raw, trainer.status == "non-finite", summary))

    def _validate(self, weights: Tensors, step: int) -> bool:
        """False if these weights give scores that are not finite."""
        trainer, calibration = self.trainer, self.settings.calibration
        task, validation = trainer.job.task, trainer.job.sets.validation
        trainer.report(events.Validating(len(validation)))
        scores = raw = trainer.score(weights, validation)
        if not np.isfinite(raw.values).all():
            return False
        if calibration.enabled:
            with suppress(TooFewLabels):
                fitted = task.calibrate(validation.labels, raw.values, calibration)
                scores = Scores(fitted.apply(raw.values), raw.reasons, fitted.threshold)
        measures = task.measures(validation.labels, scores)
        trainer.report(events.Validated(step, measures))
        merit = not gives_one_answer(validation.labels, scores), measures[task.headline]
        if self.state.best is None or merit > self.state.best.merit:
            self.state.best = BestModel(merit, step, weights, raw)
        return True
