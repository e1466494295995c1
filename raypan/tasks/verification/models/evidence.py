"""A likelihood ratio from a small network that has learned when its evidence misleads."""

from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, Self, cast

import numpy as np
from pydantic import Field

from raypan.config.settings import Count, ModelSettings
from raypan.core.ensemble import unpacked
from raypan.core.model import WEIGHTS, Embedder, Feature, Files, Model
from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.tasks.verification.evidence import novelty
from raypan.tasks.verification.evidence.home import Home
from raypan.tasks.verification.evidence.network import HOME_TRAITS, LARGEST, Network
from raypan.tasks.verification.models.stylometric import Stylometric
from raypan.utils.notices import Notice

HOME = "home.json"


class EvidenceSettings(ModelSettings):
    pretrained: bool = True
    """Whether training starts from the default model's network. It knows many kinds of text and of
    misleading reference, which one corpus cannot teach."""
    episodes: Count = 200
    """The number of episodes in an epoch. Each is a reference with up to 2,000 labelled pairs."""
    caution: float = Field(3.0, ge=0)
    """The extra loss for wrong odds of more than 4 to 1, for each unit of their natural log."""
    replay: int = Field(0, ge=0, le=100)
    """How many earlier episodes to learn from again with each new one, which costs little. It helps
    a long run. Checkpoints do not hold them, so with it a resumed run ends with other weights."""
    shortest: Count = 400
    """The fewest characters that a text needs to get an answer without a reference. If the training
    texts are short, raypan lowers this limit to suit them, but not below 100."""


class Evidence(Embedder):
    """The evidence network without a reference. `Adapted` is the same network with one.

    A `stylometric` member, its home, reads the texts. The network decides how far that member's
    odds hold for them.
    """

    Settings = EvidenceSettings
    shard_size = Stylometric.shard_size
    is_guarded = ignores_case = weighs_evidence = True

    @classmethod
    def trainable(cls) -> type[Model]:
        """Return the class that trains this model. Only that one needs torch."""
        found: type[Model] = import_module("raypan.tasks.verification.evidence_training").MODEL
        return found

    @cached_property
    def member(self) -> Stylometric:
        return cast(Stylometric, unpacked(self.files)[0].model)

    @cached_property
    def home(self) -> Home:
        return Home(self.member, self.member.weights, **self.read_json(HOME))

    @cached_property
    def evidence_network(self) -> Network:
        return Network.load(self.files[WEIGHTS])

    def inherited_files(self, settings: Any, corpus: Corpus) -> Files:
        """Fit a new home, since only the network carries over to another corpus."""
        files: Files = cast(Any, self.trainable()).start(settings, corpus)[0]
        return files

    def without_weights(self) -> Self:
        """Keep the weights, which say whether a text is like those of its home."""
        return self

    def screen(self, text: str) -> Notice | None:
        return self.member.screen(text)

    def misfit(self, text: str, usual_length: int) -> float:
        return self.evidence_network.misfit_of(self.home.novelty(self.member.count_middle(text)))

    def encode_texts(self, texts: Sequence[str]) -> Any:
        return self.member.encode_texts(texts)

    def embed(self, encoded: Any) -> np.ndarray:
        return self.home.rows(encoded)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        network = self.evidence_network
        traits, measures = self.home.traits(vectors)
        context, scores = network.home_context(traits, measures), self.home.scores(vectors, pairs)
        cautious = network.home_log_ratios(*scores, *context[pairs.T])
        # The home model is calibrated on its own kind of text. Its odds take over as it grows more
        # likely than not that both texts are of that kind, which a much shorter text cannot show.
        is_long = np.minimum(2 * novelty.relative_lengths(measures), 1)
        fit = (sigmoid(-network.misfit(measures)) * is_long)[pairs].prod(1)
        at_home = scores.at_home.clip(-LARGEST, LARGEST)
        return sigmoid(cautious + (2 * fit - 1).clip(0) * (at_home - cautious))

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, :-HOME_TRAITS]

    def embed_vectors(self, encoded: Any) -> np.ndarray:
        return self.member.embed_vectors(encoded)

    def search_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return self.member.search_vectors(vectors)

    def explain(self, first: str, second: str) -> list[Feature]:
        return self.member.explain(first, second)


MODEL = Evidence
