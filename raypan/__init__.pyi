from raypan.api import Comparison, Segmentation, TrainedModel, adapt, load, score, train
from raypan.utils.errors import UserError

__all__ = [
    "Comparison",
    "Segmentation",
    "TrainedModel",
    "UserError",
    "adapt",
    "load",
    "score",
    "train",
]
__version__: str
