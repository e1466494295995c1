"""Puts a question to a model, and completes the answer with its provenance and its warnings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from raypan import __version__
from raypan.analysis import comparison, grouping, propositions, segmentation
from raypan.analysis.grouping import Grouping
from raypan.analysis.inputs import Inputs, shown
from raypan.analysis.logged_warnings import logged_warnings
from raypan.analysis.provenance import ModelUsed, Provenance, ReferenceUsed, sha256_of
from raypan.analysis.segmentation import Segmentation
from raypan.analysis.verdicts import Comparisons, Known
from raypan.core.adaptation import adapted_to
from raypan.core.predictor import Predictor
from raypan.text.prose import Reading

Answer = TypeVar("Answer", Comparisons, Grouping, Segmentation)


@dataclass(frozen=True)
class LoadedModel:
    """A model with what an answer's provenance says of it."""

    predictor: Predictor
    source: str
    original: ModelUsed | None = None  # The model that was loaded, if this is adapted from it.
    reference_name: str | None = None

    @cached_property
    def used(self) -> ModelUsed:
        """Describe the model as it was loaded."""
        return self.original or ModelUsed.of(self.predictor, self.source)

    def adapted(self, reference: Any, inputs: Inputs) -> Self:
        """Return the model adapted to a path or to texts in memory."""
        predictor = adapted_to(self.predictor, inputs.reference(reference))
        return type(self)(predictor, self.source, self.used, shown(reference))


@dataclass(frozen=True)
class Question:
    """One call of `compare`, `group` or `segment`. Its texts must be read through `inputs`."""

    command: str
    inputs: Inputs
    earlier: Sequence[str]  # The warnings from adapting its model beforehand.
    logged: Sequence[str]

    def compare(
        self, model: LoadedModel, texts: Mapping[str, str], known: Known, closed: bool
    ) -> Comparisons:
        """Compare each questioned text with the candidates."""
        results = comparison.compare_each(model.predictor, texts, known, closed)
        return self._recorded(results, propositions.of_comparisons(model.predictor, results), model)

    def group(self, model: LoadedModel, texts: Mapping[str, str]) -> Grouping:
        """Sort texts into groups by author."""
        result = grouping.group(model.predictor, texts)
        return self._recorded(result, propositions.of_grouping(), model)

    def segment(
        self,
        model: LoadedModel,
        name: str,
        text: str,
        reading: Reading | None,
        reference: Any,
        known: Sequence[str] | None,
    ) -> Segmentation:
        """Find where a document's author changes. `reference` is a path, texts, or None."""
        hashes: list[str] = []
        others = None if reference is None else _hashing(self.inputs.reference(reference), hashes)
        result = segmentation.segment(model.predictor, name, text, reading, others, known)
        used = None
        if reference is not None:
            digest = sha256_of("".join(sorted(hashes)))
            used = ReferenceUsed(shown(reference), len(hashes), 0, digest)
        asked = propositions.of_segmentation(model.predictor, name)
        return self._recorded(result, asked, model, used)

    def _recorded(
        self,
        answer: Answer,
        asked: propositions.Propositions,
        model: LoadedModel,
        reference: ReferenceUsed | None = None,
    ) -> Answer:
        provenance = Provenance(
            propositions=[asked.first, asked.alternative],
            prior=asked.prior,
            prior_basis=asked.prior_basis,
            scale=asked.scale,
            inputs=list(dict.fromkeys(self.inputs.hashes)),
            reference=reference or ReferenceUsed.of(model.predictor, model.reference_name),
            model=model.used,
            version=__version__,
            date=datetime.now(UTC).isoformat(timespec="seconds"),
            command=self.command,
        )
        warnings = [*self.earlier, *self.inputs.warnings, *self.logged, *answer.warnings]
        return replace(answer, warnings=list(dict.fromkeys(warnings)), provenance=provenance)


@contextmanager
def asking(command: str, inputs: Inputs, earlier: Sequence[str] = ()) -> Iterator[Question]:
    """Yield a question whose answer holds every warning that is logged in this block."""
    with logged_warnings() as logged:
        yield Question(command, inputs, earlier, logged)


def _hashing(texts: Iterable[tuple[str, str | None]], hashes: list[str]) -> Iterator[str]:
    """Yield the texts and note their hashes, since they may be too many to keep."""
    for text, _ in texts:
        hashes.append(sha256_of(text))
        yield text
