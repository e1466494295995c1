"""The evidence model as the training loop sees it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch
from cachetools import LRUCache
from torch import Tensor, nn

from raypan.core import catalog
from raypan.core.ensemble import packed
from raypan.core.model import WEIGHTS, Files, as_json
from raypan.core.predictor import Predictor
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import SCHEMA, Record
from raypan.nn.batching import Batch, Example
from raypan.nn.model import Gather, NeuralModel
from raypan.tasks.verification.evidence import examples, shipped
from raypan.tasks.verification.evidence.augmentation import Text
from raypan.tasks.verification.evidence.episodes import (
    EpisodeSampler,
    Kind,
    collections_of,
    home_of,
)
from raypan.tasks.verification.evidence.module import EvidenceModule, unflattened
from raypan.tasks.verification.evidence.network import Network
from raypan.tasks.verification.models.evidence import HOME, Evidence, EvidenceSettings
from raypan.tasks.verification.models.stylometric import Stylometric, StylometricSettings
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.estimator import authored_texts
from raypan.text.folding import folded
from raypan.text.repairs import repaired
from raypan.utils.hashing import key_of

_CACHED_CHARACTERS = 2**27  # Folding a text takes longer than all else that an episode does to it.


class TrainableEvidence(Evidence, NeuralModel):
    """Trains on episodes. A sample's id has its kind, and how many texts are its reference."""

    wants_gpu = False  # Scoring runs on NumPy.
    examples_in_a_block = 4  # Each takes up to 7 MB.
    has_additive_loss = True

    @classmethod
    def start(
        cls, settings: EvidenceSettings, corpus: Corpus
    ) -> tuple[Files, Mapping[str, Tensor]]:
        """Fit the home model to the collection that has the most text."""
        texts = home_of(collections_of(authored_texts(corpus)), corpus.store).texts
        own = StylometricSettings(name="stylometric", shortest=settings.shortest)
        model = Stylometric(own, Stylometric.fit_to(own, texts, corpus.store, seed=0))
        lengths = corpus.store.lengths(np.array([text.key for text in texts]))
        facts = {"usual_length": min(int(np.median(lengths)), model.width), "texts": len(texts)}
        return {
            **packed([Predictor(catalog.task("verification"), model)]),
            HOME: as_json(facts),
        }, {}

    def build(self) -> nn.Module:
        first = safetensors.numpy.load(shipped.weights()) if self.settings.pretrained else None
        return EvidenceModule(self.settings.caution, self.settings.replay, first)

    def epoch_samples(self, corpus: Corpus, rng: np.random.Generator) -> pa.Table:
        sampler, rows = EpisodeSampler(authored_texts(corpus), corpus.store), []
        for _ in range(self.settings.episodes):
            episode = sampler.draw(rng)
            texts = [*episode.reference, *episode.asked]
            rows.append(
                {
                    "id": f"{episode.kind}/{len(episode.reference)}",
                    "texts": [text.key for text in texts],
                    "authors": [text.author for text in texts],
                    "works": [text.work or str(text.key) for text in texts],
                    "topics": [text.topic for text in texts],
                    "labels": [1],
                }
            )
        return pa.Table.from_pylist(rows, SCHEMA)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        assert record.id and record.authors and record.works and record.topics
        kind, size = record.id.split("/")
        columns: list[Any] = [
            map(self._folded, record.texts),
            record.authors,
            record.works,
            record.topics,
        ]
        texts = list(map(Text, *columns))
        reference, asked = [text.words for text in texts[: int(size)]], texts[int(size) :]
        return examples.example(cast(Kind, kind), reference, asked, self.home, rng)

    def loss(self, outputs: Tensor, batch: Batch, gather: Gather) -> Tensor:
        return (outputs * batch["weights"][:, 0]).sum()

    def without_weights(self) -> Self:
        files = {name: content for name, content in self.files.items() if name != WEIGHTS}
        return type(self)(self.settings, files, self.runtime)

    @cached_property
    def evidence_network(self) -> Network:
        """Return the NumPy network. It asks the module for weights, which may be sharded."""
        with torch.no_grad():
            flat = self.network({"none": torch.zeros(1, device=self.device)})
        named = unflattened(flat.double().cpu())
        return Network({name: each.numpy() for name, each in named.items()})

    @cached_property
    def _cache(self) -> LRUCache[int, str]:
        return LRUCache(_CACHED_CHARACTERS, len)

    def _folded(self, text: str) -> str:
        if (key := key_of(text)) not in self._cache:
            self._cache[key] = folded(repaired(text[: windows.LONGEST]))
        return self._cache[key]


MODEL = TrainableEvidence
