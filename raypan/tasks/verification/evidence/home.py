"""What the network reads of a text that has no reference: the home model's view of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raypan.tasks.verification.evidence import novelty
from raypan.tasks.verification.evidence.network import HOME_TRAITS
from raypan.tasks.verification.stylometry.embedding import dot_products
from raypan.tasks.verification.stylometry.estimator import Weights
from raypan.tasks.verification.stylometry.ngram_model import NgramModel
from raypan.tasks.verification.stylometry.vocabulary import Counts


class HomeScores(NamedTuple):
    cosines: np.ndarray
    at_home: np.ndarray  # The log-odds, if the texts are like the home model's training texts.


@dataclass(frozen=True)
class Home:
    """A `stylometric` model whose rows are followed by the measures of novelty."""

    model: NgramModel
    weights: Weights
    usual_length: int  # Of its training texts.
    texts: int

    def rows(self, encoded: tuple[Counts, Counts, np.ndarray]) -> np.ndarray:
        first, second, sizes = encoded
        starts = sizes.cumsum() - sizes
        measures = self.novelty(first[starts] + second[starts])
        return np.concatenate([self.weights.encoder.rows(*encoded), measures], 1, dtype=np.float32)

    def novelty(self, counts: Counts) -> np.ndarray:
        space = self.weights.encoder.space
        return novelty.measures(space, counts, self.usual_length, self.texts)

    def traits(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the home model's own traits, in units near 1, and the measures of novelty."""
        own, measures = np.hsplit(rows[:, -HOME_TRAITS:].astype(np.float64), [-novelty.SIZE])
        return (own - [0.1, 0.2, 0.6, 8]) * [10, 5, 5, 1], measures

    def scores(self, rows: np.ndarray, pairs: np.ndarray) -> HomeScores:
        cosines = dot_products(rows[:, :-HOME_TRAITS], pairs)
        traits = rows[:, -HOME_TRAITS : -novelty.SIZE]
        return HomeScores(cosines, self.weights.classifier.in_domain(cosines, traits, pairs))
