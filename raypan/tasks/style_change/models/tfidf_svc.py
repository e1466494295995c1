"""The baseline of Kucukkaya, Sahin and Toraman: an SVC on two paragraphs' TF-IDF and counts."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field
from safetensors.numpy import load, save

from raypan.config.settings import Count, ModelSettings
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import WEIGHTS, Files, as_json
from raypan.core.scores import sigmoid
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import Record
from raypan.tasks.style_change.boundaries import adjacent, as_pairs
from raypan.tasks.style_change.kernel import Kernel, Vectors
from raypan.tasks.style_change.paragraph_features import Featurizer
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng

FEATURES = "features.json"


class TfidfSvcSettings(ModelSettings):
    c: float = Field(1.0, gt=0)
    """The support vector classifier's C, which is its penalty for training errors."""
    balanced: bool = True
    """Whether to weight each class inversely to its share of the training labels."""
    sample: Count = 20_000
    """The most boundaries to fit on. The seed determines the sample. The kernel matrix takes 8
    bytes times the square of this number."""


def probabilities(decisions: np.ndarray) -> np.ndarray:
    """Return probabilities above 0.5 exactly where the decision is positive, however slightly."""
    values = sigmoid(decisions)
    return np.where(decisions > 0, values.clip(min=np.nextafter(0.5, 1)), values.clip(max=0.5))


class TfidfSvc(ClassicalModel):
    Settings = TfidfSvcSettings

    @classmethod
    def fit(cls, settings: TfidfSvcSettings, corpus: Corpus, job: FitContext) -> Files:
        from sklearn.svm import SVC

        sample = training_boundaries(corpus, settings.sample, job.seed)
        pairs = adjacent(sample.read())
        featurizer = Featurizer.fit(pairs)
        vectors = featurizer.vectors(pairs)
        gamma = vectors.scale_gamma()
        weights = "balanced" if settings.balanced else None
        svc = SVC(C=settings.c, kernel="precomputed", class_weight=weights)
        svc.fit(Kernel(vectors, gamma).matrix(vectors), sample.labels)
        own = {"duals": svc.dual_coef_[0], "intercept": svc.intercept_, "gamma": np.array([gamma])}
        return {
            FEATURES: as_json(featurizer.model_dump()),
            WEIGHTS: save(vectors[svc.support_].tensors() | own),
        }

    @cached_property
    def _featurizer(self) -> Featurizer:
        return Featurizer(**self.read_json(FEATURES))

    @cached_property
    def _fitted(self) -> dict[str, np.ndarray]:
        return load(self.files[WEIGHTS])

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(Vectors.of_tensors(self._fitted), self._fitted["gamma"].item())

    def encode(self, records: Sequence[Record]) -> Vectors:
        return self._featurizer.vectors(adjacent(records))

    def predict(self, encoded: Vectors) -> np.ndarray:
        sums = self._kernel.weighted_sums(encoded, self._fitted["duals"])
        return probabilities(sums + self._fitted["intercept"])


def training_boundaries(corpus: Corpus, count: int, seed: int) -> Corpus:
    sample = as_pairs(corpus).sample(count, seeded_rng(seed, "fitting sample"))
    changes = int(np.count_nonzero(sample.labels))
    if changes in (0, len(sample)):
        hint = ". Raise model.sample" if len(sample) < len(corpus.labels) else ""
        raise UserError(
            f"fitting takes boundaries of both kinds, but {changes} of the {len(sample)} training"
            f" boundaries that it read have a change{hint}"
        )
    return sample


MODEL = TfidfSvc
