"""A fusion's members, as the user names them: trained models, or recipes to fit."""

from dataclasses import dataclass, replace

import numpy as np

from raypan.config import recipes
from raypan.config.settings import ModelSettings
from raypan.core import catalog
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.ensemble import Ensemble, load_member
from raypan.core.metadata import ModelMetadata
from raypan.core.predictor import Predictor
from raypan.corpus.corpus import Corpus
from raypan.corpus.store import Store
from raypan.storage.uri import Uri
from raypan.text.folding import clean
from raypan.text.repairs import repaired
from raypan.utils.errors import UserError


class _CleanStore(Store):
    def texts(self, keys: np.ndarray) -> list[str]:
        return [clean(repaired(text)) for text in super().texts(keys)]


@dataclass(frozen=True)
class Recipe:
    kind: type[ClassicalModel]
    settings: ModelSettings

    def fit(self, corpus: Corpus, job: FitContext) -> Predictor:
        """Fit the member on repaired and cleaned text, which is what a fusion gives it to score."""
        cleaned = replace(corpus, store=_CleanStore(corpus.store.files, corpus.store.index))
        model = self.kind(self.settings, self.kind.fit(self.settings, cleaned, job))
        return Predictor(
            catalog.task("verification"),
            model,
            metadata=ModelMetadata(data={"train": corpus.fingerprint()}),
        )


def resolve(name: str, job: FitContext) -> Predictor | Recipe:
    """Load a trained member, or read a recipe.

    A trained member loses its calibration, whose non-answers would discard information.
    """
    if not _is_recipe(name):
        return load_member(name, "verification", job).uncalibrated()
    settings = catalog.load_recipe(name, {"data.train": "the fusion's"})
    catalog.check_task(settings.task, "verification", f"model.members: {name}")
    kind = catalog.model(settings.task, settings.model.name)
    if not issubclass(kind, ClassicalModel) or issubclass(kind, Ensemble):
        raise UserError(
            f"model.members: a fusion cannot fit {name} itself."
            " Train it first, and give its model folder"
        )
    return Recipe(kind, settings.model)


def _is_recipe(name: str) -> bool:
    if name.endswith((".yaml", ".yml")) or name in recipes.shipped():
        return True
    return name.rpartition("/")[0] in catalog.TASKS and not Uri.of(name).exists()
