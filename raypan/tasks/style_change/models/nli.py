"""Adjacent paragraphs as one input, and a classifier on CLS (Kucukkaya, Sahin and Toraman)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field
from torch import Tensor, nn

from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.nn.batching import Batch, Example
from raypan.nn.encoders.backbone import AnyBackboneSettings, mean_state
from raypan.nn.layers import Head
from raypan.nn.portable import Portable
from raypan.nn.transformer import TransformerModel
from raypan.tasks.style_change.boundaries import adjacent, as_pairs, undersampled
from raypan.tasks.style_change.truncation import Truncation, truncate


class NliSettings(AnyBackboneSettings):
    max_tokens: int | None = Field(None, ge=8)
    """The most tokens in one input. The default is 512, or 1,024 for BigBird. It is reduced if the
    backbone cannot read that many."""
    truncation: Truncation = "transition"
    """What to keep of a pair that is too long: the text around the boundary (`transition`), or the
    beginning of each paragraph (`longest-first`)."""
    pooling: Literal["cls", "mean"] = "cls"
    """What the classification head reads: the CLS token's state, or the mean of all states."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate in the classification head."""
    zero_head: bool = Field(False, exclude_if=lambda value: not value)
    """Whether the head's last layer starts at zero. A random one may read an encoder that already
    compares texts with the wrong sign at first."""
    undersample: bool = Field(False, exclude_if=lambda value: not value)
    """Whether each epoch takes all boundaries of the rarer kind, and a new draw of as many others.
    Where one kind is rare, an epoch is then much shorter. Calibrate such a model."""


class Network(nn.Module):
    def __init__(self, model: "Nli") -> None:
        super().__init__()
        settings = model.settings
        self.pooling = settings.pooling
        self.encoder = model.new_encoder()
        self.head = Head(self.encoder.width, self.encoder.width, nn.Tanh(), settings.dropout)
        if settings.zero_head:
            for parameter in self.head[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Tensor:
        if self.pooling == "cls":
            return self.head(self.encoder(batch, only_cls=True))
        return self.head(mean_state(self.encoder(batch), batch["mask"]))


class Nli(TransformerModel):
    Settings = NliSettings
    shard_size = 64

    def build(self) -> nn.Module:
        return Network(self)

    def usual_tokens(self) -> int:
        return 150  # Two of PAN 2023's paragraphs.

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        pairs = as_pairs(corpus)
        if self.settings.undersample:
            pairs = undersampled(pairs, rng)
        return super().epoch_samples(pairs, rng)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        return {**self._input(*record.texts), "labels": np.array(record.labels)}

    def encode(self, records: Sequence[Record]) -> list[Example]:
        pairs = adjacent(records)
        self.tokens.prefetch((text for pair in pairs for text in pair), self._most)
        return [self._input(first, second) for first, second in pairs]

    def predict(self, encoded: list[Example]) -> np.ndarray:
        return sigmoid(np.array(self.run(encoded)).reshape(-1))

    def portable(self) -> Portable:
        cut = "the truncation: of a pair that is too long, raypan keeps the text at the boundary"
        is_own = self.settings.truncation == "transition"
        return Portable.of(self, self._room + self.tokens.pair_overhead, [cut] if is_own else [])

    def _input(self, first: str, second: str) -> Example:
        method, most = self.settings.truncation, self._most
        cut = self.tokens.ending if method == "transition" else self.tokens.beginning
        kept = truncate(cut(first, most), self.tokens.beginning(second, most), self._room, method)
        return self.tokens.pair(*kept)

    @cached_property
    def _room(self) -> int:
        usual = 1024 if self.config["model_type"] == "big_bird" else 512
        return self.fitting(self.settings.max_tokens or usual) - self.tokens.pair_overhead

    @cached_property
    def _most(self) -> int:
        """Return the most tokens to read of one paragraph."""
        return -(-self._room // 2) if self.settings.truncation == "transition" else self._room


MODEL = Nli
