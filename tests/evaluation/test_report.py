import json

import numpy as np
import pytest

from raypan.core import catalog
from raypan.core.scores import Scores, sigmoid
from raypan.corpus.records import table_of
from raypan.evaluation import bootstrap
from raypan.evaluation.report import paired_test, report, trivial
from raypan.reports.tables import render, table
from raypan.utils.hashing import seeded_rng

VERIFICATION, STYLE_CHANGE = catalog.task("verification"), catalog.task("style-change")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "MOST_RESAMPLES", 200)


def pairs(labels, authors=None):
    authors = authors or [None] * len(labels)
    rows = zip(labels, authors, strict=True)
    return table_of([{"texts": [0, 0], "labels": [label], "authors": two} for label, two in rows])


def scores(values):
    return Scores(np.asarray(values, float), [])


def width(result, name):
    low, high = result["intervals"][name]
    return high - low


@pytest.mark.parametrize(
    ("counts", "collapsed"), [((377, 2451), 0.464), ((4013, 3029), 0.363), ((2159, 1953), 0.344)]
)
def test_the_trivial_baseline_is_what_the_papers_collapsed_runs_scored(counts, collapsed):
    labels = np.repeat([0, 1], counts)
    assert round(trivial(STYLE_CHANGE, labels)["f1_score"], 3) == collapsed


def test_independent_pairs_get_the_textbook_interval():
    labels = np.arange(1000) % 2
    values = np.where(np.arange(1000) < 800, labels, 1 - labels)
    result = report(VERIFICATION, pairs(labels), scores(values))
    margin = 1.96 * np.sqrt(0.8 * 0.2 / 1000)
    assert result["intervals"]["c@1"] == pytest.approx([0.8 - margin, 0.8 + margin], abs=0.007)
    assert result == report(VERIFICATION, pairs(labels), scores(values))


def test_errors_that_go_with_an_author_widen_the_interval():
    labels, writers = np.arange(1000) % 2, np.arange(1000) // 50
    authors = [[f"w{w}", f"w{(w + 1 - y) % 20}"] for w, y in zip(writers, labels, strict=True)]
    values = scores(np.where(writers < 16, labels, 1 - labels))
    alone, together = (report(VERIFICATION, pairs(labels, a), values) for a in (None, authors))
    assert width(together, "c@1") > 4 * width(alone, "c@1")


def test_a_document_is_resampled_whole():
    rows = [{"id": f"problem-{n}", "texts": [0] * 4, "labels": [0, 1, 1]} for n in range(5)]
    for weights in bootstrap.resamples(STYLE_CHANGE.clusters(table_of(rows))):
        assert np.ptp(weights.reshape(5, 3), axis=1).max() == 0
        assert weights.sum() == 15


def test_intervals_cover_the_truth_when_authors_differ():
    covered = 0
    for seed in range(20):
        rng = seeded_rng("coverage", seed)
        labels, first = np.arange(300) % 2, rng.integers(30, size=300)
        second = np.where(labels, first, (first + rng.integers(1, 30, 300)) % 30)
        skill = rng.uniform(0.4, 1, 30)
        right = rng.random(300) < (skill[first] + skill[second]) / 2
        records = pairs(labels, [[f"w{a}", f"w{b}"] for a, b in zip(first, second, strict=True)])
        result = report(VERIFICATION, records, scores(np.where(right, labels, 1 - labels)))
        covered += result["intervals"]["c@1"][0] <= 0.7 <= result["intervals"]["c@1"][1]
    assert covered >= 18


def test_a_large_input_gets_fewer_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "_LABELS_IN_ALL_RESAMPLES", 10)
    assert len(list(bootstrap.resamples(np.ones((50, 2), int)))) == bootstrap.FEWEST_RESAMPLES


@pytest.mark.parametrize("labels", [[], [1], [0, 0, 0], [0, 1], [0, 1] * 20])
def test_every_figure_is_a_number_inside_its_interval(labels):
    values = np.linspace(0.5, 1, len(labels))
    result = report(VERIFICATION, pairs(labels), scores(values), np.ones((len(labels), 2), int))
    json.dumps(result, allow_nan=False)
    assert (result["count"], result["unanswered"]) == (len(labels), min(len(labels), 1))
    for name, value in (result["measures"] | {"ece": result["ece"]}).items():
        assert 0 <= result["intervals"][name][0] <= value <= result["intervals"][name][1] <= 1


def test_the_table_shows_the_baseline_beside_the_figure():
    rows = [{"id": "problem-1", "texts": [0] * 5, "labels": [0, 1, 1, 1]}]
    result = report(STYLE_CHANGE, table_of(rows), Scores(np.array([0.1, 0.3, 0.3, 0.3]), [], 0.2))
    assert "f1_score 1.000 1.000 to 1.000 0.429" in " ".join(render(result).split())


def test_the_paired_test_finds_a_gain_that_is_smaller_than_either_interval():
    rng, labels = seeded_rng("paired"), np.arange(600) % 2
    logits, records = rng.normal(labels - 0.5, 1), pairs(labels)
    worse, better = scores(sigmoid(logits)), scores(sigmoid(logits + 0.05 * (labels - 0.5)))
    test = paired_test(VERIFICATION, records, better, worse)["auc"]
    assert 0 < test["interval"][0] < test["difference"] < test["interval"][1]
    assert test["difference"] < width(report(VERIFICATION, records, worse), "auc") / 2
    assert test["p_value"] < 0.02
    swapped = paired_test(VERIFICATION, records, worse, better)["auc"]
    assert (swapped["difference"], swapped["p_value"]) == (-test["difference"], test["p_value"])
    same = paired_test(VERIFICATION, records, worse, worse)["auc"]
    assert (same["interval"], same["p_value"]) == ([0, 0], 1)


def test_the_paired_test_seldom_parts_equal_systems():
    labels, alarms = np.arange(200) % 2, 0
    for seed in range(20):
        two = sigmoid(seeded_rng("equal", seed).normal(labels - 0.5, 1, (2, 200)))
        alarms += (
            paired_test(VERIFICATION, pairs(labels), *map(scores, two))["auc"]["p_value"] < 0.05
        )
    assert alarms <= 3


def test_a_table_spells_out_control_characters_and_keeps_joiners():
    shown = table(["slice", "labels"], [["\x1b[2Jeasy", "1"], ["Auf\u200clage", "2"]])
    assert "\\x1b[2Jeasy" in shown and "Auf\u200clage" in shown
