"""What the workers of one process group do together."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# A collective that takes longer than this is stuck. These are torch's own limits.
TIMEOUTS = {"nccl": timedelta(minutes=10), "gloo": timedelta(minutes=30)}
_LONGEST_WAIT = timedelta(hours=4)  # For another worker's share of a validation or a checkpoint.


def wait_for_all() -> None:
    """Wait until every worker is here, after work that may take some of them much longer.

    They meet in the group's store and not in a collective, so that those keep a short timeout.
    """
    assert dist.group.WORLD
    store = dist.group.WORLD.get_group_store()
    meeting = f"raypan/meeting-{store.add(f'raypan/rank-{dist.get_rank()}', 1)}"
    if store.add(f"{meeting}/arrived", 1) == dist.get_world_size():
        store.set(meeting, "complete")
    store.wait([meeting], _LONGEST_WAIT)


def from_all(own: Any) -> list[Any]:
    """Return each worker's value, by rank."""
    wait_for_all()
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, own)
    return values


def summed(values: Sequence[float], device: torch.device) -> list[float]:
    return _reduced(values, device, dist.ReduceOp.SUM)


def largest(values: Sequence[float], device: torch.device) -> list[float]:
    return _reduced(values, device, dist.ReduceOp.MAX)


def _reduced(values: Sequence[float], device: torch.device, operation: Any) -> list[float]:
    results = torch.tensor(values, dtype=torch.float64, device=device)
    dist.all_reduce(results, operation)
    return list(results.tolist())


def gather(rows: Tensor) -> Tensor:
    """Return every worker's rows, end to end. Gradients flow back to the worker that made each."""
    gathered: Tensor = _Gather.apply(rows)
    return gathered


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        total = gradient.contiguous().clone()
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size())[dist.get_rank()]
