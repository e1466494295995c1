"""Loss scaling for fp16, whose range is too narrow for small gradients.

Under autocast, DeepSpeed's own scaler clips the gradients before it has unscaled them.
"""

from typing import Any

import torch
from torch import Tensor, nn

from raypan.training import distributed

LARGEST_SCALE = 2.0**16
_STEPS_BETWEEN_GROWTH = 1000


class LossScaler:
    """Unscales each gradient as it arrives, so that DeepSpeed sees only true gradients."""

    def __init__(
        self, network: nn.Module, optimizer: torch.optim.Optimizer, device: torch.device
    ) -> None:
        self.scale, self.has_overflowed = LARGEST_SCALE, False
        self._total = torch.zeros((), device=device)  # It is not finite if any gradient was not.
        for parameter in network.parameters():
            if parameter.requires_grad:
                parameter.register_hook(self._unscaled)
        optimizer.register_step_pre_hook(self._skip_after_overflow)

    def check(self) -> None:
        """Find out whether any worker overflowed. All call it after a step's last backward pass."""
        is_bad = not self._total.isfinite()
        self.has_overflowed = bool(distributed.largest([is_bad], self._total.device)[0])
        self._total.zero_()

    def update(self, step: int) -> None:
        if self.has_overflowed:
            self.scale /= 2
        elif (step + 1) % _STEPS_BETWEEN_GROWTH == 0:
            self.scale = min(2 * self.scale, LARGEST_SCALE)

    def _unscaled(self, gradient: Tensor) -> Tensor:
        gradient = gradient / self.scale
        self._total += gradient.sum()
        return gradient.nan_to_num_(0, 0, 0)

    def _skip_after_overflow(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if self.has_overflowed:
            optimizer.zero_grad()  # AdamW leaves a parameter without a gradient as it is.
