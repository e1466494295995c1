"""From data on S3 to nightly scores, through faults. Each step builds on the one before."""

import os
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pyarrow.dataset
import pytest

from raypan.storage import Uri
from tests import backbones, corpora, s3

ROOT = f"s3://{s3.BUCKET}"
NAME = "verification-longformer"
STEPS, CHECKPOINT_EVERY = 40, 10
FIRST_NIGHT, SECOND_NIGHT, SHARD = 64, 8192, 256


def upload(folder, where):
    for file in folder.iterdir():
        (Uri.of(where) / file.name).write(file.read_bytes())
    return where


def deliver(folder, name, count):
    """A table for the night, which repeats the pairs of the first night under ids of its own."""
    texts = [corpora.prose(writer, 0, 40) for writer in range(FIRST_NIGHT + 1)]
    rows = [
        {"id": f"{name}-{n}", "text1": texts[n % FIRST_NIGHT], "text2": texts[n % FIRST_NIGHT + 1]}
        for n in range(count)
    ]
    upload(corpora.write_jsonl(folder / name / f"{name}.jsonl", rows).parent, f"{ROOT}/inbox")
    return [row["id"] for row in rows]


def published():
    table = pyarrow.dataset.dataset(f"{ROOT}/scores", partitioning="hive").to_table()
    return table.select(["id", "date", "value"]).to_pylist()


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
    folder = tmp_path_factory.mktemp
    train = upload(corpora.write_pairs(folder("train"), 80, words=40), f"{ROOT}/data/train")
    held_out = corpora.write_pairs(folder("validation"), 24, range(24, 32), words=40)
    validation = upload(held_out, f"{ROOT}/data/validation")
    job = deployment.submit(
        *("train", "python", "jobs/train.py", "verification/longformer"),
        f"model.backbone={backbones.tiny('roberta', folder('backbone'))}",
        *("model.window_tokens=31", "model.attention_window=16", "model.trained_layers=1"),
        *("model.fandom_width=8", "model.head_width=16", "tracking.alias_if_collapsed=true"),
        *(f"data.train={train}", f"data.validation={validation}", f"output={ROOT}/out"),
        *("train.workers=2", "train.zero_stage=3", "train.batch_size=4", "train.log_every=1"),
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


def test_two_nights_publish_every_row_once(deployment, champion, tracking, tmp_path):
    def night(name, date):
        places = "-i", f"{ROOT}/inbox", "-o", f"{ROOT}/scores"
        command = "python", "jobs/nightly.py", "-m", champion, *places, "--settle", 0
        return deployment.submit(name, *command, "--date", date)

    def finished_shards():
        names = Uri.of(f"{ROOT}/scores/.scoring").files(recursive=True)
        return sum("/answers/" in name for name in names)

    monday = deliver(tmp_path, "monday", FIRST_NIGHT)
    night("monday", "2026-01-05").finish()
    first = published()
    assert [row["id"] for row in first] == monday

    tuesday = deliver(tmp_path, "tuesday", SECOND_NIGHT)
    job = night("tuesday", "2026-01-06")
    job.until(lambda: finished_shards() * SHARD >= SECOND_NIGHT / 2)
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
