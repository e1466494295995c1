"""How an encoder's token states become one vector for a text."""

from typing import Literal, Self

import torch
from torch import Tensor, nn

from raypan.config.settings import Count, Section
from raypan.core.model import Files
from raypan.nn.encoders.backbone import mean_state

FILE = "pooling.json"

Mode = Literal["mean", "cls", "max"]


class Dense(Section):
    width: Count
    has_bias: bool = True
    has_tanh: bool = False


class PoolingSettings(Section):
    """What a published encoder brings beside its backbone. Without the file, it is the mean."""

    mode: Mode = "mean"
    dense: tuple[Dense, ...] = ()
    prompt: str = ""  # It stands before every text.

    @classmethod
    def of(cls, files: Files) -> Self:
        return cls.model_validate_json(files.get(FILE, b"{}"))


class Pooling(nn.Module):
    """Maps each input's token states to a unit vector, in fp32."""

    def __init__(self, settings: PoolingSettings, width: int) -> None:
        super().__init__()
        self.settings, self.dense = settings, nn.ModuleList()
        for layer in settings.dense:
            self.dense.append(nn.Linear(width, layer.width, layer.has_bias))
            width = layer.width

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.settings.mode == "mean":
            vectors = mean_state(states, mask)
        elif self.settings.mode == "cls":
            vectors = states[:, 0].float()
        else:
            vectors = states.float().masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
        for linear, layer in zip(self.dense, self.settings.dense, strict=True):
            with torch.autocast(states.device.type, enabled=False):
                vectors = linear(vectors).tanh() if layer.has_tanh else linear(vectors)
        return nn.functional.normalize(vectors)
