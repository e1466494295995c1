"""An encoder's linear layers through oneDNN, for scoring in fp32 on a CPU.

torch's own go through MKL, which is slower on AMD's processors and lays each weight out anew for
every product.
"""

import platform
from typing import Any

import torch
from torch import Tensor, nn


class PrepackedLinear(nn.Module):
    """Multiplies by a weight that is laid out for oneDNN once. It has no gradient."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        self._lay_out(linear.weight)

    def _lay_out(self, weight: Tensor) -> None:
        self.laid_out = torch.ops.mkldnn._reorder_linear_weight(weight.detach().float())

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        self._lay_out(state.pop(f"{prefix}weight"))  # torch gives each module its own copy.
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, input: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        output: Tensor = product(input.contiguous(), self.laid_out, self.bias, "none", [], "")
        return output


def is_available() -> bool:
    return platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
