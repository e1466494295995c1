"""The curves of loss, learning rate and throughput, which the driver logs to MLflow."""

from dataclasses import replace
from statistics import fmean

from raypan.training import events
from raypan.training.trainer import Callback


class TrackingCallback(Callback):
    def on_train_start(self) -> None:
        state, steps = self.state, self.trainer.batch_sampler.steps
        self._logged, self._losses = replace(state.timer), list[float]()
        self.trainer.report(events.Started(steps, state.lr, state.restarts, state.done))

    def on_step_end(self, loss: float, lr: float) -> None:
        trainer, state, train = self.trainer, self.state, self.settings.train
        self._losses.append(loss)
        if state.done % train.log_every and not trainer.batch_sampler.validates(state.done):
            return
        lately, steps = state.timer.since(self._logged), len(self._losses)
        curves = {
            "loss": fmean(self._losses),
            "learning_rate": lr,
            "examples_per_second": steps * train.batch_size / lately.seconds,
            "data_wait": lately.worst(trainer.model.device)["data_wait"],
        }
        trainer.report(events.Stepped(state.step, steps, curves))
        self._logged, self._losses = replace(state.timer), []
