"""Validates at intervals, keeps the best weights, and hands them over at the end."""

from contextlib import suppress

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from raypan.core.calibration import TooFewLabels
from raypan.core.metrics import gives_one_answer
from raypan.core.model import WEIGHTS
from raypan.core.scores import Scores
from raypan.nn import tensor_files
from raypan.nn.tensor_files import TensorFile
from raypan.storage.stored_file import StoredFile
from raypan.training import distributed, events
from raypan.training.sharding import ShardReader
from raypan.training.state import BestModel
from raypan.training.trainer import Callback


class ValidationCallback(Callback):
    def on_evaluate(self) -> None:
        trainer, state = self.trainer, self.state
        if trainer.status == "ok" and not trainer.batch_sampler.validates(state.done):
            return
        if not self._validate(state.step):
            trainer.fail("non-finite")
        elif state.done == trainer.batch_sampler.steps:
            assert state.best
            if not state.best.tells_classes_apart:
                trainer.status = "collapsed"

    def on_train_end(self) -> None:
        trainer, state, job = self.trainer, self.state, self.trainer.job
        if state.best is None:
            with trainer.running():
                self._validate(0)
        assert state.best
        weights, raw = self._export(), {"validation": state.best.raw}
        if others := [each for each in job.sets.held_out().items() if each[0] not in raw]:
            with trainer.running(ShardReader([weights])):
                for name, corpus in others:
                    raw[name] = trainer.score(corpus, name)
        summary = {
            "steps": state.step,
            "best_step": state.best.step,
            "restarts": state.restarts,
            "learning_rate": state.lr,
            "resumed_from": trainer.checkpoint and trainer.checkpoint.state["step"],
            "workers": trainer.batch_sampler.workers,
            "nodes": len(set(distributed.from_all(trainer.context.node))),
            **state.timer.worst(trainer.model.device),
        }
        trainer.report(events.Finished(weights, raw, trainer.status == "non-finite", summary))

    def _export(self) -> StoredFile:
        """Each worker writes its shards, and the first joins them, one tensor at a time."""
        job, rank, joined = self.trainer.job, dist.get_rank(), None
        own = tensor_files.write(job.scratch / "best" / str(rank), self.state.best_weights)
        self.state.best_weights.clear()
        shards = distributed.from_all(own)
        if rank == 0:
            layout, reader = TensorFile(job.model.files[WEIGHTS]).layout(), ShardReader(shards)

            def whole(name: str) -> Tensor:
                return reader.fill(
                    torch.empty(layout[name].numel(), dtype=layout[name].dtype), name
                )

            joined = tensor_files.write(job.scratch / WEIGHTS, layout, whole)
        weights: StoredFile = distributed.from_all(joined)[0]
        return weights

    def _validate(self, step: int) -> bool:
        """False if the weights give scores that are not finite."""
        trainer, calibration = self.trainer, self.settings.calibration
        task, validation = trainer.job.task, trainer.job.sets.validation
        scores = raw = trainer.score(validation, "validation")
        if not np.isfinite(raw.values).all():
            return False
        if calibration.enabled:
            with suppress(TooFewLabels):
                fitted = task.calibrate(validation.labels, raw.values, calibration)
                scores = Scores(fitted.apply(raw.values), raw.reasons, fitted.threshold)
        measures = task.measures(validation.labels, scores)
        trainer.report(events.Validated(step, measures))
        tells_apart = not gives_one_answer(validation.labels, scores)
        candidate = BestModel(tells_apart, measures[task.headline], step, raw)
        if self.state.best is None or candidate.beats(self.state.best):
            self.state.keep_best(candidate, trainer.engine.weights())
        return True
