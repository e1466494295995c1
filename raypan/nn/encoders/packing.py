"""A batch's tokens end to end, with no padding."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

_ALIGNMENT = 8  # A GPU's attention and matrix kernels are slow on other lengths.


class Packing:
    """Moves a batch's tokens between padded rows and one packed row.

    Only attention needs the inputs apart. It gets them in groups: one input to a group, or
    (`together`, for a GPU, where each call is dear) all of them in one padded group.
    """

    def __init__(self, mask: Tensor, together: bool) -> None:
        sizes = mask.sum(1)
        self.lengths: list[int] = sizes.tolist()
        self.total, self.together, self._given = sum(self.lengths), together, mask.shape[1]
        self.width = self._given + (-self._given % _ALIGNMENT if together else 0)
        self.starts = sizes.cumsum(0) - sizes
        self.owners = torch.repeat_interleave(sizes, output_size=self.total)
        self.ends = self.starts + sizes
        self.positions = torch.arange(self.total, device=mask.device) - self.starts[self.owners]
        places = torch.arange(self.width, device=mask.device)
        real = places < sizes[:, None]
        self._rows = (self.starts[:, None] + places * real).flatten()
        self._is_full = self.total == real.numel()
        self.real = real if together and not self._is_full else None  # None: no group is padded.

    @cached_property
    def bounds(self) -> Tensor:
        """Return where each input starts, and then where the last one ends."""
        return torch.cat([self.starts, self.ends[-1:]]).int()

    def pack(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        if len(rows) == self.total:
            return rows
        return rows.index_select(0, self.owners * padded.shape[1] + self.positions)

    def unpack(self, packed: Tensor) -> Tensor:
        """Return the tokens in the mask's shape. Padding repeats an input's first token."""
        return self._padded(packed)[:, : self._given]

    def groups(self, packed: Tensor) -> Sequence[Tensor]:
        return [self._padded(packed)] if self.together else packed[None].split(self.lengths, 1)

    def joined(self, groups: Sequence[Tensor]) -> Tensor:
        return self.pack(groups[0]) if len(groups) == 1 else torch.cat(list(groups), 1)[0]

    def _padded(self, packed: Tensor) -> Tensor:
        rows = packed if self._is_full else packed.index_select(0, self._rows)
        return rows.unflatten(0, (-1, self.width))
