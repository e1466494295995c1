"""Blends the trees' odds with those of trained models."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from raypan.core import seen_records
from raypan.core.calibration import FEWEST_OF_A_CLASS
from raypan.core.predictor import Predictor
from raypan.corpus.corpus import Corpus
from raypan.tasks.style_change.trees.context import Boundaries
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)


def unseen_by(
    members: Mapping[str, Predictor], corpus: Corpus, fingerprints: Collection[str | None]
) -> np.ndarray:
    """Return a mask of the documents that no member trained on. The fingerprints are the data's."""
    fresh = np.ones(len(corpus), bool)
    for name, member in members.items():
        fresh &= ~seen_records.by_any([member.metadata], corpus, fingerprints)
        if np.bincount(corpus.subset(fresh).labels, minlength=2).min() < FEWEST_OF_A_CLASS:
            raise UserError(
                f"model.members: data.train has fewer than {FEWEST_OF_A_CLASS} boundaries of each"
                f" kind that {name} and the members before it did not train on.",
                "Add documents that they have not seen, or train them with a part held out",
            )
    if members:
        log.info(f"The blend is fitted on {fresh.sum():,} documents that no member trained on")
    return fresh


def inputs(boundaries: Boundaries, own: np.ndarray, theirs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the trees' log-odds, and each member's at, beside and around the boundary."""
    return np.column_stack([own, *(np.nan_to_num(boundaries.near(each)) for each in theirs)])
