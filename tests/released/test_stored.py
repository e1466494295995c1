"""What release 0.1.0 stored still opens, resumes and continues, with that release's results."""

import csv
import json
from pathlib import Path

import pyarrow.dataset
import pytest
import safetensors.numpy

import raypan as raypan_package
from raypan.config import recipes
from raypan.core import catalog
from raypan.training.output import results
from tests import corpora

MODEL = "-m", "models/stylometric"


def values(folder):
    return [each["value"] for each in corpora.read_jsonl(f"{folder}/answers.jsonl")]


@pytest.mark.parametrize("name", ["stylometric", "fusion", "siamese"])
def test_a_model_keeps_its_scores(name, expected, raypan):
    raypan("score", "-m", f"models/{name}", "-i", "test", "-o", "out", "--local")
    assert values("out") == pytest.approx(expected["scores"][name], abs=1e-5)


def test_a_prepared_corpus_is_scored_and_evaluated(expected, raypan):
    raypan("score", *MODEL, "-i", "prepared", "-o", "out", "--local")
    assert values("out") == pytest.approx(expected["scores"]["stylometric"], abs=1e-6)
    found = json.loads(raypan("evaluate", "-i", "prepared", "-a", "out", "--json").out)
    assert {key: found[key] for key in expected["evaluate"]} == pytest.approx(expected["evaluate"])


@pytest.mark.parametrize("form", ["pan", "csv", "parquet"])
def test_answers_are_evaluated_and_replaced(form, expected, raypan):
    def measures():
        found = json.loads(raypan("evaluate", "-i", "test", "-a", f"answers/{form}", "--json").out)
        return {key: found[key] for key in expected["evaluate"]}

    assert measures() == pytest.approx(expected["evaluate"])
    raypan("score", *MODEL, "-i", "test", "-o", f"answers/{form}", "--format", form, "--local")
    assert measures() == pytest.approx(expected["evaluate"])


def test_a_released_model_reads_a_long_text_in_windows(expected):
    model = raypan_package.load("models/stylometric")
    long = [corpora.prose(writer, "long", 40_000) for writer in range(3)]
    scores = [
        model.score(text, [corpora.prose(n, "other", 40_000) for n in range(3)]) for text in long
    ]
    assert [row.index(max(row)) for row in scores] == [0, 1, 2]
    assert sum(value > 0.5 for row in scores for value in row) in (2, 3)


def test_a_nightly_data_set_goes_on(expected, raypan):
    (first,) = Path("nightly").glob("date=*/*.parquet")
    before = first.read_bytes()
    later = corpora.read_jsonl("test/pairs.jsonl")[5:]
    with open("inbox/monday.csv", "a", newline="") as file:
        csv.writer(file).writerows([each["id"], *each["pair"]] for each in later)
    night = "--date", "2026-01-06", "--settle", "0", "--local"
    raypan("nightly", *MODEL, "-i", "inbox", "-o", "nightly", *night)
    table = pyarrow.dataset.dataset("nightly", partitioning="hive").to_table().sort_by("id")
    assert table["id"].to_pylist() == [f"p{n}" for n in range(8)]
    assert table["batch"].to_pylist() == [1] * 5 + [2] * 3
    assert table["value"].to_pylist() == pytest.approx(expected["scores"]["stylometric"], abs=1e-6)
    assert first.read_bytes() == before
    assert table.column_names[:7] == [
        "id",
        "value",
        "reason",
        "source",
        "model",
        "batch",
        "log10_lr",
    ]
    assert [each is None for each in table["log10_lr"].to_pylist()] == [True] * 5 + [False] * 3


def test_a_finished_run_is_still_finished_under_newer_defaults():
    def settings(*more):
        return catalog.load_recipe(
            "verification/stylometric", recipes.parse_overrides(["data.train=x", *more])
        )

    released = results.digest(settings("model.shortest=1000"))
    assert released in results.digests(settings())
    assert released not in results.digests(settings("model.shortest=500"))


@pytest.mark.deployment
def test_a_checkpoint_resumes_to_the_released_weights(expected, raypan, cluster):
    raypan("train", *expected["siamese settings"], "output=unfinished")
    assert json.loads(Path("unfinished/metrics.json").read_text())["resumed_from"] == 2
    ours = safetensors.numpy.load_file("unfinished/model/weights.safetensors")
    theirs = safetensors.numpy.load_file("models/siamese/weights.safetensors")
    assert ours.keys() == theirs.keys()
    # Attention ignores a key's bias, so AdamW moves it by rounding errors alone.
    for name in (each for each in ours if not each.endswith("key.bias")):
        assert ours[name] == pytest.approx(theirs[name], abs=1e-4), name
