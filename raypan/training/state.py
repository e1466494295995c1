"""All that the trainer remembers, and its way into and out of a checkpoint."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import torch
import torch.distributed as dist

from raypan.core.scores import Scores
from raypan.nn import tensor_files
from raypan.storage.stored_file import checksum
from raypan.storage.uri import Uri
from raypan.training import distributed
from raypan.training.engine import Engine
from raypan.training.output.checkpoints import Checkpoint
from raypan.training.sharding import ShardReader, Shards
from raypan.training.timer import StepTimer

# What a checkpoint's files of tensors begin with, and its file about the best weights.
_WEIGHTS, _OPTIMIZER, _BEST_WEIGHTS, _BEST = "weights", "moments", "best", "best.json"
# The keys of a checkpoint's record, and the fields that they hold.
_STORED = {"rate": "lr"} | {name: name for name in ("step", "done", "restarts", "flat_checks")}


@dataclass(frozen=True)
class BestModel:
    tells_classes_apart: bool
    best_metric: float
    step: int
    raw: Scores

    def beats(self, other: "BestModel") -> bool:
        """Return whether it is better. One that tells the classes apart beats any that does not."""
        if self.tells_classes_apart != other.tells_classes_apart:
            return self.tells_classes_apart
        return self.best_metric > other.best_metric


@dataclass
class TrainerState:
    """Holds a run's progress. It is saved after a step, and before its checks and validation."""

    lr: float
    step: int = 0  # It counts on across restarts.
    done: int = 0  # Steps since the last restart.
    restarts: int = 0
    flat_checks: int = 0  # In a row, by `CollapseCallback`.
    timer: StepTimer = field(default_factory=StepTimer)
    best: BestModel | None = None
    best_weights: Shards = field(default_factory=dict, repr=False)  # This worker's, on the CPU.

    def restart(self, rate_factor: float) -> None:
        self.restarts += 1
        self.lr *= rate_factor
        self.done = self.flat_checks = 0

    def keep_best(self, best: BestModel, weights: Shards) -> None:
        self.best = best
        for key, shard in weights.items():
            self.best_weights[key] = shard.to("cpu", copy=True)

    def save(self, folder: Uri, engine: Engine, check: Callable[[], None]) -> None:
        """Write a checkpoint. Every worker must call it, and `check` may forbid the record."""
        rank, own = dist.get_rank(), {}
        kinds = {_WEIGHTS: engine.weights(), _OPTIMIZER: engine.optimizer_state()}
        if self.best:
            kinds[_BEST_WEIGHTS] = self.best_weights
        for kind, shards in kinds.items():
            file = folder / f"{kind}-{rank:04}.safetensors"
            own[file.name] = tensor_files.write(file, shards).checksum
        if self.best and rank == 0:
            raw = self.best.raw.values.tolist(), list(self.best.raw.reasons)
            ranking = self.best.tells_classes_apart, self.best.best_metric
            content = json.dumps([ranking, self.best.step, *raw]).encode()
            (folder / _BEST).write(content)
            own[_BEST] = checksum(content)
        shares = distributed.from_all((own, self.timer))
        if rank == 0:
            files = {name: value for each, _ in shares for name, value in each.items()}
            timer = max((each for _, each in shares), key=lambda each: each.waited)
            state = {key: getattr(self, name) for key, name in _STORED.items()}
            state |= {"loss_scale": engine.scaler.scale} if engine.scaler else {}
            check()
            Checkpoint(folder, state | {"waits": asdict(timer)}, files).complete()

    @classmethod
    def load(cls, saved: Checkpoint) -> Self:
        """Read a checkpoint's state, without the best weights, which `restore` adds."""
        counts = {name: saved.state[key] for key, name in _STORED.items()}
        state = cls(timer=StepTimer(**saved.state["waits"]), **counts)
        if _BEST in saved.files:
            (tells_apart, metric), step, values, reasons = json.loads(saved.read(_BEST))
            state.best = BestModel(tells_apart, metric, step, Scores(np.array(values), reasons))
        return state

    def restore(self, saved: Checkpoint, engine: Engine) -> None:
        """Load the optimizer state and best weights, once the engine has the saved weights."""
        engine.load_optimizer_state(ShardReader(saved.tensors(_OPTIMIZER)))
        if engine.scaler:
            engine.scaler.scale = saved.state.get("loss_scale", engine.scaler.scale)
        if self.best:
            own = engine.weights().items()
            self.best_weights = {key: torch.empty_like(each, device="cpu") for key, each in own}
            ShardReader(saved.tensors(_BEST_WEIGHTS)).fill_shards(self.best_weights)


def weights_in(saved: Checkpoint) -> ShardReader:
    return ShardReader(saved.tensors(_WEIGHTS))
