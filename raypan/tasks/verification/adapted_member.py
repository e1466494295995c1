"""Decides whether the vectors of the model that is adapted should count beside the n-grams."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from raypan.core.guards import Inspection
from raypan.core.metadata import ModelMetadata
from raypan.core.metrics import auc
from raypan.core.model import Embedder
from raypan.core.predictor import Predictor
from raypan.tasks.verification.evidence.adapted_base import AdaptedBase
from raypan.tasks.verification.evidence.reference import Reference
from raypan.tasks.verification.models.evidence import Evidence
from raypan.tasks.verification.stylometry.embedding import Int8Matrix, unit
from raypan.tasks.verification.stylometry.ngram_model import NgramModel
from raypan.tasks.verification.stylometry.vocabulary import halves_of
from raypan.text.folding import folded
from raypan.utils.notices import AnswerCode

log = logging.getLogger(__name__)

_LEAST_READABLE = 0.8  # Of the reference texts.
_FEWEST_TRIALS, _MOST_TRIALS = 30, 100
_SHARES = 0.33, 0.6  # Below the first, the vectors cost more time than they are worth.
# An author's texts often share a subject, so an encoder of subjects comes close to the n-grams.
_LEAD = 0.02  # In AUC.
_WORSE = "they tell the reference's authors apart no better than n-grams do"
_UNTRIED = (
    "it may measure only the subject. To test it, the reference needs an author column, and"
    f" {_FEWEST_TRIALS} authors with two texts each"
)


@dataclass(frozen=True)
class Member:
    predictor: Predictor
    share: float  # Of a similarity.
    vectors: np.ndarray  # Of the reference texts.

    def arrays(self) -> dict[str, np.ndarray]:
        centre = self.vectors.mean(0)
        own = {"member.share": np.array([self.share]), "member.centre": centre}
        return own | Int8Matrix.of(unit(self.vectors - centre)).arrays("member")


def choose(
    predictor: Predictor,
    reference: Reference,
    weights: np.ndarray,
    texts: Sequence[str],
    authors: np.ndarray,
) -> Member | None:
    """Return the member, if its vectors match these texts about as well as n-grams do."""
    if isinstance(predictor.model, AdaptedBase):
        if not predictor.model.members:
            return None
        predictor = predictor.model.members[0]
    model = predictor.model.member if isinstance(predictor.model, Evidence) else predictor.model
    metadata = ModelMetadata(profile=predictor.metadata.profile)
    member = Predictor(predictor.task, model, metadata=metadata)
    texts = [text[: reference.lengths[1]] for text in texts]
    if not (share := _share(member, reference, weights, texts, authors)):
        if model.is_published:
            is_tried = len(_pairs_by_one_author(texts, authors)) >= _FEWEST_TRIALS
            log.warning(AnswerCode.ENCODER_UNUSED(cause=_WORSE if is_tried else _UNTRIED))
        return None
    return Member(member, share, _vectors(member, texts))


def _share(
    member: Predictor,
    reference: Reference,
    weights: np.ndarray,
    texts: Sequence[str],
    authors: np.ndarray,
) -> float:
    """Weigh the errors of both in matching two texts of one author.

    Without such texts it matches the halves of one text. A model that measures only the subject
    would pass that test, so it is given only to a model that raypan trained on this kind of text.
    """
    model, is_at_home = member.model, member.metadata.profile.fits(texts)
    if isinstance(model, NgramModel) and not is_at_home:
        return 0.0  # It has only the same n-grams, around the wrong centre.
    if sum(not model.screen(text) for text in texts) < _LEAST_READABLE * len(texts):
        return 0.0
    pairs = _pairs_by_one_author(texts, authors)
    if len(pairs) < _FEWEST_TRIALS:
        if model.is_published or not is_at_home:
            return 0.0
        pairs = list(map(halves_of, texts[:_MOST_TRIALS]))
    sides = list(zip(*pairs, strict=True))
    counts = (reference.vocabulary.counts(list(map(folded, side))) for side in sides)
    ours = _error(*(unit(reference.space.z_scores(each) * weights) for each in counts))
    vectors = np.stack([_vectors(member, side) for side in sides])
    theirs = _error(*unit(vectors - vectors.mean((0, 1))))
    if model.is_published and theirs > ours - _LEAD:
        return 0.0
    share = ours**2 / (ours**2 + theirs**2)
    return float(min(share, _SHARES[1])) if share >= _SHARES[0] else 0.0


def _pairs_by_one_author(texts: Sequence[str], authors: np.ndarray) -> list[tuple[str, str]]:
    own = [np.flatnonzero(authors == name) for name in np.unique(authors)]
    return [(texts[rows[0]], texts[rows[1]]) for rows in own if len(rows) > 1][:_MOST_TRIALS]


def _vectors(member: Predictor, texts: Sequence[str]) -> np.ndarray:
    rows = member.embed([Inspection(text) for text in texts]).vectors
    return cast(Embedder, member.model.embedder()).vectors(rows)


def _error(first: np.ndarray, second: np.ndarray) -> float:
    cosines = first @ second.T
    cosines -= (cosines.mean(0) + cosines.mean(1, keepdims=True)) / 2
    return 1.01 - auc(np.eye(len(cosines)).ravel(), cosines.ravel())
