"""Attention among the packed tokens of each input."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from raypan.nn.encoders import flash, flex
from raypan.nn.encoders.compilation import Compiler
from raypan.nn.encoders.packing import Packing

# Queries in a block: a CPU wants to skip all the keys that it can, and a GPU wants few calls.
_BLOCK_APART, _BLOCK_TOGETHER = 64, 1024
_TILE = 32  # oneDNN builds a kernel for each shape, so lengths are rounded up to a multiple.


class Attention:
    """Attends in one batch's pattern, for all the layers that share it.

    A token sees `reach` tokens on each side, or else its whole input, and with `sees_cls` its
    input's first token too.
    """

    def __init__(
        self, packing: Packing, compiler: Compiler, reach: int | None = None, sees_cls: bool = False
    ) -> None:
        self._packing, self._compiler = packing, compiler
        self._reach, self._sees_cls = reach, sees_cls
        self._masks: dict[tuple[int, ...], Tensor] = {}

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        """Map tokens by heads by features to tokens by features. It may overwrite its input."""
        packing, compiler = self._packing, self._compiler
        is_learning = any(each.requires_grad for each in (query, key, value))
        if flash.fits(query) and not (self._sees_cls and is_learning):
            return self._by_flash(query, key, value, dropout).flatten(1)
        # flex_attention has no dropout, and would compile anew for a single block.
        if compiler.on and packing.together and not dropout and packing.total > flex.BLOCK:
            by_head = (each[None].transpose(1, 2) for each in (query, key, value))
            fused = compiler.attempt(flex.attend, *by_head, self._block_mask)
            if fused is not None:
                return fused[0].transpose(0, 1).flatten(1)
        groups = zip(*map(packing.groups, (query, key, value)), strict=True)
        return packing.joined([self._in_group(q, k, v, dropout) for q, k, v in groups])

    def _by_flash(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        packing = self._packing
        attended, log_totals = flash.attend(query, key, value, packing, self._reach, dropout)
        if not self._sees_cls or self._reach is None:
            return attended
        kept = torch.dropout(torch.ones_like(log_totals), dropout, True) if dropout else None
        cls = key[packing.starts], value[packing.starts], packing.owners, self._is_far
        return self._compiler(flash.with_cls, attended, log_totals, query, *cls, kept)

    @cached_property
    def _is_far(self) -> Tensor:
        return self._packing.positions > (self._reach or 0)

    @cached_property
    def _block_mask(self) -> Any:
        return flex.block_mask(self._packing, self._reach, self._sees_cls)

    def _in_group(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        length, reach, real = query.shape[1], self._reach, self._packing.real
        if reach is None or length <= reach + 1:
            return attend(query, key, value, None if real is None else real[:, None, None], dropout)
        size, blocks = _BLOCK_TOGETHER if self._packing.together else _BLOCK_APART, []
        for start, queries in zip(range(0, length, size), query.split(size, 1), strict=True):
            stop = start + queries.shape[1]
            low, high = max(start - reach - self._sees_cls, 0), min(stop + reach, length)
            keys, values = self._window(key, low, high), self._window(value, low, high)
            mask = self._band(start, stop, low, high, query)
            blocks.append(attend(queries, keys, values, mask, dropout))
        return torch.cat(blocks, 1) if len(blocks) > 1 else blocks[0]

    def _window(self, rows: Tensor, low: int, high: int) -> Tensor:
        """CLS takes the place of row `low`, which is out of reach for this and all later blocks."""
        if self._sees_cls and low:
            if rows.requires_grad:
                return torch.cat([rows[:, :1], rows[:, low + 1 : high]], 1)
            rows[:, low] = rows[:, 0]
        return rows[:, low:high]

    def _band(self, start: int, stop: int, low: int, high: int, like: Tensor) -> Tensor:
        real = self._packing.real
        shape = start - low, stop - low, high - low, 0 if real is None else low
        if shape not in self._masks:
            rows = torch.arange(start, stop, device=like.device)
            distance = (rows[:, None] - torch.arange(low, high, device=like.device)).abs()
            seen = (distance <= (self._reach or 0))[None, None]
            if real is not None:  # Padding sees itself, since a row that sees nothing is NaN.
                seen = seen & (real[:, None, None, low:high] | (distance == 0))
            seen[..., 0] |= self._sees_cls
            self._masks[shape] = like.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        return self._masks[shape]


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    scale: float | None = None,
) -> Tensor:
    """Attend within one group, whose axes are inputs, tokens, heads and features."""
    query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    if query.is_cpu and query.dtype == torch.bfloat16 and query.requires_grad and mask is None:
        attended = _by_products(query * (scale or query.shape[3] ** -0.5), key, value, dropout)
    else:
        attended = scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)
    return attended.transpose(1, 2).flatten(2)


def _by_products(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """Attend by plain products. On a CPU, torch's bf16 kernel has a far slower backward pass."""
    queries, keys = query.shape[2], key.shape[2]
    query, key, value = (pad(x, (0, 0, 0, -x.shape[2] % _TILE)) for x in (query, key, value))
    unseen = pad(key.new_zeros(keys), (0, -keys % _TILE), value=-torch.inf)
    weights = (query @ key.mT).add_(unseen).softmax(3)
    return (torch.dropout(weights, dropout, True) @ value)[:, :, :queries]
