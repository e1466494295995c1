"""A small network over n-gram counts that learns to put one author's texts together."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from raypan.config.settings import Count, ModelSettings
from raypan.core.model import WEIGHTS, Files
from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import SCHEMA, Record
from raypan.nn.batching import Batch, Example, collate
from raypan.nn.model import Gather, NeuralModel
from raypan.tasks.verification.net import profile
from raypan.tasks.verification.net.network import Network, contrastive_loss
from raypan.tasks.verification.net.profile import Profile
from raypan.tasks.verification.sampling import PairSampler, known_texts, log_uniform, piece
from raypan.tasks.verification.screen import Screen
from raypan.tasks.verification.stylometry import compiled, windows
from raypan.tasks.verification.stylometry.counter import COMPILED_COUNTER, SparseCounts
from raypan.tasks.verification.stylometry.embedding import double_products, unit
from raypan.tasks.verification.stylometry.ngram_model import NgramModel, ngram_files
from raypan.text.folding import clean
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of, seeded_rng
from raypan.utils.pipeline import chunks

PROFILE = "profile.safetensors"

_WINDOWS_AT_ONCE = 128
_PART_BITS, _MOST_PARTS = 11, 32
_SLOPE, _MIDDLE = 10, 0.25  # From a cosine to log-odds, until a calibration says better.


class NgramNetSettings(ModelSettings):
    former_defaults: ClassVar = {"keyword_dimensions": 256, "keyword_share": 0.4}
    fixed_by_parent: ClassVar = ("vocabulary", "window_characters")

    vocabulary: int = Field(65_000, ge=100, le=1_000_000)
    """The most n-grams to count. Those that most training texts have are kept."""
    dimensions: int = Field(128, ge=2, le=2048)
    """How many numbers the network gives for a text. The first layer is half as wide again."""
    hidden: Count = 512
    """The width of the hidden layer."""
    keyword_dimensions: int = Field(1920, ge=0, le=4096)
    """How many more numbers of a text's vector describe the rare words that authors come back to,
    such as names. They help a search, and do not count in a pair's probability."""
    keyword_share: float = Field(0.65, ge=0, lt=1)
    """The share of those numbers in the cosine of two vectors."""
    window_characters: int = Field(4000, ge=200, le=windows.LONGEST)
    """A longer text is read as up to 24 windows of this length, and its vector is their mean."""
    texts: int = Field(4, ge=2, le=64)
    """The most texts of one author in a training example. Each is from another work."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of a text's n-grams that is hidden from the network in training."""
    cut_share: float = Field(0.15, ge=0, le=1)
    """The share of the training texts that are cut to a random length, down to `model.shortest`."""
    scale: float = Field(20.0, gt=0, le=100)
    """The inverse temperature, by which cosines are multiplied in the loss."""
    shortest: Count = 200
    """The fewest characters that a text needs to get an answer. If the training texts are short,
    raypan lowers this limit to suit them, but not below 100."""


