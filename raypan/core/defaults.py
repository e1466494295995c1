"""The two models that come with raypan."""

from pathlib import Path

from raypan.core import catalog
from raypan.core.catalog import DEFAULT_MODEL, DEFAULT_SEGMENTER
from raypan.core.predictor import Predictor
from raypan.core.segmenter import COEFFICIENTS
from raypan.storage.uri import Uri

SEGMENTER_FOLDER = Path(__file__).parent / "default_segmenter"


def default_verifier() -> Predictor:
    return Predictor.load(Uri.of(DEFAULT_MODEL))


def default_segmenter() -> Predictor:
    task = catalog.task("style-change")
    kind = catalog.model(task.name, DEFAULT_SEGMENTER)
    files = {COEFFICIENTS: (SEGMENTER_FOLDER / COEFFICIENTS).read_bytes()}
    return Predictor(task, kind(kind.Settings(name=DEFAULT_SEGMENTER), files))
