"""How often a model errs on pairs of its reference texts, where those name their authors."""

from collections.abc import Sequence

from raypan.analysis.decision import is_decisive
from raypan.analysis.verdicts import ErrorRates, Outcomes
from raypan.core.predictor import Predictor


def ratios(predictor: Predictor) -> tuple[Sequence[float], Sequence[float]] | None:
    """Return the log10 likelihood ratios of the pairs by one author, and of those by two."""
    found = predictor.metadata.population
    if not (found and found.same and found.different):
        return None
    return found.same, found.different


def error_rates(predictor: Predictor) -> ErrorRates | None:
    if not (found := predictor.metadata.population) or not ratios(predictor):
        return None
    against = [-each for each in found.different]
    return ErrorRates(found.authors, _outcomes(found.same), _outcomes(against))


def _outcomes(for_truth: Sequence[float]) -> Outcomes:
    decided = list(filter(is_decisive, for_truth))
    pairs, wrong = len(for_truth), sum(each < 0 for each in decided)
    return Outcomes(pairs, len(decided) - wrong, pairs - len(decided), wrong, wrong / pairs)
