from raypan.api import Comparison, Segmentation, TrainedModel, load, score, train
from raypan.errors import UserError

__all__ = ["Comparison", "Segmentation", "TrainedModel", "UserError", "load", "score", "train"]
__version__: str
