"""AdamW's state by parameter, so that it loads at any ZeRO stage and on any number of workers.

A worker's state is flat tensors that hold pieces of many parameters. A saved piece is named by its
parameter, its kind, and the place in that parameter where it starts.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_MOMENTS = "exp_avg", "exp_avg_sq"


@dataclass(frozen=True)
class _Piece:
    name: str
    start: int  # In the parameter.
    size: int
    holder: Tensor  # What the optimiser steps.
    offset: int  # In the holder.

    def of(self, moment: Tensor) -> Tensor:
        return moment.view(-1)[self.offset : self.offset + self.size]


def state_dict(engine: Any, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """At stage 0 every worker has all the state, and they share out its parameters."""
    pieces, saved = list(_pieces(engine)), {}
    if not engine.zero_optimization_stage():
        pieces = pieces[dist.get_rank() :: dist.get_world_size()]
    for piece in pieces:
        if state := optimizer.state.get(piece.holder):
            values = {kind: piece.of(state[kind]) for kind in _MOMENTS} | {"step": state["step"]}
            for kind, value in values.items():
                saved[f"{piece.name}/{kind}/{piece.start}"] = value.to("cpu", copy=True)
    return saved


def load_state_dict(
    engine: Any, optimizer: torch.optim.Optimizer, saved: Mapping[str, Tensor]
) -> None:
    """Takes what belongs to this worker from what some worker saved."""
    by_name = defaultdict(list)
    for key, value in saved.items():
        name, kind, place = key.rsplit("/", 2)
        by_name[name].append((kind, int(place), value))
    for piece in _pieces(engine):
        for kind, start, value in by_name[piece.name]:
            state = optimizer.state[piece.holder]
            if not state:
                state["step"] = torch.zeros((), device=piece.holder.device)
                state.update({each: torch.zeros_like(piece.holder) for each in _MOMENTS})
            if kind == "step":
                state[kind].clamp_(min=float(value))
                continue
            low, high = max(start, piece.start), min(start + len(value), piece.start + piece.size)
            if low < high:
                target = piece.of(state[kind])[low - piece.start : high - piece.start]
                target.copy_(value[low - start : high - start])


def _pieces(engine: Any) -> Iterator[_Piece]:
    zero, stage = engine.optimizer, engine.zero_optimization_stage()
    for name, parameter in engine.module.named_parameters():
        if not parameter.requires_grad:
            continue
        if stage == 0:
            yield _Piece(name, 0, parameter.numel(), parameter, 0)
        elif stage == 3:
            group, offset, padded = zero.grad_position[zero.get_param_id(parameter)]
            start, holder = dist.get_rank() * padded, zero.fp32_partitioned_groups_flat[group]
            if start < parameter.ds_numel:
                yield _Piece(name, start, min(padded, parameter.ds_numel - start), holder, offset)
        elif link := parameter._hp_mapping:
            holder = zero.single_partition_of_fp32_groups[link.param_group_index]
            inside = link.lp_fragment_address
            yield _Piece(name, inside.start, inside.numel, holder, link.hp_fragment_address.start)
