"""A window of each text, read together by a Longformer (Ordoñez, Rivera Soto and Chen)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from raypan.config.settings import Count
from raypan.core.model import Files
from raypan.corpus.corpus import Corpus
from raypan.nn.batching import Batch, Example
from raypan.nn.encoders.backbone import BackboneSettings, fetch
from raypan.nn.encoders.longformer import Longformer, as_longformer
from raypan.nn.encoders.tokens import inputs
from raypan.nn.transformer import TransformerModel
from raypan.tasks.verification.joint_model import JointHeads, JointModel, JointSettings


class LongformerSettings(JointSettings, BackboneSettings):
    window_tokens: Count = 511
    """The number of tokens in the window that is read from each text."""
    attention_window: int = Field(512, ge=4, multiple_of=2)
    """The width of local attention, in tokens. A token attends to half this many on each side, and
    to CLS. CLS attends to every token."""
    trained_layers: int | None = Field(2, ge=0)
    """How many of the last layers to train. With `null`, all layers and the embeddings train."""
    fixed_by_parent: ClassVar[tuple[str, ...]] = (
        *("backbone", "revision", "layers"),
        *("attention_window", "window_tokens"),
    )


class Network(nn.Module):
    def __init__(self, model: "LongformerVerifier") -> None:
        super().__init__()
        self.encoder = Longformer(model.files, model.runtime.fast, model.compiles())
        if model.settings.trained_layers is not None:
            self.encoder.freeze_below(model.settings.trained_layers)
        self.heads = JointHeads(model.settings, self.encoder.width, len(model.fandoms))

    def forward(self, batch: Batch) -> Tensor:
        return self.heads(self.encoder(batch), batch["fandoms"])


class LongformerVerifier(JointModel, TransformerModel):
    Settings = LongformerSettings

    @classmethod
    def start(
        cls, settings: LongformerSettings, corpus: Corpus
    ) -> tuple[Files, Mapping[str, Tensor]]:
        length = 2 * settings.window_tokens + 2
        pretrained = as_longformer(fetch(settings), length, settings.attention_window)
        return {**pretrained.files(), **cls.fandom_files(corpus)}, pretrained.weights

    def build(self) -> nn.Module:
        return Network(self)

    def usual_tokens(self) -> int:
        return int(2 * self.settings.window_tokens * self.settings.draws)

    def window(self, text: str, rng: np.random.Generator) -> np.ndarray:
        return self.tokens.window(text, self.settings.window_tokens, rng)

    def joined(self, first: np.ndarray, second: np.ndarray) -> Example:
        return inputs(np.concatenate([self.tokens.before, first, self.tokens.after, second]))


MODEL = LongformerVerifier