class NgramNet(NgramModel, NeuralModel):
    """A text's row has the network's vector, and then the sketch of its keywords."""

    Settings = NgramNetSettings
    shard_size = 2**15
    # Training reads only its IDF, which follows from the vocabulary and the data.
    refitted_files = (PROFILE,)
    canonical = staticmethod(clean)

    @classmethod
    def start(
        cls, settings: NgramNetSettings, corpus: Corpus
    ) -> tuple[Files, Mapping[str, Tensor]]:
        authors, rng = PairSampler(known_texts(corpus)).authors, seeded_rng("ngram-net")
        width = settings.window_characters
        texts = profile.sample(list(authors.values()), corpus.store, width, rng)
        vocabulary, fitted = profile.fit(texts, settings.vocabulary)
        if not len(vocabulary.ngrams):
            raise UserError("the training texts are too short: no two have an n-gram in common")
        screen = Screen.fit_on_sample(corpus, settings.shortest, rng)
        return {**ngram_files(screen, width, vocabulary), PROFILE: fitted.to_safetensors()}, {}

    def build(self) -> nn.Module:
        size = self.settings.dimensions
        network = Network(len(self.vocabulary.ngrams), size * 3 // 2, self.settings.hidden, size)
        if WEIGHTS not in self.files:
            network.draw_first_layer()
        return network

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        """Draw an epoch's samples, each of one author's texts.

        An author with more works gets more turns.
        """
        authors = list(PairSampler(known_texts(corpus)).authors.items())
        turns = np.array([min(len(works), 3 * self.settings.texts) for _, works in authors])
        order = np.resize(np.repeat(np.arange(len(authors)), turns), max(len(corpus), turns.sum()))
        rows = []
        for name, works in (authors[n] for n in rng.permutation(order)[: len(corpus)].tolist()):
            keys = [text.key for text in profile.from_works(works, self.settings.texts, rng)]
            labels = [1] * (len(keys) - 1)
            rows.append({"texts": keys, "authors": [name] * len(keys), "labels": labels})
        return pa.Table.from_pylist(rows, SCHEMA)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        assert record.authors and record.authors[0] is not None
        texts = [self._cut(profile.window(text, self.width, rng), rng) for text in record.texts]
        texts += [""] * (self.settings.texts - len(texts))
        inputs, kept_share = [], 1 - self.settings.dropout
        for text in texts:
            ids, values = self._input(self._count(text))
            kept = np.flatnonzero(rng.random(len(ids) if text else 0, np.float32) < kept_share)
            inputs.append((ids.take(kept), values.take(kept) / kept_share))
        author = np.array([key_of(record.authors[0])])
        return {**_joined(inputs), "author": author, "labels": np.array([1])}

    def loss(self, outputs: Tensor, batch: Batch, gather: Gather) -> Tensor:
        return contrastive_loss(outputs, batch, gather, self.settings.scale)

    def encode_texts(self, texts: Sequence[str]) -> Any:
        found, counts = windows.windows(list(map(clean, texts)), self.width)
        examples, keywords = [], self._profile.keywords
        sketches = np.empty((len(found), self.settings.keyword_dimensions), np.float32)
        batches = chunks(found, _WINDOWS_AT_ONCE), chunks(sketches, _WINDOWS_AT_ONCE)
        for some, rows in zip(*batches, strict=True):
            counted = list(map(self._count, some))
            rows[:] = [keywords.sketch(each.words, sketches.shape[1]) for each in counted]
            examples.append(self._in_parts(_joined(list(map(self._input, counted)))))
        return examples, sketches, counts

    def embed(self, encoded: Any) -> np.ndarray:
        examples, sketches, counts = encoded
        none = np.empty((0, self.settings.dimensions), np.float32)
        learned = np.concatenate(self.run(examples) if examples else [none])[: len(sketches)]
        return windows.pooled(np.hstack([learned, sketches]), counts).astype(np.float32, copy=False)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        learned, sketches = np.hsplit(rows, [self.settings.dimensions])
        share = self.settings.keyword_share
        return unit(np.hstack([unit(learned) * (1 - share) ** 0.5, unit(sketches) * share**0.5]))

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Score pairs without their keywords, which two people on one subject have in common."""
        cosines = double_products(vectors[:, : self.settings.dimensions], pairs)
        return sigmoid(_SLOPE * (cosines - _MIDDLE))

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        """Return how much the cosine would fall without each n-gram, by its gradient.

        It keeps the shared n-grams that raise it, and those of only one text that lower it.
        """
        found, counts = windows.windows(list(map(clean, texts)), self.width)
        example = _joined([self._input(self._count(each)) for each in found])
        batch = collate([example], self.device)
        with torch.enable_grad():
            values = batch["values"].requires_grad_()
            first, second = (each.mean(0) for each in self.network(batch)[0].split(counts.tolist()))
            (gradient,) = torch.autograd.grad(first @ second, values)
        ids, size = example["ids"], len(self.vocabulary.ngrams)
        effects = np.bincount(ids, (gradient * values.detach())[0].cpu().numpy(), size)
        sides = np.split(ids, [example["sizes"][: counts[0]].sum()])
        is_shared = np.logical_and(*(np.bincount(side, minlength=size) for side in sides))
        return np.where(is_shared == (effects > 0), effects, 0)

    def _in_parts(self, example: Example) -> Example:
        """Let the first layer read its table one part at a time, which fits in a CPU's cache."""
        size = len(self.vocabulary.ngrams)
        bits = max(_PART_BITS, (size // _MOST_PARTS).bit_length())
        arrays = compiled.in_parts(*example.values(), bits, (size >> bits) + 1)
        return dict(zip(example, arrays, strict=True))

    @cached_property
    def _profile(self) -> Profile:
        return Profile.load(self.files[PROFILE])

    def _count(self, text: str) -> SparseCounts:
        return self.vocabulary.sparse(text, COMPILED_COUNTER)

    def _input(self, found: SparseCounts) -> tuple[np.ndarray, np.ndarray]:
        return found.columns, self._profile.values(found)

    def _cut(self, text: str, rng: np.random.Generator) -> str:
        shortest = self._screen.shortest
        if len(text) <= shortest or rng.random() >= self.settings.cut_share:
            return text
        return piece(text, log_uniform(shortest, len(text), rng), rng)


def _joined(inputs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Example:
    ids, values = zip(*inputs, strict=True)
    sizes = np.array(list(map(len, ids)))
    return {"ids": np.concatenate(ids), "values": np.concatenate(values), "sizes": sizes}


MODEL = NgramNet
