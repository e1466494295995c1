"""From data on S3 to nightly scores, through faults. Each step builds on the one before."""

import json
import os
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

import psutil
import pyarrow.dataset
import pyarrow.parquet
import pytest

from raypan.storage.uri import Uri
from tests import backbones, corpora, s3

ROOT = f"s3://{s3.BUCKET}"
NAME = "verification-longformer"
STEPS, CHECKPOINT_EVERY = 50, 10
FIRST_NIGHT, SECOND_NIGHT = 64, 8192


def pair(number):
    """A tiny model learns this in a few steps: every other pair has an author who shouts."""
    habits = [" and ", " !!! " if number % 2 else " and "]
    words = [corpora.prose(0, f"{number}-{side}", 15).split() for side in "ab"]
    return list(map(str.join, habits, words))


def put(where, rows):
    Uri.of(f"{ROOT}/{where}").write("".join(json.dumps(row) + "\n" for row in rows).encode())


def labelled(name, numbers):
    put(f"{name}/pairs.jsonl", [{"id": f"p{n}", "pair": pair(n)} for n in numbers])
    put(f"{name}/truth.jsonl", [{"id": f"p{n}", "same": not n % 2} for n in numbers])
    return f"{ROOT}/{name}"


def deliver(name, count):
    """A table for the night, which repeats the first night's pairs under ids of its own."""
    pairs = [dict(zip(["text1", "text2"], pair(n), strict=True)) for n in range(FIRST_NIGHT)]
    rows = [{"id": f"{name}-{n}", **pairs[n % FIRST_NIGHT]} for n in range(count)]
    put(f"inbox/{name}.jsonl", rows)
    return [row["id"] for row in rows]


def published():
    table = pyarrow.dataset.dataset(f"{ROOT}/scores", partitioning="hive").to_table()
    return table.select(["id", "date", "value"]).to_pylist()


def unpublished():
    """How many rows the finished shards of a night in progress hold."""
    work = Uri.of(f"{ROOT}/scores/.scoring")
    return sum(rows_in(work / name) for name in work.files(recursive=True) if "/answers/" in name)


@cache
def rows_in(file):
    return pyarrow.parquet.read_metadata(pyarrow.BufferReader(file.read())).num_rows


def runs(tracking, job):
    experiment = tracking.get_experiment_by_name("raypan")
    wanted = f"tags.`raypan.job` = '{job}'"
    return tracking.search_runs([experiment.experiment_id], wanted) if experiment else []


@pytest.fixture(scope="module")
def tracking(deployment):
    from mlflow import MlflowClient

    return MlflowClient()


@pytest.fixture(scope="module")
def training(deployment, tracking, tmp_path_factory):
    """The worker node dies after the first checkpoint, and a new machine takes its place."""
    train, validation = labelled("train", range(100, 180)), labelled("validation", range(200, 224))
    job = deployment.submit(
        *("train", "python", "jobs/train.py", "verification/longformer"),
        f"model.backbone={backbones.tiny('roberta', tmp_path_factory.mktemp('backbone'))}",
        *("model.window_tokens=31", "model.attention_window=16", "model.trained_layers=1"),
        *("model.fandoms=false", "model.topic_loss=false", "model.head_width=64"),
        *(f"data.train={train}", f"data.validation={validation}", f"output={ROOT}/out"),
        *("train.workers=2", "train.zero_stage=3", "train.batch_size=16", "train.log_every=1"),
        *(f"train.max_steps={STEPS}", f"train.validate_every={CHECKPOINT_EVERY}"),
        *("train.learning_rate=5e-3", "train.wait_seconds=300"),
    )
    (run,) = job.until(lambda: runs(tracking, "train"))

    def steps():
        return [each.step for each in tracking.get_metric_history(run.info.run_id, "train/loss")]

    job.until(lambda: max(steps(), default=0) > CHECKPOINT_EVERY + 2)
    had_a_worker = bool(deployment.worker.processes("RayTrainWorker"))
    deployment.worker.lose()
    lost_at = max(steps())
    deployment.add_worker()
    job.finish()
    return SimpleNamespace(
        run=run.info.run_id,
        validation=validation,
        had_a_worker=had_a_worker,
        lost_at=lost_at,
        steps=steps(),
    )


@pytest.fixture(scope="module")
def champion(deployment, training):
    candidate = "-m", f"models:/{NAME}@candidate", "--alias", "champion", "-i", training.validation
    deployment.submit("promote", "python", "-m", "raypan", "promote", *candidate).finish()
    return f"models:/{NAME}@champion"


@pytest.mark.parametrize(
    "variables",
    [{"RAY_AUTH_MODE": "disabled", "RAY_AUTH_TOKEN": ""}, {"RAY_AUTH_TOKEN": "wrong"}],
    ids=["none", "wrong"],
)
def test_a_submission_without_the_token_is_refused(deployment, variables, tmp_path):
    job = deployment.submit(
        "refused", "touch", tmp_path / "ran", environment=os.environ | variables
    )
    assert job.status() != 0 and "AuthenticationError" in job.log
    assert not (tmp_path / "ran").exists()


def test_the_doctor_finds_no_fault(deployment, raypan, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"{deployment.head.address}:6379")
    said = raypan("doctor", "-i", ROOT, "-o", f"{ROOT}/out", "--timeout", 200).out
    assert "has 2 node(s)" in said and "MLflow answers" in said


def test_training_outlives_a_node_in_one_run(training, tracking):
    assert training.had_a_worker and training.lost_at < STEPS
    (run,) = runs(tracking, "train")
    assert (run.info.run_id, run.info.status) == (training.run, "FINISHED")
    assert set(training.steps) == set(range(1, STEPS + 1))
    assert training.steps.count(1) == 1, "it started again, and not from the checkpoint"
    metrics = Uri.of(f"{ROOT}/out/metrics.json").read_json()
    assert (metrics["run"], metrics["steps"]) == (training.run, STEPS)
    assert (metrics["workers"], metrics["nodes"]) == (2, 2)


def test_the_model_is_promoted(champion, training, tracking):
    assert tracking.get_model_version_by_alias(NAME, "champion").run_id == training.run


def test_two_nights_publish_every_row_once(deployment, champion, tracking):
    def night(name, date):
        places = "-i", f"{ROOT}/inbox", "-o", f"{ROOT}/scores"
        command = "python", "jobs/nightly.py", "-m", champion, *places, "--settle", 0
        return deployment.submit(name, *command, "--date", date)

    monday = deliver("monday", FIRST_NIGHT)
    night("monday", "2026-01-05").finish()
    first = published()
    assert [row["id"] for row in first] == monday

    tuesday = deliver("tuesday", SECOND_NIGHT)
    job = night("tuesday", "2026-01-06")
    job.until(lambda: unpublished() >= SECOND_NIGHT / 2)
    for driver in deployment.head.processes("jobs/nightly.py"):
        with suppress(psutil.NoSuchProcess):
            driver.kill()
    assert job.status() != 0 and published() == first

    night("tuesday-again", "2026-01-06").finish()
    rows = published()
    dates = [(id_, "2026-01-05") for id_ in monday] + [(id_, "2026-01-06") for id_ in tuesday]
    assert sorted((row["id"], row["date"]) for row in rows) == sorted(dates)
    expected = [first[int(row["id"].partition("-")[2]) % FIRST_NIGHT]["value"] for row in rows]
    assert [row["value"] for row in rows] == pytest.approx(expected, abs=1e-5)
    figures = runs(tracking, "nightly")[0].data.metrics
    assert SECOND_NIGHT / 2 <= figures["resumed"] < figures["records"] == SECOND_NIGHT
