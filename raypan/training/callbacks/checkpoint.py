"""Saves at intervals, before each validation, on a preemption notice, and before a stop."""

import time

import torch.distributed as dist

from raypan.training import distributed, events
from raypan.training.trainer import Callback, Trainer

_SECONDS_BETWEEN_CHECKPOINTS = 600


class CheckpointCallback(Callback):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        self._saved_at = time.monotonic()

    def on_step_end(self, loss: float, lr: float) -> None:
        trainer, done, every = self.trainer, self.state.done, self.settings.train.checkpoint_every
        is_late = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        is_due = done % every == 0 if every else is_late
        # Any worker's wish holds for all.
        own = [trainer.context.wants_stop(), trainer.context.wants_checkpoint() or is_due]
        trainer.should_stop, is_due = map(bool, distributed.largest(own, trainer.model.device))
        if trainer.should_stop or is_due or trainer.batch_sampler.validates(done):
            self._save()

    def _save(self) -> None:
        trainer, state, engine = self.trainer, self.state, self.trainer.engine
        checkpoints = trainer.job.checkpoints
        folder = distributed.from_all(checkpoints.new_folder(state.step))[0]
        state.save(folder, engine, trainer.context.check_lock)
        trainer.report(events.Saved(state.step, trainer.should_stop))
        if dist.get_rank() == 0:
            checkpoints.prune(folder, self.settings.train.keep_checkpoints)
        distributed.wait_for_all()  # So that the time of saving does not count as a step.
        self._saved_at = time.monotonic()
