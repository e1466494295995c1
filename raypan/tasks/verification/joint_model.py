"""What the two models of Ordoñez, Rivera Soto and Chen (2020) share: random windows, fandom
embeddings, a head for author and one for topic, and their joint loss."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor, nn

from raypan.config.settings import Count, ModelSettings
from raypan.core.model import Files, as_json
from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.nn.batching import Batch, Example
from raypan.nn.layers import Head, cross_entropy
from raypan.nn.model import Gather, NeuralModel
from raypan.tasks.verification.sampling import PairSampler, known_texts
from raypan.utils.hashing import key_of, seeded_rng
from raypan.utils.notices import Notice, TextCode

_FANDOMS = "fandoms.json"


class JointSettings(ModelSettings):
    fandoms: bool = True
    """Whether the classification heads get an embedding of each text's fandom (its topic). An
    unknown or missing fandom is a zero vector."""
    topic_loss: bool = True
    """Whether to train a second head to predict if the two texts share a fandom."""
    fandom_width: Count = 512
    """The size of a fandom's embedding."""
    head_width: Count = 512
    """The size of the hidden layer in each classification head."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate in the classification heads."""
    draws: Count = 1
    """How many random draws of windows to average when scoring a pair."""
    new_pairs: bool = False
    """Whether to draw new training pairs in each epoch, from the texts and their authors."""


class JointHeads(nn.Module):
    """Maps the texts' feature to two logits: one author, and one topic."""

    def __init__(self, settings: JointSettings, width: int, fandoms: int) -> None:
        super().__init__()
        self.fandoms = None
        if settings.fandoms:
            self.fandoms = nn.Embedding(fandoms + 1, settings.fandom_width)
            nn.init.normal_(self.fandoms.weight, std=0.02)
            width += 2 * settings.fandom_width
        self.heads = nn.ModuleList(
            Head(width, settings.head_width, nn.ReLU(), settings.dropout)
            for _ in range(1 + settings.topic_loss)
        )

    def forward(self, feature: Tensor, fandoms: Tensor) -> Tensor:
        if self.fandoms is not None:
            embedded = self.fandoms(fandoms) * (fandoms > 0)[..., None]
            feature = torch.cat([feature, embedded.flatten(1)], 1)
        return torch.cat([head(feature) for head in self.heads], 1)


class JointModel(NeuralModel):
    shard_size = 128
    has_additive_loss = True

    @abstractmethod
    def window(self, text: str, rng: np.random.Generator) -> np.ndarray:
        """Return the part of a text that the network reads."""

    @abstractmethod
    def joined(self, first: np.ndarray, second: np.ndarray) -> Example:
        """Return two windows as one input."""

    @staticmethod
    def fandom_files(corpus: Corpus) -> Files:
        topics = (pc.list_flatten(each["topics"]) for each in (corpus.records, corpus.known))
        names = {name for own in topics for name in own.unique().drop_null().to_pylist()}
        return {_FANDOMS: as_json(sorted(names))}

    @cached_property
    def fandoms(self) -> dict[str | None, int]:
        return {name: number for number, name in enumerate(self.read_json(_FANDOMS), 1)}

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        if self.settings.new_pairs:
            corpus = corpus.with_records(
                PairSampler(known_texts(corpus)).balanced(len(corpus), rng)
            )
        return super().epoch_samples(corpus, rng)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        example = self._input(record, [self.window(text, rng) for text in record.texts])
        return {**example, "labels": np.array(record.labels)}

    def loss(self, outputs: Tensor, batch: Batch, gather: Gather) -> Tensor:
        loss = cross_entropy(outputs[:, :1], batch["labels"], batch["weights"])
        if not self.settings.topic_loss:
            return loss
        first, second = batch["fandoms"].split(1, dim=1)
        known = (first > 0) & (second > 0) & (batch["weights"] > 0)
        return loss + cross_entropy(outputs[:, 1:], first == second, known.float())

    def screen(self, text: str) -> Notice | None:
        return None if text.strip() else TextCode.EMPTY()

    def encode(self, records: Sequence[Record]) -> list[Example]:
        """Cut each text's windows, seeded by its content so that its score is repeatable."""
        draws, windows = range(self.settings.draws), {}
        for text in {text for record in records for text in record.texts}:
            rng = seeded_rng("windows", key_of(text))
            windows[text] = [self.window(text, rng) for _ in draws]
        return [
            self._input(record, [windows[text][draw] for text in record.texts])
            for record in records
            for draw in draws
        ]

    def predict(self, encoded: list[Example]) -> np.ndarray:
        logits = np.array(self.run(encoded), np.float64)[:, 0]
        return sigmoid(logits.reshape(-1, self.settings.draws).mean(1))

    def _input(self, record: Record, windows: Sequence[np.ndarray]) -> Example:
        fandoms = [self.fandoms.get(name, 0) for name in record.topics or (None, None)]
        return {**self.joined(*windows), "fandoms": np.array(fandoms)}
