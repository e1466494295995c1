"""What all questions share: their model, and the provenance and warnings of their answers."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from raypan import __version__
from raypan.analysis.inputs import Inputs, shown
from raypan.analysis.provenance import ModelUsed, Propositions, Provenance, ReferenceUsed
from raypan.core.adaptation import adapted_to
from raypan.core.predictor import Predictor
from raypan.utils import redaction

Answer = TypeVar("Answer", bound=Any)  # A dataclass with `warnings` and `provenance`.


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

    def recorded(
        self,
        answer: Answer,
        asked: Propositions,
        model: LoadedModel,
        reference: ReferenceUsed | None = None,
    ) -> Answer:
        """Return the answer with its provenance, and with every warning of this question."""
        provenance = Provenance(
            **asdict(asked),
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


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Yield a list that receives this thread's warnings. They are still logged as usual."""
    log, collector = logging.getLogger("raypan"), _Collector()
    log.addHandler(collector)
    try:
        yield collector.messages
    finally:
        log.removeHandler(collector)


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            self.messages.append(redaction.masked(record.getMessage()))
        if logging.lastResort and self._stands_in(record.name):
            logging.lastResort.handle(record)

    def _stands_in(self, name: str) -> bool:
        """Return whether it must print a warning, as Python would without collectors."""
        log: logging.Logger | None = logging.getLogger(name)
        handlers: list[logging.Handler] = []
        while log:
            handlers += log.handlers
            log = log.parent if log.propagate else None
        return handlers[:1] == [self] and all(isinstance(each, _Collector) for each in handlers)
