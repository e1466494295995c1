"""The two propositions that each kind of answer weighs, and the prior that it starts from."""

from dataclasses import dataclass

from raypan.analysis.verdicts import SCALE, Comparisons
from raypan.core.predictor import Predictor
from raypan.core.segmenter import Segmenter


@dataclass(frozen=True)
class Propositions:
    first: str
    alternative: str
    prior: float | None  # Of the first.
    prior_basis: str
    scale: str | None = None


def of_comparisons(predictor: Predictor, results: Comparisons) -> Propositions:
    result, *others = results.comparisons
    text = "the questioned text" if others else result.questioned
    count = len(result.candidates)
    if count == 1:
        first = f"The author of {result.candidates[0].name} wrote {text}."
        basis = _basis(predictor, "pairs by one author")
        return Propositions(first, f"Someone else wrote {text}.", predictor.prior, basis, SCALE)
    first = f"A given one of the {count:,} candidates wrote {text}."
    if result.closed:
        basis = "The candidates are taken to be equally likely, and nobody else to be possible."
        return Propositions(first, f"Another candidate wrote {text}.", 1 / count, basis, SCALE)
    alternative = f"Someone who is not a candidate wrote {text}."
    basis = "The candidates share one half equally, and the alternative has the other half."
    return Propositions(first, alternative, 0.5 / count, basis, SCALE)


def of_grouping() -> Propositions:
    return Propositions(
        "One person wrote both texts of a given pair.",
        "Two people wrote them.",
        0.5,
        "Each probability assumes even odds beforehand. The more texts there are, the more"
        " evidence it takes to form a group.",
    )


def of_segmentation(predictor: Predictor, name: str) -> Propositions:
    if isinstance(predictor.model, Segmenter):
        return Propositions(
            f"More than one person wrote {name}.",
            f"One person wrote {name}.",
            None,
            "The test uses no prior: its threshold is set by a rate of false alarms.",
        )
    return Propositions(
        f"The author changes at a given boundary between two paragraphs of {name}.",
        "One person wrote both paragraphs.",
        predictor.prior,
        _basis(predictor, "changes of author"),
    )


def _basis(predictor: Predictor, cases: str) -> str:
    if predictor.prior == 0.5:
        return "The two propositions are taken to be equally likely."
    return f"This is the share of {cases} in the data that the model was calibrated on."
