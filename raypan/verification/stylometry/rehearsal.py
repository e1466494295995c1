"""Pairs by authors whom the metric never saw, for the judge to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypan.verification.sampling import Known, PairSampler
from raypan.verification.stylometry import embedding
from raypan.verification.stylometry.judge import Trials
from raypan.verification.stylometry.metric import Metric
from raypan.verification.stylometry.vocabulary import Profiles

_HOME_PAIRS = 3000
_DOMAINS = 40
_DOMAIN_PAIRS = 30
_OFFSETS = (0.3, 1.2)  # A domain's distance from home, where a whole text's is 1.
_CUT_SHARE = 0.4


@dataclass(frozen=True)
class Sample:
    """Texts of known authorship, with the profile of each and of a shorter piece of it."""

    known: Sequence[Known]
    whole: Profiles
    cut: Profiles

    @property
    def authors(self) -> np.ndarray:
        return np.unique([text.author for text in self.known], return_inverse=True)[1]

    def only(self, mask: np.ndarray) -> "Sample":
        known = [self.known[row] for row in np.flatnonzero(mask).tolist()]
        return Sample(known, self.whole[mask], self.cut[mask])


def rehearse(
    held: Sample, metric: Metric, cohort: np.ndarray, rng: np.random.Generator
) -> tuple[Trials, Trials]:
    """Pairs as they are, and pairs in made-up domains, each of which moves both texts alike."""
    sampler = PairSampler(held.known)
    row_of = {text.key: row for row, text in enumerate(held.known)}
    roots = np.concatenate([held.whole.roots, held.cut.roots])
    lengths = np.concatenate([held.whole.lengths, held.cut.lengths])
    points = metric.place(roots)
    radius = float(np.median(np.linalg.norm(points[: len(row_of), 0], axis=1)))

    def trials(count: int, offset: np.ndarray | float) -> Trials:
        labels = np.arange(count) % 2
        drawn = [sampler.same(rng) if label else sampler.different(rng) for label in labels]
        pairs = np.array([[row_of[text.key] for text in pair] for pair in drawn])
        pairs += len(row_of) * (rng.random(pairs.shape) < _CUT_SHARE)
        used, pairs = np.unique(pairs, return_inverse=True)
        rows = embedding.embed(points[used] + offset, lengths[used], cohort)
        return Trials(embedding.features(rows, pairs.reshape(-1, 2)), labels)

    def offset() -> np.ndarray:
        """Partly like a known author, and partly like nothing seen."""
        novel = embedding.unit(rng.standard_normal(cohort.shape[1:], dtype=np.float32))
        direction = embedding.unit(novel + rng.uniform(0, 2) * rng.choice(cohort))
        return np.asarray(direction * radius * rng.uniform(*_OFFSETS))

    away = [trials(_DOMAIN_PAIRS, offset()) for _ in range(_DOMAINS)]
    return trials(_HOME_PAIRS, 0.0), joined(away)


def joined(parts: Sequence[Trials]) -> Trials:
    features = np.concatenate([part.features for part in parts])
    return Trials(features, np.concatenate([part.labels for part in parts]))
