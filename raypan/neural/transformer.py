"""A neural model on a pretrained backbone."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from raypan.corpus.corpus import Corpus
from raypan.encoders import backbone, compiling, int8, tokens
from raypan.model import Files
from raypan.neural.model import NeuralModel


class TransformerModel(NeuralModel):
    @classmethod
    def start(cls, settings: Any, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        pretrained = backbone.fetch(settings)
        return pretrained.files(), pretrained.weights

    @abstractmethod
    def usual_tokens(self) -> int:
        """About how many tokens the encoder reads for one unit of the runtime's workload."""

    def compiles(self) -> bool:
        """It follows from the job alone, so a resumed run decides as the first did."""
        runtime = self.runtime
        if runtime.compile != "auto" or not runtime.workload:
            return runtime.compile == "always"
        return compiling.repays(self.config, runtime.workload * self.usual_tokens(), self.device)

    @cached_property
    def network(self) -> nn.Module:
        network = self.loaded().eval()
        if self.runtime.precision == "int8":
            int8.quantise(network.get_submodule("encoder"))
        return network

    @cached_property
    def tokens(self) -> tokens.Tokens:
        return tokens.shared(self.files[tokens.FILE])

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(self.read_json(backbone.CONFIG))

    def fitting(self, length: int) -> int:
        """That many tokens, or as many as the backbone can read."""
        return min(length, backbone.positions(self.config))
