"""A transformer that embeds each text alone, and learns to put one author's texts together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from raypan.config.settings import Count
from raypan.core.model import Files
from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.nn.batching import Batch, Example, padded
from raypan.nn.encoders.backbone import AnyBackboneSettings
from raypan.nn.encoders.pooling import Pooling, PoolingSettings
from raypan.nn.model import Gather
from raypan.nn.portable import Portable
from raypan.nn.transformer import TransformerModel
from raypan.tasks.verification.sampling import (
    AuthoredText,
    PairSampler,
    known_texts,
    records_of,
    shuffled,
)
from raypan.tasks.verification.screen import SCREEN, Screen, ScreenedEmbedder
from raypan.tasks.verification.stylometry.embedding import double_products
from raypan.text.folding import clean
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of, seeded_rng

_RUN = 8  # Samples in a row from one topic, so that a batch has negatives from others too.
_UNSEEN = -1e4  # Finite, so that a row with nothing to compare has no NaN in its gradient.


class SiameseSettings(AnyBackboneSettings):
    max_tokens: int = Field(256, ge=8)
    """The number of tokens in a window. It is reduced if the backbone cannot read that many."""
    windows: Count = 16
    """The most windows to read from one text when scoring. They are spaced evenly over it."""
    scale: float = Field(10.0, gt=0, le=100)
    """The inverse temperature, by which cosines are multiplied in the loss and in the score."""
    shortest: Count = 200
    """The fewest characters that a text needs to get an answer. If the training texts are short,
    raypan lowers this limit to suit them, but not below 100."""


class Network(nn.Module):
    """A unit vector for each window, however the batch nests them."""

    def __init__(self, model: "Siamese") -> None:
        super().__init__()
        self.encoder = model.new_encoder()
        self.pooling = Pooling(model.pooling, self.encoder.width)

    def forward(self, batch: Batch) -> Tensor:
        windows = {name: batch[name].flatten(0, -2) for name in ("ids", "mask", "segments")}
        vectors = self.pooling(self.encoder(windows), windows["mask"])
        return vectors.unflatten(0, batch["ids"].shape[:-1])


def in_topic_runs(
    pairs: Sequence[tuple[AuthoredText, AuthoredText]], rng: np.random.Generator
) -> list[tuple[AuthoredText, AuthoredText]]:
    """Order the pairs in shuffled runs.

    A run has one topic in its first texts, and no author twice.
    """
    turns: Counter[tuple[str | None, str]] = Counter()
    rounds = defaultdict(list)
    for first, second in pairs:
        turns[first.topic, first.author] += 1
        rounds[first.topic, turns[first.topic, first.author]].append((first, second))
    runs = [each[n : n + _RUN] for each in rounds.values() for n in range(0, len(each), _RUN)]
    return [pair for run in shuffled(runs, rng) for pair in run]


class Siamese(ScreenedEmbedder, TransformerModel):
    Settings = SiameseSettings

    @classmethod
    def start(cls, settings: SiameseSettings, corpus: Corpus) -> tuple[Files, Mapping[str, Tensor]]:
        PairSampler(known_texts(corpus))  # Refuses data without authors before any download.
        screen = Screen.fit_on_sample(corpus, settings.shortest, seeded_rng("screen"))
        files, weights = super().start(settings, corpus)
        return {**files, SCREEN: screen.model_dump_json().encode()}, weights

    def inherited_files(self, settings: SiameseSettings, corpus: Corpus) -> Files:
        PairSampler(known_texts(corpus))  # Refuses data without authors.
        return super().inherited_files(settings, corpus)

    @cached_property
    def pooling(self) -> PoolingSettings:
        return PoolingSettings.of(self.files)

    def build(self) -> nn.Module:
        return Network(self)

    def usual_tokens(self) -> int:
        return int(self.settings.max_tokens * max(self.settings.windows // 2, 1))

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        sampler = PairSampler(known_texts(corpus))
        return records_of(in_topic_runs([sampler.same(rng) for _ in range(len(corpus))], rng))

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        assert record.authors and record.authors[0] is not None
        texts = (self._cleaned(self.repair(text)) for text in record.texts)
        windows = [self.tokens.window(text, self._room, rng) for text in texts]
        first, second = map(self._input, windows)
        both = {name: padded([first[name], second[name]]) for name in first}
        return {**both, "author": np.array([key_of(record.authors[0])]), "labels": np.array([1])}

    def loss(self, outputs: Tensor, batch: Batch, gather: Gather) -> Tensor:
        """Return the supervised contrastive loss.

        Each of this worker's texts must pick out its author's texts on the other side of any
        worker's pairs, from among those and all texts by other authors.
        """
        weights = batch["weights"]
        authors = batch["author"].masked_fill(weights == 0, -1)
        all_vectors, all_authors = gather(outputs), gather(authors)
        # The axes: this worker's pair and its side, then any worker's pair and its side.
        with torch.autocast(outputs.device.type, enabled=False):
            logits = self.settings.scale * torch.einsum("asd,btd->asbt", outputs, all_vectors)
        real, same = all_authors >= 0, authors[..., None, None] == all_authors
        across = ~torch.eye(2, dtype=torch.bool, device=outputs.device)[:, None]
        positive = real & same & across
        seen = positive | (real & ~same)
        surprise = -logits.masked_fill(~seen, _UNSEEN).flatten(2).log_softmax(2)
        positive = positive.flatten(2)
        losses = (surprise * positive).sum(2) / positive.sum(2).clamp(min=1)
        return (losses.mean(1, keepdim=True) * weights).sum()

    def encode_texts(self, texts: Sequence[str]) -> list[list[Example]]:
        room, most = self._room, self.settings.windows
        spread = (self.tokens.spread(self._cleaned(text), room, most) for text in texts)
        return [list(map(self._input, windows)) for windows in spread]

    def embed(self, encoded: list[list[Example]]) -> np.ndarray:
        rows = iter(self.run([window for windows in encoded for window in windows]))
        width = self.pooling.dense[-1].width if self.pooling.dense else self.config["hidden_size"]
        vectors = np.zeros((len(encoded), width), np.float32)
        for vector, windows in zip(vectors, encoded, strict=True):
            total = np.sum([next(rows) for _ in windows], axis=0, dtype=np.float64)
            vector[:] = total / (np.linalg.norm(total) or 1.0)
        return vectors

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return sigmoid(self.settings.scale * (double_products(vectors, pairs) - 0.5))

    def portable(self) -> Portable:
        most = self.fitting(self.settings.max_tokens)
        windows = (
            f"the windows: raypan averages up to {self.settings.windows} over a long text, and the"
            f" export reads its first {most:,} tokens"
        )
        return Portable.of(self, most, [windows], cleans=True)

    def _cleaned(self, text: str) -> str:
        """Clean a text. A space that ends the prompt belongs to the text's first token."""
        return f" {clean(text)}" if self.pooling.prompt.endswith(" ") else clean(text)

    def _input(self, window: np.ndarray) -> dict[str, np.ndarray]:
        return self.tokens.single(np.concatenate([self._prompt, window]))

    @cached_property
    def _prompt(self) -> np.ndarray:
        return self.tokens.of([self.pooling.prompt.removesuffix(" ")])[0]

    @cached_property
    def _room(self) -> int:
        around = len(self.tokens.before) + len(self._prompt) + len(self.tokens.after)
        if (room := self.fitting(self.settings.max_tokens) - around) < 1:
            raise UserError(f"model.max_tokens: the encoder's prompt alone takes {around}")
        return room


MODEL = Siamese
