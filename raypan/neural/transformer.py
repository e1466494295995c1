"""A neural model on a pretrained backbone."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from torch import Tensor

from raypan.corpus.corpus import Corpus
from raypan.encoders import backbone, tokens
from raypan.model import Files
from raypan.neural.model import NeuralModel


class TransformerModel(NeuralModel):
    @classmethod
    def start(cls, settings: Any, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        pretrained = backbone.fetch(settings)
        return pretrained.files(), pretrained.weights

    @cached_property
    def tokens(self) -> tokens.Tokens:
        return tokens.Tokens(self.files[tokens.FILE])

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(self.read_json(backbone.CONFIG))

    def fitting(self, length: int) -> int:
        """That many tokens, or as many as the backbone can read."""
        return min(length, backbone.positions(self.config))
