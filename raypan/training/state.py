"""All that the loop remembers, and its way into and out of a checkpoint."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import safetensors.torch
import torch.distributed as dist
from torch import Tensor

from raypan.model import WEIGHTS
from raypan.neural.model import serialised
from raypan.ownership.evidence import checksum
from raypan.storage import Uri
from raypan.task import Scores
from raypan.training import ranks
from raypan.training.checkpoints import Checkpoint
from raypan.training.waiting import Waits

Tensors = Mapping[str, Tensor]

_BEST_WEIGHTS, _BEST, _MOMENTS = "best.safetensors", "best.json", "moments-"


@dataclass(frozen=True)
class Candidate:
    merit: tuple[bool, float]  # Any model that tells the classes apart beats one that does not.
    step: int
    weights: Tensors = field(repr=False)
    raw: Scores


@dataclass
class State:
    """A checkpoint has it as it is after a step, and before that step's checks and validation."""

    rate: float
    step: int = 0  # It counts on across restarts.
    done: int = 0  # Steps since the last restart.
    restarts: int = 0
    flat_checks: int = 0  # In a row, by the collapse watch.
    waits: Waits = field(default_factory=Waits)
    best: Candidate | None = None

    def save(
        self, folder: Uri, weights: Tensors, moments: Tensors, guard: Callable[[], None]
    ) -> None:
        """Every worker must call it, and writes its own files. `guard` may forbid the record."""
        rank, checksums = dist.get_rank(), {}

        def write(name: str, content: bytes) -> None:
            (folder / name).write(content)
            checksums[name] = checksum(content)

        write(f"{_MOMENTS}{rank:04}.safetensors", serialised(moments))
        if rank == 0:
            write(WEIGHTS, serialised(weights))
        if self.best and rank == dist.get_world_size() - 1:
            write(_BEST_WEIGHTS, serialised(self.best.weights))
            raw = self.best.raw.values.tolist(), list(self.best.raw.reasons)
            write(_BEST, json.dumps([self.best.merit, self.best.step, *raw]).encode())
        shares = ranks.from_all((checksums, self.waits))
        if rank == 0:
            files = {name: value for own, _ in shares for name, value in own.items()}
            waits = max((each for _, each in shares), key=lambda each: each.waited)
            counts = {key: value for key, value in vars(self).items() if key != "best"}
            guard()
            Checkpoint(folder, counts | {"waits": asdict(waits)}, files).complete()

    @classmethod
    def load(cls, saved: Checkpoint) -> Self:
        state = cls(**{**saved.state, "waits": Waits(**saved.state["waits"])})
        if _BEST in saved.files:
            (tells_apart, measure), step, values, reasons = json.loads(saved.read(_BEST))
            weights = safetensors.torch.load(saved.read(_BEST_WEIGHTS))
            raw = Scores(np.array(values), reasons)
            state.best = Candidate((tells_apart, measure), step, weights, raw)
        return state


def weights_in(saved: Checkpoint) -> Tensors:
    return safetensors.torch.load(saved.read(WEIGHTS))


def moments_in(saved: Checkpoint) -> Iterator[Tensors]:
    """One worker's at a time."""
    names = (name for name in saved.files if name.startswith(_MOMENTS))
    return (safetensors.torch.load(saved.read(name)) for name in names)
