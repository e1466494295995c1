"""Adapting a trained model to a user's reference texts, for the tasks that can."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

from raypan.core.predictor import Predictor
from raypan.core.task import Task
from raypan.corpus import texts
from raypan.corpus.records import Source
from raypan.utils.errors import UserError

Reference = Source | Iterable[tuple[str, str | None]]  # Texts, each with its author if known.


class AdaptableTask(Task):
    """A task whose models can be fitted to unlabelled texts."""

    @abstractmethod
    def adapt(self, predictor: Predictor, reference: Iterable[tuple[str, str | None]]) -> Predictor:
        """Return a model that scores against these texts, which need no labels."""

    def adapt_among(self, predictor: Predictor, texts: Sequence[str]) -> Predictor | None:
        """Return a model whose reference is the very texts in question, if they are enough."""
        return None


def adapted_to(predictor: Predictor, reference: Reference) -> Predictor:
    """Return the model adapted to a reference, or raise if its task cannot adapt."""
    if not isinstance(task := predictor.task, AdaptableTask):
        raise UserError(f"a {task.name} model cannot be adapted to reference texts")
    if isinstance(reference, Source):
        reference = texts.reference(reference)
    return task.adapt(predictor, reference)
