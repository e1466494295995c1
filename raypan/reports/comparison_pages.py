"""The pages of a comparison, with their histograms of scores for which the truth is known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raypan.analysis.verdicts import LEAST_ODDS, SCALE, Comparison, Comparisons, Known
from raypan.core.predictor import Predictor
from raypan.reports import comparison_view as view
from raypan.reports.marking import marked
from raypan.text import prose
from raypan.utils.notices import counted, percent
from raypan.utils.rendering import render

_SHOWN_CHARACTERS = 20_000
_FEWEST_TRIALS = 10  # For a picture of the known texts.
_BINS, _SHOWN_SHARE = 24, 0.98
_REACHES = 1, 6  # The least and the most that an axis of log10 ratios runs to each side.


@dataclass(frozen=True)
class Spread:
    """Histograms of probabilities."""

    same: Sequence[int]
    different: Sequence[int]
    source: str


@dataclass(frozen=True)
class RatioSpread:
    """Histograms of log10 likelihood ratios. The outermost bins hold those beyond `reach` too."""

    same: Sequence[int]
    different: Sequence[int]
    reach: int

    def place(self, log10_lr: float) -> float:
        """Return where a ratio lies, in percent of the axis."""
        return round(float(np.interp(log10_lr, (-self.reach, self.reach), (0, 100))), 1)

    @property
    def undecided_from(self) -> float:
        return self.place(-math.log10(LEAST_ODDS))


def answer_page(
    predictor: Predictor, result: Comparison | Comparisons, texts: Mapping[str, str], known: Known
) -> str:
    """Render the answer for one of the questioned texts, or an overview of several."""
    if isinstance(result, Comparisons):
        return _overview_page(predictor, result)
    best = result.candidates[0]
    nearest = known[best.name][best.texts[0].name]
    return comparison_page(predictor, result, texts[result.questioned], nearest)


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """Render one comparison. `nearest` is the known text that its features are from."""
    marked_ratio = None if result.candidates[1:] or not result.log10_lr else result.log10_lr
    return render(
        "reports/comparison.html",
        result=result,
        texts=[marked(_reflowed(each), result.features) for each in (text, nearest)],
        truth=truth,
        spread=spread_of_probabilities(predictor, result),
        own_spread=spread_of_population(predictor, marked_ratio or 0.0),
        marked_ratio=marked_ratio,
        least_odds=LEAST_ODDS,
        scale=SCALE,
        check=view.check_lines(result),
        model=predictor.model.settings.name,
        answer=view.answer,
        percent=percent,
        counted=counted,
        ratio=view.ratio,
    )


def _overview_page(predictor: Predictor, results: Comparisons) -> str:
    header, *rows = view.overview(results)
    return render(
        "reports/comparisons.html",
        results=results,
        tally=view.tally(results),
        header=header,
        rows=rows,
        alignment=view.alignment(header),
        check=view.check_lines(results.comparisons[0]),
        own_spread=spread_of_population(predictor),
        least_odds=LEAST_ODDS,
    )


def spread_of_probabilities(predictor: Predictor, result: Comparison) -> Spread | None:
    """Return the known texts' own shares, or else the scores of the model's calibration.

    Those scores do not stand for an adapted model, nor for texts that got any warning.
    """
    if (found := result.leave_one_out) and found.texts >= _FEWEST_TRIALS:
        source = "your known texts, each left out in turn"
        return Spread(found.right_shares, found.wrong_shares, source)
    if result.candidates[1:] or result.warnings or predictor.metadata.adaptation:
        return None
    profile = predictor.metadata.profile
    if not (same := profile.true_scores):
        return None
    different = np.subtract(profile.scores, same).tolist()
    return Spread(same, different, "the pairs that the model was calibrated on")


def spread_of_population(predictor: Predictor, shown: float = 0.0) -> RatioSpread | None:
    """Return the ratios of the reference's own pairs, on an axis that also holds `shown`."""
    trials = predictor.metadata.population
    if not (trials and trials.same and trials.different):
        return None
    sides = trials.same, trials.different
    widest = max(np.quantile(np.abs(np.concatenate(sides)), _SHOWN_SHARE), abs(shown))
    reach = math.ceil(np.clip(widest, *_REACHES))
    same, different = (
        np.histogram(np.clip(each, -reach, reach), _BINS, (-reach, reach))[0].tolist()
        for each in sides
    )
    return RatioSpread(same, different, reach)


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + (" …" if len(shown) < len(text) else "")
