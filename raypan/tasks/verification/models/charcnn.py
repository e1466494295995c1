"""(CN)²: character convolutions and recursive self-attention (Ordoñez, Rivera Soto and Chen)."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from raypan.config.settings import Count
from raypan.core.model import Files, as_json
from raypan.corpus.corpus import Corpus
from raypan.nn.batching import Batch, Example
from raypan.tasks.verification.joint_model import JointHeads, JointModel, JointSettings
from raypan.text.characters import code_points
from raypan.utils.hashing import seeded_rng

_CHARACTERS = "characters.json"
_UNKNOWN = 1  # 0 is padding.
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 2000, 20_000


class CharCnnSettings(JointSettings):
    windows: Count = 5
    """How many random windows to take from each text. They are stacked as input channels."""
    window_characters: int = Field(1000, ge=8)
    """The number of characters in a window. A shorter text is read whole."""
    vocabulary: Count = 4800
    """How many of the commonest characters get their own embedding. All others share one."""
    embedding_width: Count = 16
    """The size of a character's embedding."""
    longest_ngram: int = Field(5, ge=2, le=8)
    """The widest convolution, in characters. There is one for each width from 1 to this."""
    filters: Count = 512
    """The number of filters in each convolution."""
    feature_width: Count = 512
    """The size of the vector that represents a text."""
    fixed_by_parent: ClassVar[tuple[str, ...]] = ("vocabulary",)


class SelfAttention(nn.Module):
    """One head, with a residual connection and a layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)

    def forward(self, vectors: Tensor) -> Tensor:
        attended = nn.functional.scaled_dot_product_attention(*self.project(vectors).chunk(3, -1))
        return self.norm(vectors + attended)


class Network(nn.Module):
    def __init__(self, settings: CharCnnSettings, characters: int, fandoms: int) -> None:
        super().__init__()
        sizes, filters = range(1, settings.longest_ngram + 1), settings.filters
        channels = settings.windows * settings.embedding_width
        self.embedding = nn.Embedding(characters + 2, settings.embedding_width, padding_idx=0)
        self.convolutions = nn.ModuleList(nn.Conv1d(channels, filters, size) for size in sizes)
        self.attentions = nn.ModuleList(SelfAttention(filters) for _ in sizes[1:])
        self.feature = nn.Linear(len(sizes) * filters, settings.feature_width)
        self.heads = JointHeads(settings, 2 * settings.feature_width, fandoms)

    def forward(self, batch: Batch) -> Tensor:
        ids = batch["ids"].flatten(0, 1)
        stacked, padding = self.embedding(ids).transpose(2, 3).flatten(1, 2), ids[:, :1] == 0
        vectors, *longer = (_strongest(each(stacked), padding) for each in self.convolutions)
        for attend, ngrams in zip(self.attentions, longer, strict=True):
            vectors = attend(torch.cat([ngrams, vectors], 1))
        features = self.feature(vectors.flatten(1)).reshape(len(batch["ids"]), -1)
        return self.heads(features, batch["fandoms"])


def _strongest(responses: Tensor, padding: Tensor) -> Tensor:
    """Return each filter's maximum over the n-grams that end in the text, or else its first."""
    outside = padding[..., -responses.shape[2] :].clone()
    outside[..., 0] = False
    return responses.masked_fill(outside, -torch.inf).max(2).values[:, None]


class CharCnn(JointModel):
    Settings = CharCnnSettings

    @classmethod
    def start(cls, settings: CharCnnSettings, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        texts = corpus.sample_texts(_SAMPLED_TEXTS, seeded_rng("characters"))
        sample = "".join(text[:_SAMPLED_CHARACTERS] for text in texts)
        points, counts = np.unique(code_points(sample), return_counts=True)
        commonest = points[np.argsort(-counts, kind="stable")[: settings.vocabulary]]
        return {_CHARACTERS: as_json("".join(map(chr, commonest))), **cls.fandom_files(corpus)}, {}

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Return each code point's number."""
        known, numbers = code_points(self.read_json(_CHARACTERS)), np.full(0x110000, _UNKNOWN)
        numbers[known] = np.arange(len(known)) + _UNKNOWN + 1
        return numbers

    def build(self) -> nn.Module:
        return Network(self.settings, len(self.read_json(_CHARACTERS)), len(self.fandoms))

    def window(self, text: str, rng: np.random.Generator) -> np.ndarray:
        size = self.settings.window_characters
        ids = np.zeros((self.settings.windows, size), np.int32)
        for row in ids:
            start = rng.integers(max(len(text) - size, 0) + 1)
            row[: len(text)] = self._numbers[code_points(text[start : start + size])]
        return ids

    def joined(self, first: np.ndarray, second: np.ndarray) -> Example:
        return {"ids": np.stack([first, second])}


MODEL = CharCnn
