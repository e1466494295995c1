"""What the workers of one process group do together."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def from_all(own: Any) -> list[Any]:
    """Each worker's value, by rank."""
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
    """Every worker's rows, end to end. Gradients flow back to the worker that made each."""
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
