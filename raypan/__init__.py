"""Authorship verification and style change detection. Begin with `load`, `train` or `score`."""

import logging
from importlib import import_module

from raypan.utils.logs import Escaper

__all__ = [
    "BatchEmbedder",
    "BatchScorer",
    "Comparison",
    "Grouping",
    "Index",
    "Segmentation",
    "TrainedModel",
    "UserError",
    "adapt",
    "load",
    "score",
    "train",
]
__version__ = "0.2.0"

logging.getLogger(__name__).addHandler(Escaper())


def __getattr__(name: str) -> object:
    """The public names load on first use, so that `raypan --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("raypan.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
