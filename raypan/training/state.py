"""All that the trainer remembers, and its way into and out of a checkpoint."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import safetensors.torch
import torch.distributed as dist
from torch import Tensor

from raypan.core.model import WEIGHTS
from raypan.core.scores import Scores
from raypan.nn.model import to_safetensors
from raypan.training import distributed
from raypan.training.output.checkpoints import Checkpoint
from raypan.training.timer import StepTimer
from raypan.utils.storage.owned_files import checksum
from raypan.utils.storage.uri import Uri

Tensors = Mapping[str, Tensor]

_BEST_WEIGHTS, _BEST, _OPTIMIZER = "best.safetensors", "best.json", "moments-"


@dataclass(frozen=True)
class BestModel:
    merit: tuple[bool, float]  # Any model that tells the classes apart beats one that does not.
    step: int
    weights: Tensors = field(repr=False)
    raw: Scores


@dataclass
class TrainerState:
    """A checkpoint has it as it is after a step, and before that step's checks and validation."""

    rate: float
    step: int = 0  # It counts on across restarts.
    done: int = 0  # Steps since the last restart.
    restarts: int = 0
    flat_checks: int = 0  # In a row, by `CollapseCallback`.
    timer: StepTimer = field(default_factory=StepTimer)
    best: BestModel | None = None

    def restart(self, rate_factor: float) -> None:
        self.restarts += 1
        self.rate *= rate_factor
        self.done = self.flat_checks = 0

    def save(
        self, folder: Uri, weights: Tensors, optimizer: Tensors, check: Callable[[], None]
    ) -> None:
        """Every worker must call it, and writes its own files. `check` may forbid the record."""
        rank, checksums = dist.get_rank(), {}

        def write(name: str, content: bytes) -> None:
            (folder / name).write(content)
            checksums[name] = checksum(content)

        write(f"{_OPTIMIZER}{rank:04}.safetensors", to_safetensors(optimizer))
        if rank == 0:
            write(WEIGHTS, to_safetensors(weights))
        if self.best and rank == dist.get_world_size() - 1:
            write(_BEST_WEIGHTS, to_safetensors(self.best.weights))
            raw = self.best.raw.values.tolist(), list(self.best.raw.reasons)
            write(_BEST, json.dumps([self.best.merit, self.best.step, *raw]).encode())
        shares = distributed.from_all((checksums, self.timer))
        if rank == 0:
            files = {name: value for own, _ in shares for name, value in own.items()}
            timer = max((each for _, each in shares), key=lambda each: each.waited)
            counts = {
                key: value for key, value in vars(self).items() if key not in ("best", "timer")
            }
            check()
            Checkpoint(folder, counts | {"waits": asdict(timer)}, files).complete()

    @classmethod
    def load(cls, saved: Checkpoint) -> Self:
        counts = dict(saved.state)
        state = cls(timer=StepTimer(**counts.pop("waits")), **counts)
        if _BEST in saved.files:
            (tells_apart, measure), step, values, reasons = json.loads(saved.read(_BEST))
            weights = safetensors.torch.load(saved.read(_BEST_WEIGHTS))
            raw = Scores(np.array(values), reasons)
            state.best = BestModel((tells_apart, measure), step, weights, raw)
        return state


def weights_in(saved: Checkpoint) -> Tensors:
    return safetensors.torch.load(saved.read(WEIGHTS))


def optimizer_states_in(saved: Checkpoint) -> Iterator[Tensors]:
    """One worker's at a time."""
    names = (name for name in saved.files if name.startswith(_OPTIMIZER))
    return (safetensors.torch.load(saved.read(name)) for name in names)
