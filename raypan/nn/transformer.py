"""A neural model on a pretrained backbone."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from raypan.core.model import Files
from raypan.corpus.corpus import Corpus
from raypan.nn.encoders import backbone, compilation, int8, lora, onednn, tokens
from raypan.nn.model import NeuralModel

_LEAST_WIDTH_FOR_BF16 = 512


class TransformerModel(NeuralModel):
    @classmethod
    def start(cls, settings: Any, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        pretrained = backbone.fetch(settings)
        return pretrained.files(), pretrained.weights

    @abstractmethod
    def usual_tokens(self) -> int:
        """Return about how many tokens the encoder reads for a unit of the runtime's workload."""

    def new_encoder(self) -> backbone.Encoder:
        """Return the backbone's architecture, with the settings' dropout and frozen layers."""
        settings, fast = self.settings, self.runtime.fast
        encoder = backbone.Encoder(self.files, fast, self.compiles(), settings.backbone_dropout)
        if settings.trained_layers is not None:
            encoder.freeze_below(settings.trained_layers)
        return encoder

    def checkpoint_gradients(self, network: nn.Module) -> None:
        encoder: Any = network.get_submodule("encoder")
        encoder.checkpoint_gradients()

    def gains_from_bf16(self) -> bool:
        return bool(self.config["hidden_size"] >= _LEAST_WIDTH_FOR_BF16)

    def compiles(self) -> bool:
        """Return whether to compile. That follows from the job, so a resumed run decides alike."""
        runtime = self.runtime
        if runtime.compile != "auto" or not runtime.workload:
            return runtime.compile == "always"
        return compilation.repays(self.config, runtime.workload * self.usual_tokens(), self.device)

    @cached_property
    def network(self) -> nn.Module:
        network, runtime = self.loaded().eval(), self.runtime
        encoder: Any = network.get_submodule("encoder")
        if lora.FILE in self.files:
            lora.merge_adapters(encoder)
        is_eager = encoder.path and not encoder.path.compiler.on
        if runtime.precision == "int8":
            _replace_linear_layers(encoder, int8.Int8Linear)
        elif encoder.path and self.dtype != torch.float32:
            # Or autocast would round the weights for every batch.
            _replace_linear_layers(encoder, lambda each: each.to(self.dtype).requires_grad_(False))
        elif is_eager and self.device.type == "cpu" and onednn.is_available():
            _replace_linear_layers(encoder, onednn.PrepackedLinear)
        return network

    @cached_property
    def tokens(self) -> tokens.Tokens:
        return tokens.shared(self.files[tokens.FILE])

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(self.read_json(backbone.CONFIG))

    def fitting(self, length: int) -> int:
        """Return that many tokens, or as many as the backbone can read."""
        return min(length, backbone.positions(self.config))


def _replace_linear_layers(module: nn.Module, by: Callable[[nn.Linear], nn.Module]) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, by(child))
        else:
            _replace_linear_layers(child, by)
