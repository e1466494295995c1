"""`evaluate --false-alarms`, `--by` and `--against`, which choose between models."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from raypan.evaluation import bootstrap
from raypan.evaluation.false_alarms import operating_point, recall_at, threshold_for
from raypan.utils.hashing import seeded_rng
from tests import corpora, trees

PAIRS = "evaluate", "-i", "truth.csv", "-a", "answers.csv"
SEARCH = "evaluate", "-i", "accounts.csv", "-a", "matches.jsonl"


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "MOST_RESAMPLES", 100)


@pytest.fixture
def scored(raypan):
    """Of 20 noes, three are above 0.8. News is told apart, mail is not, and the rest is all yes."""
    noes, yeses = [0.95, 0.9, 0.85, *[0.2] * 17], [*[0.99] * 10, *[0.87] * 4, *[0.1] * 6]
    genres = [*["mail"] * 10, *["<b>news"] * 20, *["mail"] * 8, "", ""]
    rows = [{"id": n, "same": n >= 20, "Genre": genre} for n, genre in enumerate(genres)]
    trees.write(Path("truth.csv"), rows)
    trees.write(Path("answers.csv"), [{"id": n, "value": v} for n, v in enumerate(noes + yeses)])


@pytest.fixture
def searched(raypan):
    """The search ranks the right account first on the forum, and its rival never does."""
    rows = [
        {"id": f"n{n}", "candidate": f"k{n}" if n < 40 else "", "site": ["forum", "blog"][n % 2]}
        for n in range(60)
    ]
    trees.write(Path("accounts.csv"), rows)
    for name, shift in ("matches", 0), ("rival", 100):
        found = [
            {"id": f"n{n}", "rank": 1, "candidate": f"k{n + n % 2 + shift}", "score": 60 - n}
            | {"match": n < 4}
            for n in range(60)
        ]
        corpora.write_jsonl(Path(f"{name}.jsonl"), found)


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_gives_the_best_point_of_the_roc_curve_within_the_rate(seed):
    rng = seeded_rng("threshold", seed)
    labels, counts = rng.permutation(60) % 2, rng.integers(1, 4, 60)
    values, rate = (rng.random(60) + 0.3 * labels).round(1 + seed % 2), rng.choice([0.01, 0.1, 0.9])
    threshold = threshold_for(values, counts * (labels == 0), rate)
    assert np.average(values > threshold, weights=counts * (labels == 0)) <= rate + 1e-9
    wrong, found, _ = roc_curve(labels, values, sample_weight=counts, drop_intermediate=False)
    best = found[wrong <= rate + 1e-9].max()
    assert recall_at(labels, values, rate, counts) == pytest.approx(best)


def test_the_intervals_cover_the_true_recall_and_false_alarms():
    labels, covered = np.arange(400) % 2, []
    clusters = np.arange(400).repeat(2).reshape(-1, 2)
    for seed in range(40):
        values = seeded_rng("coverage", seed).random(400) ** np.where(labels, 0.2, 1)
        point = operating_point(labels, values, clusters, 0.1, {})
        truth = {"recall": 1 - 0.9**5, "false_alarm_rate": 1 - point["threshold"], "threshold": 0.9}
        covered.append([low <= truth[k] <= high for k, (low, high) in point["intervals"].items()])
    assert np.mean(covered, 0).min() >= 0.85


def test_pairs_get_a_threshold_and_the_recall_above_it(scored, raypan):
    result = json.loads(raypan(*PAIRS, "--false-alarms", "0.1", "--json").out)
    expected = {"threshold": 0.85, "recall": 0.7, "false_alarm_rate": 0.1}
    assert {key: result[key] for key in expected} == expected
    assert all(low <= result[key] <= high for key, (low, high) in result["intervals"].items())
    assert result["intervals"].keys() == expected.keys()
    done = raypan(*PAIRS, "--false-alarms", "0.01")
    assert "above 0.95." in done.out and "20 labels that are no cannot show" in done.err


def test_slices_by_a_column_share_one_threshold(scored, raypan):
    line = *PAIRS, "--by", "genre", "--false-alarms", "0.1", "--against", "answers.csv"
    result = json.loads(raypan(*line, "--json", "--html", "page.html").out)
    found = {
        name: (part["count"], part["recall"], part["false_alarm_rate"], part["measures"]["auc"])
        for name, part in result["slices"].items()
    }
    assert found == {
        "genre=<b>news": (20, 1, 0, 1),
        "genre=mail": (18, 0.5, 0.2, 0.4),
        "genre=(empty)": (2, 0, None, None),
    }
    assert result["against"]["recall"]["first"] == 0.7
    assert result["against"]["cllr"]["p_value"] == 1
    assert "genre=&lt;b&gt;news" in Path("page.html").read_text()
    assert "one class" in raypan(*line).out
    (refusal,) = raypan(*PAIRS, "--by", "year", status=1).err.splitlines()
    assert "--by year, but the columns are" in refusal


def test_a_column_with_too_many_values_is_refused(raypan):
    rows = [{"id": n, "same": n % 2, "value": 0.7} for n in range(101)]
    trees.write(Path("truth.csv"), rows)
    trees.write(Path("answers.csv"), rows)
    assert "101 different values" in raypan(*PAIRS, "--by", "id", status=1).err


def test_two_searches_are_compared(searched, scored, raypan):
    line = *SEARCH, "--against", "rival.jsonl"
    tests = json.loads(raypan(*line, "--json").out)["against"]
    first = tests["recall_at_1"]
    assert (first["first"], first["second"], first["difference"]) == (0.5, 0, 0.5)
    assert 0 < first["interval"][0] < 0.5 < first["interval"][1] and first["p_value"] < 0.05
    assert tests["flagged_strangers"]["p_value"] == 1 and "recall_at_8" not in tests
    assert "+0.500" in raypan(*line).out
    assert "is a search and" in raypan(*SEARCH, "--against", "answers.csv", status=1).err


def test_a_search_has_slices_and_shows_its_worst_mistakes(searched, raypan):
    line = *SEARCH, "--by", "site", "--details"
    result = json.loads(raypan(*line, "--json").out)
    found = {name: (part["accounts"], part["found"]) for name, part in result["slices"].items()}
    assert found == {"site=blog": (20, 0), "site=forum": (20, 1)}
    assert [(each["id"], each["right"]) for each in result["mistakes"]] == [
        ("n1", ["k1"]),
        ("n3", ["k3"]),
    ]
    assert "site=forum" in (printed := raypan(*line).out) and "wrongly matched" in printed
