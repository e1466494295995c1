"""An encoder's linear layers through oneDNN, for scoring in fp32 on a CPU.

torch's own go through MKL, which is slower on AMD's processors and lays each weight out anew for
every product.
"""

import platform

import torch
from torch import Tensor, nn


class PrepackedLinear(nn.Module):
    """Multiplies by a weight that is laid out for oneDNN once. It has no gradient."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().float())

    def forward(self, input: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        output: Tensor = product(input.contiguous(), self.packed, self.bias, "none", [], "")
        return output


def is_available() -> bool:
    return platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
