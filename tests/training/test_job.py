import json
import os
import subprocess
import sys

import mlflow.pyfunc
import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient

from raypan.cluster import isolation
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.tracking.loader import load_model
from tests import corpora, published, trees
from tests.sockets import watching


@pytest.mark.own_ray
def test_with_no_cluster_it_starts_a_private_one_and_stops_it(pairs, tmp_path):
    home, out = tmp_path / "home", trees.NOT_UTF8
    home.mkdir()
    environment = {
        key: os.environ[key] for key in os.environ.keys() - isolation.environment().keys()
    }
    command = "train", "verification/stylometric", f"data.train={pairs}", f"output={out}"
    job = subprocess.Popen(
        [sys.executable, "-m", "raypan", *command],
        cwd=tmp_path,
        env=environment | {"HOME": str(home)},
        stdout=subprocess.PIPE,
        text=True,
    )
    with watching(job.pid) as sockets:
        printed = job.communicate(timeout=600)[0]
    assert job.returncode == 0
    assert "models:/verification-stylometric@candidate" in printed
    assert sockets.listening
    assert not sockets.beyond_loopback()
    left = psutil.wait_procs(sockets.family, timeout=10)[1]
    assert not [each for each in left if each.status() != psutil.STATUS_ZOMBIE]
    assert {each.name for each in home.iterdir()} <= {".cache", ".config"}
    assert {each.name for each in home.glob("*/*")} <= {"matplotlib"}  # Its list of fonts.
    assert (tmp_path / "mlflow.db").exists()
    metrics = json.loads((tmp_path / out / "metrics.json").read_text())
    assert metrics["audit"]["both"]["authors"] == 0
    assert metrics["auc"] > 0.9


def test_a_submitted_job_stays_on_loopback(submitted):
    assert submitted.sockets.listening
    assert not submitted.sockets.beyond_loopback()


def test_a_job_is_one_run_with_its_settings_curves_and_measures(submitted):
    client = MlflowClient(submitted.store)
    experiment = client.get_experiment_by_name("raypan").experiment_id
    (run,) = client.search_runs([experiment], "tags.`raypan.job` = 'train'")
    assert (run.info.run_id, run.info.status) == (submitted.metrics["run"], "FINISHED")
    assert run.data.params["train.zero_stage"] == "3"
    assert run.data.tags["raypan.data.train"] == submitted.metrics["data"]["train"]
    assert "mlflow.source.git.commit" in run.data.tags
    for curve in "loss", "learning_rate", "examples_per_second", "data_wait":
        points = client.get_metric_history(run.info.run_id, f"train/{curve}")
        assert [each.step for each in points] == [10, 20, 30, 40, 50, 60]
    assert run.data.metrics["validation/f1_score"] == submitted.metrics["f1_score"]
    assert 0.3 < run.data.metrics["validation/trivial/f1_score"] < 0.4


def test_a_job_shows_progress_and_leaves_sharded_checkpoints(submitted):
    assert "Step 60/60" in submitted.log
    assert "(trivial 0.3" in submitted.log
    shards = list(submitted.output.glob("checkpoints/step-00000060-*/moments-*.safetensors"))
    assert len(shards) == 2
    assert not list(submitted.output.glob(".*"))


def test_the_registered_model_is_the_folders(submitted):
    expected = Predictor.load(Uri.of(submitted.output / "model")).fingerprint()
    names = "@candidate", "/1", "/latest"
    for name in *(f"models:/style-change-nli{n}" for n in names), "runs:/{run}/model":
        loaded = load_model(name.format(**submitted.metrics), submitted.store)[0]
        assert loaded.fingerprint() == expected


def test_the_registered_model_loads_in_pyfunc(submitted, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", submitted.store)
    model = mlflow.pyfunc.load_model("models:/style-change-nli@candidate")
    units = [corpora.prose(writer, 0, 20) for writer in (0, 0, 1)]
    answers = model.predict(pd.DataFrame({"text": ["\n".join(units)]}))
    expected = Predictor.load(Uri.of(submitted.output / "model")).score([Record("1", units)])
    assert list(answers.iloc[0, 2]) == pytest.approx(expected.values)


def test_a_second_job_scores_with_the_registered_model(submitted, submit, raypan, tmp_path):
    model = "-m", "models:/style-change-nli@candidate", "--tracking-uri", submitted.store
    submit("jobs/score.py", *model, "-i", submitted.data, "-o", tmp_path / "answers")
    assert len(list(tmp_path.glob("answers/solution-problem-*.json"))) == 150
    printed = raypan("evaluate", "-i", submitted.data, "-a", "answers", "--json").out
    assert json.loads(printed) == {"f1_score": pytest.approx(submitted.metrics["f1_score"])}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.workers=5000", "train.workers=5000 needs"),
        ("train.threads=5000", "room for 0"),
        ("model.backbone=./absent", "absent"),
    ],
)
def test_a_request_that_cannot_be_met_fails(setting, message, cluster, pairs, raypan):
    failed = raypan("train", "verification/longformer", f"data.train={pairs}", setting, status=1)
    assert message in failed.err.splitlines()[-1]
    (run,) = MlflowClient(f"sqlite:///{os.getcwd()}/mlflow.db").search_runs(["1"])
    assert run.info.status == "FAILED"


