"""This model reads what the Longformer reads, and its step costs almost nothing."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from raypan.core.model import Files
from raypan.corpus.corpus import Corpus
from raypan.nn.batching import Batch
from raypan.tasks.verification.models.longformer import LongformerVerifier


class Network(nn.Linear):
    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch["ids"][:, :2] / 1e4)


class FreeModel(LongformerVerifier):
    @classmethod
    def start(cls, settings: Any, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        return super().start(settings, corpus)[0], {}

    def build(self) -> nn.Module:
        return Network(2, 2)
