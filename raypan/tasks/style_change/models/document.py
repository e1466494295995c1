"""Many paragraphs or sentences in one pass, so that each boundary is decided with its context."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record, sizes
from raypan.nn.batching import Batch, Example
from raypan.nn.encoders.backbone import TunedBackboneSettings
from raypan.nn.encoders.tokens import inputs
from raypan.nn.layers import Head
from raypan.nn.transformer import TransformerModel

# What a unit's weight is multiplied by for each unit between it and the boundary.
_FADING = 0.6


class DocumentSettings(TunedBackboneSettings):
    max_tokens: int = Field(512, ge=16)
    """The number of tokens in a window. It is reduced if the backbone cannot read that many."""
    unit_tokens: int = Field(128, ge=2)
    """The most tokens to read from one paragraph or sentence. Of a longer one, half are taken from
    its beginning and half from its end."""
    overlap: float = Field(0.3, ge=0, lt=1)
    """The share of a window's paragraphs or sentences that the next window reads again."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate in the classification head."""


class Network(nn.Module):
    """Judges a boundary from the two tokens, the two units and the two sides that meet at it."""

    def __init__(self, model: "Document") -> None:
        super().__init__()
        settings = model.settings
        self.encoder = model.new_encoder()
        self.head = Head(8 * self.encoder.width, self.encoder.width, nn.GELU(), settings.dropout)

    def forward(self, batch: Batch) -> Tensor:
        states = self.encoder(batch).float()
        numbers = torch.arange(1, int(batch["units"].max()) + 1, device=states.device)
        members = batch["units"][:, None] == numbers[:, None]
        place = members.cumsum(2) * members
        units = _mean(members, states)
        first = _mean(place == 1, states)
        last = _mean(members & (place == members.sum(2, keepdim=True)), states)
        features = [
            last[:, :-1],
            first[:, 1:],
            units[:, :-1],
            units[:, 1:],
            *_contrast(units[:, :-1], units[:, 1:]),
            *_contrast(*sides(units, members.any(2))),
        ]
        return self.head(torch.cat(features, 2))[..., 0]


def sides(units: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Return the means of the units before and after each boundary. Near ones count more."""
    numbers = torch.arange(units.shape[1], device=units.device)
    offset = numbers - (numbers[:-1, None] + 0.5)
    weights = _FADING ** offset.abs().floor() * present[:, None]
    return _mean(weights * (offset < 0), units), _mean(weights * (offset > 0), units)


def _mean(weights: Tensor, vectors: Tensor) -> Tensor:
    """A row of weights sums to 1 or more, unless it is for padding."""
    return (weights / weights.sum(2, keepdim=True).clamp(min=1)) @ vectors


def _contrast(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    return (before - after).abs(), before * after


def windows(lengths: Sequence[int], room: int, overlap: float) -> list[range]:
    """Return runs of units that fit in `room`, and hold every boundary. Any two units must fit."""
    found: list[range] = []
    ends, start = np.cumsum([0, *lengths]), 0
    while start < len(lengths) - 1:
        stop = int(np.searchsorted(ends, ends[start] + room, "right")) - 1
        if not found or stop > found[-1].stop:
            found.append(range(start, stop))
        if stop == len(lengths):
            break
        start = max(stop - max(round(overlap * (stop - start)), 1), start + 1)
    return found


class Document(TransformerModel):
    Settings = DocumentSettings
    shard_size = 64

    def build(self) -> nn.Module:
        return Network(self)

    def usual_tokens(self) -> int:
        return int(self.settings.unit_tokens)

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        return super().epoch_samples(corpus.subset(sizes(corpus.records) > 1), rng)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        options = self._windows(record)
        span, example = options[rng.integers(len(options))]
        return {**example, "labels": np.array(record.labels)[span.start : span.stop - 1]}

    def encode(self, records: Sequence[Record]) -> list[tuple[range, Example]]:
        """Return each window, after the numbers of its boundaries among all the records'."""
        encoded, before = [], 0
        for record in records:
            for span, example in self._windows(record):
                encoded.append((range(before + span.start, before + span.stop - 1), example))
            before += len(record.texts) - 1
        return encoded

    def predict(self, encoded: list[tuple[range, Example]]) -> np.ndarray:
        """Score each boundary.

        Where windows overlap, the one with more context around it counts more.
        """
        logits, weights = np.zeros((2, encoded[-1][0].stop if encoded else 0))
        for (span, _), row in zip(encoded, self.run([each for _, each in encoded]), strict=True):
            from_edge = np.arange(1, len(span) + 1)
            context = np.minimum(from_edge, from_edge[::-1])
            logits[span] += context * row[: len(span)]
            weights[span] += context
        return sigmoid(logits / weights)

    def _windows(self, record: Record) -> list[tuple[range, Example]]:
        room = self.fitting(self.settings.max_tokens) - len(self.tokens.before)
        most = min(self.settings.unit_tokens, room // 2 - len(self.tokens.after))
        self.tokens.prefetch(record.texts, most + 1)
        units = [self._unit(text, most) for text in record.texts]
        found: list[tuple[range, Example]] = []
        for span in windows([len(unit) for unit in units], room, self.settings.overlap):
            parts = [self.tokens.before, *units[span.start : span.stop]]
            numbers = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
            alternating = (numbers > 0) & (numbers % 2 == 0)
            found.append((span, {**inputs(np.concatenate(parts), alternating), "units": numbers}))
        return found

    def _unit(self, text: str, most: int) -> np.ndarray:
        ids = self.tokens.beginning(text, most + 1)
        if len(ids) > most:
            ending = self.tokens.ending(text, most + 1)[most // 2 + 1 :]
            ids = np.concatenate([ids[: most // 2], ending])
        return np.concatenate([ids, self.tokens.after])


MODEL = Document
