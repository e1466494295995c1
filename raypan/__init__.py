"""Authorship verification and style change detection.

>>> raypan.load("runs/mine/model").score(first_text, second_text)  # doctest: +SKIP
0.93
"""

from importlib import import_module
from typing import TYPE_CHECKING

from raypan.errors import UserError
from raypan.quiet import stay_offline

if TYPE_CHECKING:
    from raypan.api import Comparison, Segmentation, TrainedModel, load, score, train

__all__ = ["Comparison", "Segmentation", "TrainedModel", "UserError", "load", "score", "train"]
__version__ = "0.1.0"

stay_offline()


def __getattr__(name: str) -> object:
    """The public names load on first use, so that `raypan --help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("raypan.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
