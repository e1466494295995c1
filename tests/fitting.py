"""Fits a classical model in this process, as a training job would."""

import numpy as np

from raypan import catalog, recipes
from raypan.model import Fitting
from raypan.predictor import Predictor
from raypan.storage import Uri


def fit(recipe, corpus, *overrides):
    settings = recipes.load(recipe, recipes.parse_overrides(["data.train=unused", *overrides]))
    kind = catalog.model(settings.task, settings.model.name)
    job = Fitting(
        settings.seed,
        lambda folder: Predictor.load(Uri.of(folder)),
        lambda predictor, other: predictor.score(other.read()).values,
    )
    model = kind(settings.model, kind.fit(settings.model, corpus, job))
    return Predictor(catalog.task(settings.task), model)


def values(predictor, records):
    return np.asarray(predictor.score(records).values)
