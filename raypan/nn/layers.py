"""Small parts that several networks use."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits


class Head(nn.Sequential):
    """Maps features to one logit, in fp32: in bf16, small logits would round to no answer."""

    def __init__(self, width: int, hidden: int, activation: nn.Module, dropout: float) -> None:
        super().__init__(
            nn.Linear(width, hidden), activation, nn.Dropout(dropout), nn.Linear(hidden, 1)
        )

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            logits: Tensor = super().forward(input.float())
        return logits


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels.float(), weights, reduction="sum")
