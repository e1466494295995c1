from raypan.api import Comparison, Grouping, Segmentation, TrainedModel, adapt, load, score, train
from raypan.scoring.map_batches import BatchEmbedder, BatchScorer
from raypan.search.index import Index
from raypan.utils.errors import UserError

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
__version__: str
