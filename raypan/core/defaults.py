"""The two models that come with raypan."""

from raypan.core import catalog
from raypan.core.catalog import DEFAULT_MODEL, DEFAULT_SEGMENTER
from raypan.core.predictor import Predictor
from raypan.utils.storage.uri import Uri


def default_verifier() -> Predictor:
    return Predictor.load(Uri.of(DEFAULT_MODEL))


def default_segmenter() -> Predictor:
    task = catalog.task("style-change")
    kind = catalog.model(task.name, DEFAULT_SEGMENTER)
    return Predictor(task, kind(kind.Settings(name=DEFAULT_SEGMENTER), {}))
