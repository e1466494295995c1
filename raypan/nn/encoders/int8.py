"""An encoder's linear layers in 8-bit integers, for scoring on a CPU."""

import torch
from torch import Tensor, nn


class Int8Linear(nn.Module):
    """Multiplies in int8. Each token has its own scale, so that no score depends on its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scales = _rounded(linear.weight.detach())
        bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()
        self.weight, self.scales, self.bias = (
            nn.Parameter(each, requires_grad=False) for each in (weight, scales[:, 0], bias)
        )

    def forward(self, input: Tensor) -> Tensor:
        rows, scales = _rounded(input.flatten(0, -2))
        output = torch._int_mm(rows, self.weight.T).float().mul_(scales)
        return output.mul_(self.scales).add_(self.bias).unflatten(0, input.shape[:-1])


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scales = largest.clamp(min=1e-12) / 127
    return (rows / scales).round_().to(torch.int8), scales
