"""The loop that every worker runs, for every neural model. Callbacks do all but the steps."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from raypan.config.settings import Settings
from raypan.core.model import Runtime
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.corpus import Corpus
from raypan.nn.model import NeuralModel, out_of_memory_as
from raypan.storage.lock import OutputLock
from raypan.storage.uri import Uri
from raypan.training import distributed, events, inference
from raypan.training.dataloader import DataShard
from raypan.training.datasets import Datasets
from raypan.training.engine import Engine, holding_weights
from raypan.training.events import Status
from raypan.training.output.checkpoints import Checkpoint, Checkpoints
from raypan.training.sharding import ShardReader
from raypan.training.state import TrainerState, weights_in
from raypan.utils.errors import OutOfMemory


@dataclass(frozen=True)
class TrainingJob:
    settings: Settings
    task: Task
    model: NeuralModel
    sets: Datasets
    scratch: Uri
    checkpoints: Checkpoints

    def check_lock(self) -> None:
        """Raise if another job has taken the output over."""
        OutputLock(self.scratch).check()


@dataclass(frozen=True)
class WorkerContext:
    """Holds what the trainer needs of whatever launched it."""

    gpu: bool
    data_shard: DataShard
    report: Callable[[events.Event], None]
    wants_stop: Callable[[], bool] = lambda: False
    wants_checkpoint: Callable[[], bool] = lambda: False
    check_lock: Callable[[], None] = lambda: None  # Raises if the output is no longer this job's.
    node: str = ""


class Callback:
    """Hooks into the loop on every worker. All see the same losses and scores, and decide alike."""

    def __init__(self, trainer: "Trainer") -> None:
        self.trainer, self.state, self.settings = trainer, trainer.state, trainer.job.settings

    def on_train_start(self) -> None:
        """Act before the first step, and again after each restart."""

    def on_step_end(self, loss: float, lr: float) -> None:
        """Act after a step. It may set `trainer.should_stop`."""

    def on_evaluate(self) -> None:
        """Act after `on_step_end`, and on resuming. Setting `trainer.status` ends the attempt."""

    def on_train_end(self) -> None:
        """Act once at the end, unless the run was stopped."""


class Trainer:
    engine: Engine
    status: Status = "ok"
    should_stop = False

    def __init__(
        self,
        job: TrainingJob,
        context: WorkerContext,
        callbacks: Sequence[type[Callback]],
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.job, self.context, self.checkpoint = job, context, checkpoint
        train, self.batch_sampler = job.settings.train, context.data_shard.batch_sampler
        workload = self.batch_sampler.steps * train.batch_size // self.batch_sampler.workers
        precision = train.precision
        if precision == "auto" and not context.gpu and job.model.gains_from_bf16():
            has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16")
            precision = "bf16" if all(distributed.from_all(has_bf16)) else "fp32"
        runtime = Runtime(context.gpu, precision, None, train.fast, train.compile, workload)
        self.model = job.model.on(runtime)
        self.state = TrainerState(train.learning_rate)
        if checkpoint:
            self.state = TrainerState.load(checkpoint)
        self._callbacks = [each(self) for each in callbacks]

    def fit(self) -> None:
        """Train to the end. A run that collapses or diverges may restart at a lower rate."""
        collapse = self.job.settings.collapse
        restarts = collapse.restarts if collapse.action == "restart" else 0
        while True:
            self.status, saved = "ok", self.checkpoint if self.state.done else None
            with self.running(weights_in(saved) if saved else None):
                if saved:
                    self.state.restore(saved, self.engine)
                self._train()
            if self.should_stop:
                return
            if self.status == "ok" or self.state.restarts >= restarts:
                break
            self.state.restart(collapse.rate_factor)
        self._call("on_train_end")

    def _train(self) -> None:
        state = self.state
        self._call("on_train_start")
        if state.done:  # A checkpoint is saved before its step's evaluation.
            self._call("on_evaluate")
        examples = self.context.data_shard.steps(state.done)
        steps = state.timer.timed(self.engine.batches(examples))
        while self.status == "ok" and (batches := next(steps, None)):
            with state.timer.stepping():
                loss, lr = self.engine.step(state.done, batches)
            state.step, state.done = state.step + 1, state.done + 1
            if not math.isfinite(loss):
                self.fail("non-finite")
                return
            self._call("on_step_end", loss, lr)
            if self.should_stop:
                return
            self._call("on_evaluate")

    def score(self, corpus: Corpus, name: str | None = None) -> Scores:
        """Score a corpus. If it has the name of a held-out set, the driver shows the progress."""
        if name:
            self.report(events.Validating(len(corpus), name))
        report = self.report if name else None
        return inference.score(self.engine, self.job.task, corpus, self.job.scratch, report)

    @contextmanager
    def running(self, weights: ShardReader | None = None) -> Iterator[None]:
        """Run the block with a new `engine` that has these weights, or else the first ones."""
        device, seed = self.model.device, self.job.settings.seed
        with holding_weights(device):
            self.engine = Engine(self.model, self.batch_sampler, seed, self.state.lr, weights)
        with closing(self.engine), out_of_memory_as(OutOfMemory(f"out of memory on {device}")):
            yield
        del self.engine
        gc.collect()  # DeepSpeed's hooks refer to each other, and hold the weights.

    def fail(self, status: Status) -> None:
        self.status = status
        self.report(events.Diverged(status, self.state.done))

    def report(self, event: events.Event) -> None:
        if dist.get_rank() == 0:
            self.context.report(event)

    def _call(self, hook: str, *arguments: float) -> None:
        for callback in self._callbacks:
            getattr(callback, hook)(*arguments)
