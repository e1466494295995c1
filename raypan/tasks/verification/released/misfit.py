"""Tests whether a text fits a stored model that has no evidence network of its own."""

from raypan.core.scores import sigmoid
from raypan.tasks.verification.evidence import novelty, shipped
from raypan.tasks.verification.stylometry.space import FeatureSpace
from raypan.tasks.verification.stylometry.vocabulary import Counts

_FEW_TEXTS_POWER = 4


def misfit_of(space: FeatureSpace, counts: Counts, usual_length: int, texts: int) -> float:
    """Return the probability that one text is of another kind than the space's own texts.

    Any new text lacks much of a vocabulary that was chosen on few texts, and such a model must keep
    its scores at home. So under 100 texts, it takes more evidence.
    """
    log_odds = shipped.network().misfit(novelty.measures(space, counts, usual_length, texts))
    return float(sigmoid(log_odds + _FEW_TEXTS_POWER * min(novelty.log_size(texts), 0))[0])
