"""One candidate's verdict, probability, ratio and summary say the same thing."""

import math
from dataclasses import replace

import pytest

from raypan.analysis.comparison import combined, of_scored_pair
from raypan.analysis.verdicts import ErrorRates, KnownText, Outcomes, support_in_words
from raypan.core.calibration import Calibration
from raypan.core.predictor import Predictor
from raypan.reports.comparison_pages import spread_of_population, spread_of_probabilities
from raypan.reports.comparison_view import answer_text, ratio
from raypan.storage.uri import Uri
from tests import corpora, trained
from tests.trained import noted

pytestmark = pytest.mark.slow

A, B = (corpora.prose(50, piece, 500) for piece in (0, 1))


def verifier(band=None, **about):
    own = Predictor.load(Uri.of(trained.verifier()))
    return noted(replace(own, calibration=Calibration(slope=1.1, band=band)), **about)


def answer(odds, prior=0.5, band=None):
    predictor = verifier(band, sets={"validation": {"positive": prior}})
    value = odds * prior / (odds * prior + 1 - prior)
    return of_scored_pair(predictor, "a", A, KnownText("b", value, None, math.log10(odds)), B)


@pytest.mark.parametrize(
    ("odds", "prior", "band", "probability", "opening"),
    [
        (2.99, 0.5, None, 0.5, "Undecided: the odds are under 3 to 1"),
        (1 / 2.1, 0.5, (0.46, 0.68), 0.5, "Undecided: the odds are under 3 to 1"),
        (3, 0.5, None, 0.75, "Same author: weak support"),
        (1 / 3.01, 0.5, None, 1 / 4.01, "Different authors: weak support"),
        (4, 0.5, (0.1, 0.9), 0.5, "Undecided: weak support for one author"),
        (1.1, 0.1, None, 0.5, "Undecided: the odds are under 3 to 1"),
        (4, 0.1, None, 0.5, "Undecided: weak support for one author"),
        (1 / 4, 0.9, None, 0.5, "Undecided: weak support for two authors"),
        (81, 0.1, None, 0.9, "Same author: moderate support"),
        (1 / 4, 0.1, None, 1 / 37, "Different authors: weak support"),
    ],
)
def test_a_verdict_takes_odds_of_three_to_one_and_agrees_with_the_probability(
    odds, prior, band, probability, opening
):
    found = answer(odds, prior, band)
    (candidate,) = found.candidates
    assert found.summary.startswith(opening)
    assert found.verdict == candidate.verdict == opening.partition(":")[0].lower()
    assert found.probability == candidate.texts[0].probability == pytest.approx(probability)
    assert (found.probability == 0.5) == (found.verdict == "undecided")
    assert found.log10_lr == math.log10(odds)
    assert "Verbal scale: ENFSI Guideline" in answer_text(found)


def test_odds_that_are_too_weak_are_not_rounded_up_to_three():
    assert ratio(math.log10(2.99)).startswith("2.9 to 1 for one author")
    assert ratio(-math.log10(3.01)).startswith("3 to 1 for two authors")
    assert ratio(400).startswith("over 1,000,000 to 1")


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (1, 1.9, "no"),
        (2, 10, "weak"),
        (11, 100, "moderate"),
        (101, 1000, "moderately strong"),
        (1001, 10**4, "strong"),
        (10_001, 10**6, "very strong"),
        (10**6 + 1, 10**30, "extremely strong"),
    ],
)
def test_the_verbal_scale_is_the_same_either_way(low, high, words):
    found = {support_in_words(side * math.log10(odds)) for odds in (low, high) for side in (1, -1)}
    assert found == {f"{words} support"}


def test_an_authors_ratios_are_averaged_and_none_outvotes_the_rest():
    assert combined([2.0, 0.0]) == 1
    assert combined([15.0, -3.0, -3.0, -3.0]) < 0
    assert (combined([15.0]), combined([])) == (15, 0)


def test_a_populations_errors_follow_the_rule_for_verdicts():
    scores = {"same": [2.0, 0.48, 0.47, -0.47, -0.48], "different": [-9.0, -1.0, 0.1, 1.5]}
    predictor = verifier(population={"authors": 7, **scores})
    rates = ErrorRates.of(predictor.metadata.population)
    assert rates == ErrorRates(7, Outcomes(5, 2, 2, 1, 0.2), Outcomes(4, 2, 1, 1, 0.25))
    bars = spread_of_population(predictor)
    assert (sum(bars.same), sum(bars.different), bars.different[0], bars.reach) == (5, 4, 1, 6)
    assert [bars.place(each) for each in (-9, 0, 3)] == [0, 50, 75]
    assert ErrorRates.of(None) is spread_of_population(verifier()) is None


def test_the_scores_of_a_calibration_are_shown_only_where_they_apply():
    found = replace(answer(100), warnings=[])
    assert "calibrated on" in spread_of_probabilities(verifier(), found).source
    assert (
        spread_of_probabilities(verifier(adaptation={"model": "m", "share": 0, "texts": 9}), found)
        is None
    )
    assert spread_of_probabilities(verifier(), replace(found, warnings=["a is unlike"])) is None
    several = replace(found, candidates=found.candidates * 2)
    assert spread_of_probabilities(verifier(), several) is None
