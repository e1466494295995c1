"""A network's weights and AdamW's state as shards, which load at any ZeRO stage and worker count.

A shard is a range of a flattened tensor. Its key is the tensor's name and the place of its start,
as in `head.0.weight/384` and `head.0.weight/exp_avg/384`. A key without a place is a whole tensor.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raypan.nn.tensor_files import TensorFile
from raypan.storage.stored_file import Content
from raypan.utils.errors import UserError

Shards = dict[str, Tensor]

_AVERAGES = "exp_avg", "exp_avg_sq"
_READERS = 8
_NUMBERS_A_READ = 2**22


class ShardReader:
    """Finds any range of a tensor among the files that any number of workers wrote."""

    def __init__(self, contents: Iterable[Content]) -> None:
        self._shards: dict[str, list[tuple[TensorFile, str, range]]] = defaultdict(list)
        for file in map(TensorFile, contents):
            for key, like in file.layout().items():
                name, start = _parsed(key)
                self._shards[name].append((file, key, range(start, start + like.numel())))

    def __contains__(self, name: str) -> bool:
        return name in self._shards

    def largest(self, name: str) -> float:
        """Return the largest of the single numbers that were saved under a name."""
        return max(float(file.read(key, 0, 1)) for file, key, _ in self._shards[name])

    def fill(self, target: Tensor, name: str, start: int = 0) -> Tensor:
        """Fill a flat `target` with the named tensor's numbers from `start` on."""
        stop, filled = start + len(target), 0
        for file, key, held in self._shards.get(name, ()):
            end = min(stop, held.stop)
            for low in range(max(start, held.start), end, _NUMBERS_A_READ):
                high = min(low + _NUMBERS_A_READ, end)
                target[low - start : high - start] = file.read(
                    key, low - held.start, high - held.start
                )
                filled += high - low
        if filled != len(target):
            raise UserError(f"the saved weights do not fit the network: {name} is missing or short")
        return target

    def fill_shards(self, targets: Shards) -> None:
        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(lambda key: self.fill(targets[key], *_parsed(key)), targets))


def _parsed(key: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.+)/(\d+)", key)
    return (found[1], int(found[2])) if found else (key, 0)


def weights(network: nn.Module) -> Shards:
    """Return views of this worker's share. Below ZeRO-3 each has all, and divides it alike."""
    shards = {}
    for name, value in network.state_dict(keep_vars=True).items():
        own = _own_range(value)
        if own:
            held, first = _held(value)
            shards[f"{name}/{own.start}"] = held[own.start - first : own.stop - first]
    return shards


def load_weights(network: nn.Module, saved: ShardReader) -> None:
    """Load saved weights into a network that DeepSpeed has not wrapped yet."""
    held = {name: _held(value) for name, value in network.state_dict(keep_vars=True).items()}
    saved.fill_shards({f"{name}/{start}": target for name, (target, start) in held.items()})


def _own_range(value: Any) -> range:
    is_sharded = hasattr(value, "ds_id")
    rank, size = dist.get_rank(), getattr(value, "ds_numel", value.numel())
    # Workers' buffers may differ, and the first worker's count.
    if not issubclass(type(value), nn.Parameter):
        return range(0 if rank else size)
    each = -(-size // dist.get_world_size())
    each = value.ds_tensor.numel() if is_sharded else each
    return range(size)[rank * each : (rank + 1) * each]


def _held(value: Any) -> tuple[Tensor, int]:
    """The numbers that this worker has in memory, and the place of the first."""
    if not hasattr(value, "ds_id"):
        return value.detach().view(-1), 0
    own = _own_range(value)
    return value.ds_tensor.detach()[: len(own)], own.start


@dataclass(frozen=True)
class _Fragment:
    """The part of a parameter that lies in one of the flat tensors that the optimizer steps."""

    name: str
    start: int  # In the parameter.
    size: int
    holder: Tensor
    offset: int  # In the holder.

    def of(self, average: Tensor) -> Tensor:
        return average.view(-1)[self.offset : self.offset + self.size]


def optimizer_state(engine: Any, optimizer: torch.optim.Optimizer) -> Shards:
    """Return views of this worker's share. At stage 0 each has all, and takes some parameters."""
    fragments, shards = list(_fragments(engine)), Shards()
    if not engine.zero_optimization_stage():
        fragments = fragments[dist.get_rank() :: dist.get_world_size()]
    for fragment in fragments:
        if state := optimizer.state.get(fragment.holder):
            values = {kind: fragment.of(state[kind]) for kind in _AVERAGES} | {
                "step": state["step"]
            }
            shards |= {
                f"{fragment.name}/{kind}/{fragment.start}": each for kind, each in values.items()
            }
    return shards


def load_optimizer_state(engine: Any, optimizer: torch.optim.Optimizer, saved: ShardReader) -> None:
    fragments = [each for each in _fragments(engine) if f"{each.name}/step" in saved]
    with ThreadPoolExecutor(_READERS) as pool:
        steps = list(pool.map(saved.largest, (f"{each.name}/step" for each in fragments)))
    for fragment, step in zip(fragments, steps, strict=True):
        if not (state := optimizer.state[fragment.holder]):
            state["step"] = torch.zeros((), device=fragment.holder.device)
            state.update({kind: torch.zeros_like(fragment.holder) for kind in _AVERAGES})
        state["step"].clamp_(min=step)
    saved.fill_shards(
        {
            f"{fragment.name}/{kind}/{fragment.start}": fragment.of(
                optimizer.state[fragment.holder][kind]
            )
            for fragment in fragments
            for kind in _AVERAGES
        }
    )


def _fragments(engine: Any) -> Iterator[_Fragment]:
    zero, stage = engine.optimizer, engine.zero_optimization_stage()
    for name, parameter in engine.module.network.named_parameters():
        if not parameter.requires_grad:
            continue
        if stage == 0:
            yield _Fragment(name, 0, parameter.numel(), parameter, 0)
        elif stage == 3:
            group, offset, _ = zero.grad_position[zero.get_param_id(parameter)]
            if own := _own_range(parameter):
                holder = zero.fp32_partitioned_groups_flat[group]
                yield _Fragment(name, own.start, len(own), holder, offset)
        elif link := parameter._hp_mapping:
            holder = zero.single_partition_of_fp32_groups[link.param_group_index]
            inside = link.lp_fragment_address
            yield _Fragment(
                name, inside.start, inside.numel, holder, link.hp_fragment_address.start
            )
