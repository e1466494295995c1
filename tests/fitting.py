"""Fits a classical model in this process, as a training job would."""

import numpy as np

from raypan.config import recipes
from raypan.core import catalog
from raypan.core.classical import FitContext
from raypan.core.predictor import Predictor
from raypan.scoring.scorer import Scorer
from raypan.tracking.loader import load_model
from raypan.utils.pipeline import map_locally


def fit(recipe, corpus, *overrides):
    settings = catalog.load_recipe(
        recipe, recipes.parse_overrides(["data.train=unused", *overrides])
    )
    kind = catalog.model(settings.task, settings.model.name)
    job = FitContext(
        settings.seed,
        lambda name: load_model(name)[0],
        lambda predictor, other: predictor.score(other.read()).values,
        lambda predictor, texts: Scorer(predictor, map_locally).embed_texts(texts),
    )
    model = kind(settings.model, kind.fit(settings.model, corpus, job))
    return Predictor(catalog.task(settings.task), model)


def values(predictor, records):
    return np.asarray(predictor.score(records).values)
