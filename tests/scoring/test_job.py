import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient

from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.scoring.output import OutputDirectory, manifest_in
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.longformer import LongformerVerifier
from tests import backbones, corpora, networks


@pytest.fixture(scope="module")
def longformer(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("longformer")
    corpus = corpora.load("verification", pairs, folder / "staged")
    backbone = backbones.tiny("roberta", folder / "roberta")
    model = networks.untrained(LongformerVerifier, corpus, backbone=backbone, window_tokens=63)
    Predictor(catalog.task("verification"), model).save(Uri.of(folder / "model"))
    return folder / "model"


def values(folder):
    return {row["id"]: row["value"] for row in corpora.read_jsonl(folder / "answers.jsonl")}


@pytest.mark.parametrize(
    "kind", ["tetragram", pytest.param("longformer", marks=pytest.mark.deployment)]
)
def test_ray_and_local_agree_for_any_batch_and_order(
    kind, request, cluster, pairs, raypan, tmp_path
):
    model = request.getfixturevalue(kind)
    rows = corpora.read_jsonl(pairs / "pairs.jsonl")
    backwards = corpora.write_jsonl(tmp_path / "backwards.jsonl", rows[::-1])
    raypan("score", "-m", model, "-i", pairs, "-o", "local", "--local", "--batch-tokens", 1)
    raypan("score", "-m", model, "-i", backwards, "-o", "ray", "--batch-tokens", 5000)
    here, there = values(tmp_path / "local"), values(tmp_path / "ray")
    assert list(here) == [row["id"] for row in rows] == list(there)[::-1]
    assert len(set(here.values())) > 100
    assert there == pytest.approx(here, abs=1e-6)
    (run,) = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_runs(["1"])
    assert run.data.metrics["records"] == len(rows)


def test_more_actors_than_the_cluster_has_are_refused(cluster, tetragram, pairs, raypan):
    failed = raypan("score", "-m", tetragram, "-i", pairs, "-o", "out", "--actors", 9999, status=1)
    assert "--actors=9999, but the cluster has" in failed.err


def test_parquet_replaces_an_earlier_jobs_answers(tetragram, pairs, raypan, tmp_path):
    job = "score", "-m", tetragram, "-i", pairs, "-o", "out", "--local"
    raypan(*job)
    expected = values(tmp_path / "out")
    raypan(*job, "--format", "parquet")
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert {row["id"]: row["value"] for row in rows} == expected


def test_pairs_of_ids_score_as_pairs_of_texts(tetragram, raypan, tmp_path):
    texts = {"007": corpora.prose(0, 0), "7": corpora.prose(1, 0), "x": corpora.prose(0, 1)}
    corpora.write_jsonl(tmp_path / "texts.jsonl", [{"id": k, "text": v} for k, v in texts.items()])
    (tmp_path / "ids.csv").write_text("id,id1,id2\na,007,7\nb,007,x\n")
    whole = [
        {"id": n, "pair": [texts["007"], texts[other]]} for n, other in (("a", "7"), ("b", "x"))
    ]
    corpora.write_jsonl(tmp_path / "whole.jsonl", whole)
    raypan(
        "score", "-m", tetragram, "--local", "-i", "ids.csv", "--texts", "texts.jsonl", "-o", "a"
    )
    raypan("score", "-m", tetragram, "--local", "-i", "whole.jsonl", "-o", "b")
    assert values(tmp_path / "a") == values(tmp_path / "b")
    assert values(tmp_path / "a")["a"] < values(tmp_path / "a")["b"]


def test_bad_input_leaves_the_earlier_answers(tetragram, pairs, raypan, tmp_path):
    raypan("score", "-m", tetragram, "-i", pairs, "-o", "out", "--local")
    before = values(tmp_path / "out")
    corpora.write_jsonl(tmp_path / "bad.jsonl", [{"id": "a", "pair": ["x", "y"]}] * 2)
    failed = raypan("score", "-m", tetragram, "-i", "bad.jsonl", "-o", "out", "--local", status=1)
    assert "bad.jsonl:2: the id 'a' is repeated" in failed.err
    assert values(tmp_path / "out") == before


@pytest.mark.slow
@pytest.mark.parametrize("command", ["score", "search", "embed", "nightly"])
def test_the_default_model_can_be_named(command, raypan, tmp_path):
    texts = [corpora.prose(n, 0) for n in range(2)]
    rows = [{"pair": texts}] if command in ("score", "nightly") else [{"text": t} for t in texts]
    corpora.write_jsonl(tmp_path / "in/a.jsonl", rows)
    job = command, "-m", "default", "-i", "in", "-o", "out", "--local"
    if command == "nightly":
        raypan(*job, "--settle", 0)
        assert pq.read_table("out")["model"].to_pylist() == ["default"]
    else:
        raypan(*job)
        assert manifest_in(Uri.of("out"))["model_version"] == "default"


@pytest.mark.parametrize("command", ["score", "search", "embed"])
def test_a_different_job_is_turned_away_from_a_busy_output(command, tetragram, raypan, tmp_path):
    text = corpora.prose(0, 0)
    row = {"pair": [text, text[::-1]]} if command == "score" else {"text": text}
    job = command, "-m", tetragram, "-i", corpora.write_jsonl(tmp_path / "in.jsonl", [row])
    with OutputDirectory(Uri.of("out")).claimed():
        assert "another job is writing" in raypan(*job, "-o", "out", status=1).err
    assert not (tmp_path / "mlflow.db").exists()
    raypan(*job, "-o", "out", "--local")


def test_an_empty_input_fails(tetragram, raypan, tmp_path):
    (tmp_path / "empty.jsonl").touch()
    failed = raypan("score", "-m", tetragram, "-i", "empty.jsonl", "-o", "out", "--local", status=1)
    assert "holds no pairs" in failed.err
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.slow
def test_local_scoring_imports_no_cluster_library(longformer, pairs, tmp_path):
    script = "import sys, raypan.cli; assert not raypan.cli.main(); print(*sys.modules)"
    job = "score", "-m", longformer, "-i", pairs, "-o", tmp_path, "--local"
    modules = subprocess.check_output([sys.executable, "-c", script, *job], text=True).split()
    assert "torch" in modules
    assert not {"ray", "deepspeed", "mlflow"}.intersection(modules)


def test_calibrate_writes_a_new_model(tetragram, raypan, tmp_path):
    own = corpora.write_pairs(tmp_path / "own", 300, range(30, 60), words=40)
    done = raypan("calibrate", "-m", tetragram, "-i", own, "-o", "mine", "--local", "--json")
    result = json.loads(done.out)
    assert result["after"]["ece"] < result["before"]["ece"]
    old, new = Predictor.load(Uri.of(tetragram)), Predictor.load(Uri.of("mine"))
    assert new.model.files == old.model.files
    assert new.calibration != old.calibration


def test_calibrate_says_when_the_pairs_are_too_few(tetragram, raypan, tmp_path):
    few = corpora.write_pairs(tmp_path / "few", 6)
    failed = raypan("calibrate", "-m", tetragram, "-i", few, "-o", "mine", "--local", status=1)
    assert "too few" in failed.err
    assert not (tmp_path / "mine").exists()
