"""From a corpus to the fitted parts of the stylometric model."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from safetensors.numpy import load, save

from raypan.progress import Progress
from raypan.seeds import stream
from raypan.verification.sampling import Known
from raypan.verification.stylometry import embedding, selection
from raypan.verification.stylometry.judge import Judge
from raypan.verification.stylometry.metric import Metric
from raypan.verification.stylometry.rehearsal import Sample, joined, rehearse
from raypan.verification.stylometry.vocabulary import Vocabulary

_VOCABULARY_TEXTS = 1000
_AUTHORS_FOR_TRAITS = 16  # With fewer, the judge learns those authors' traits by heart.


@dataclass(frozen=True)
class Weights:
    metric: Metric
    cohort: np.ndarray
    judge: Judge

    def serialised(self) -> bytes:
        """The two large matrices are kept in half precision."""
        arrays = vars(self.metric) | vars(self.judge) | {"cohort": self.cohort}
        arrays |= {name: arrays[name].astype(np.float16) for name in ("directions", "cohort")}
        return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def load(cls, content: bytes) -> Self:
        """In double precision, so that a text's row does not depend on its batch."""
        arrays = {name: array.astype(np.float64) for name, array in load(content).items()}

        def part(kind: Any) -> Any:
            return kind(*(arrays[field.name] for field in fields(kind)))

        return cls(part(Metric), arrays["cohort"], part(Judge))


def fit(
    known: Sequence[Known], texts: Sequence[str], shortest: int, seed: int
) -> tuple[Vocabulary, Weights]:
    """`texts` are cleaned, and have at least `shortest` characters."""
    rng = stream(seed, "stylometry")
    folds = selection.folds(known, rng)
    progress = Progress("Stylometry steps", int(folds.max()) + 3)
    vocabulary = Vocabulary.fit([texts[n] for n in rng.permutation(len(texts))[:_VOCABULARY_TEXTS]])
    pieces = [_piece(text, shortest, rng) for text in texts]
    sample = Sample(known, vocabulary.profiles(texts), vocabulary.profiles(pieces))
    progress.advance(1)

    def space(own: Sample) -> tuple[Metric, np.ndarray]:
        metric = Metric.fit(own.whole, own.cut, own.authors, vocabulary.blocks, seed % 2**32)
        return metric, embedding.cohort_of(metric.place(own.whole.roots[:, 0]), own.authors)

    trials = []
    for fold in np.unique(folds):
        trials.append(rehearse(sample.only(folds == fold), *space(sample.only(folds != fold)), rng))
        progress.advance(1)
    home, away = map(joined, zip(*trials, strict=True))
    enough = np.count_nonzero(np.bincount(sample.authors) > 1) >= _AUTHORS_FOR_TRAITS
    weights = Weights(*space(sample), Judge.fit(home, away) if enough else Judge.plain(home))
    progress.advance(1)
    return vocabulary, weights


def _piece(text: str, shortest: int, rng: np.random.Generator) -> str:
    """Its length is log-uniform, from the least that the model accepts to the whole."""
    length = round(shortest * (len(text) / shortest) ** rng.random())
    start = rng.integers(len(text) - length + 1)
    return text[start : start + length].strip()