def test_a_broken_line_is_named_before_training(cluster, raypan, tmp_path):
    file = corpora.write_pairs(tmp_path / "data", 10) / "pairs.jsonl"
    lines = file.read_text().splitlines()
    file.write_text("\n".join([*lines[:6], lines[6][:50], *lines[7:]]))
    failed = raypan("train", "verification/charcnn", "data.train=data", status=1)
    assert failed.err.splitlines()[-1].startswith(f"Error: {file}:7: ")
    assert "Starting" not in failed.err


@pytest.mark.deployment
def test_a_collapsed_model_is_written_and_takes_no_alias(cluster, pairs, raypan, tmp_path):
    small = "model.filters=8", "model.window_characters=20", "train.learning_rate=1e-9"
    data = f"data.train={pairs}", "data.split.method=pairs", "output=out", "model.fandoms=false"
    done = raypan("train", "verification/charcnn", *small, *data, "train.max_steps=2")
    assert "the model has collapsed" in done.err
    assert Predictor.load(Uri.of("out/model")).metadata.status == "collapsed"
    client = MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    assert client.get_registered_model("verification-charcnn").aliases == {}
    assert client.search_runs(["1"])[0].data.tags["raypan.status"] == "collapsed"


def test_another_model_is_not_overwritten_unasked(cluster, raypan, tmp_path):
    corpora.write_documents(tmp_path / "data")
    job = "train", "style-change/random", "data.train=data", "output=out"
    raypan(*job)
    before = (tmp_path / "out" / "model" / "raypan.json").read_text()
    assert "models:/style-change-random/1" in raypan(*job).out
    refusal = raypan(*job, "seed=1", status=1).err
    assert "seed was 0 and is 1" in refusal and "overwrite=true" in refusal
    assert (tmp_path / "out" / "model" / "raypan.json").read_text() == before
    assert "models:/style-change-random/2" in raypan(*job, "seed=1", "overwrite=true").out


def test_a_fusion_warns_of_a_member_that_saw_its_data(cluster, pairs, raypan):
    raypan("train", "verification/tetragram", f"data.train={pairs}", "output=member")
    done = raypan(
        "train", "verification/fusion", f"data.train={pairs}", "model.members=[member/model]"
    )
    assert "member/model was trained on this data" in done.err


def test_an_ensemble_is_measured_only_where_no_member_trained(cluster, raypan, tmp_path):
    corpora.write_documents(tmp_path / "data", 240, words=30)

    def held_out(recipe, output, *settings):
        raypan("train", f"style-change/{recipe}", "data.train=data", f"output={output}", *settings)
        return set(json.loads((tmp_path / output / "split.json").read_text())["validation"]["ids"])

    unseen = held_out("random", "member", "data.split.fraction=0.5")
    own = "seed=1", "data.split.fraction=0.6"
    stack = held_out("trees", "stack", "model.members=[member/model]", "model.trees=5", *own)
    assert stack < unseen and len(stack) == len(unseen) // 2
    both = "model.members=[member/model,member/model]"
    assert held_out("average", "average", both, *own) == unseen
    given = "data.train=data", "data.validation=data"
    assert (
        "trained on 120 of the 240 validation"
        in raypan("train", "style-change/average", both, *given).err
    )
    manifest = json.loads((file := tmp_path / "member" / "model" / "raypan.json").read_text())
    del manifest["about"]["trained_on"]  # As in a folder of the first release.
    file.write_text(json.dumps(manifest))
    older = raypan("train", "style-change/average", both, "data.train=data", "output=older")
    assert "model.members may have trained on" in older.err


def test_trees_embed_their_paragraphs_on_the_cluster(cluster, raypan, tmp_path):
    corpora.write_documents(tmp_path / "data", 120, words=30)
    given = "data.train=data", "model.trees=5", f"model.encoder={published.usual_folder()}"
    assert "Embedded texts" in raypan("train", "style-change/trees", *given, "output=out").err
    raypan("score", "-m", "out/model", "-i", "data", "-o", "answers", "--local")
    assert len(list((tmp_path / "answers").glob("solution-problem-*.json"))) == 120
