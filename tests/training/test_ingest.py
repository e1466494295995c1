"""Training on Ray Data and Ray Train, against the same job on plain gloo processes."""

from dataclasses import replace

import pytest
from ray import cloudpickle

from raypan.cluster.resources import WorkerSpec
from raypan.corpus.store import Store
from raypan.storage.lock import locked
from raypan.storage.uri import Uri
from raypan.training import events
from raypan.training.output.checkpoints import Checkpoints
from raypan.training.ray_train.supervisor import supervise
from raypan.utils.errors import UserError
from tests.s3 import BUCKET
from tests.training import plugin_models, workers

cloudpickle.register_pickle_by_value(plugin_models)  # Ray's processes may not find the tests.

TINY = "model.filters=8", "model.window_characters=20", "model.fandoms=false"
ONCE = "train.validate_every=1000", "collapse.check_every=1000"


class Run:
    """What `Reporter` would write to MLflow."""

    def __init__(self):
        self.losses, self.failures = {}, []

    def metrics(self, values, step, prefix):
        if prefix == "train/":
            self.losses[step] = values["loss"]

    def tags(self, tags):
        self.failures += filter(None, [tags.get("last_failure")])


def job_with(kind, folder, *overrides):
    job = workers.job_of(folder, "verification/charcnn", *TINY, *overrides)
    return replace(job, model=kind(job.model.settings, job.model.files))


def mortal_job(folder, order, *overrides):
    folder.mkdir(exist_ok=True)
    (folder / order).touch()
    job = job_with(plugin_models.Mortal, folder, *ONCE, *overrides)
    files = {**job.model.files, "fate": bytes(folder)}
    return replace(job, model=plugin_models.Mortal(job.model.settings, files))


def with_texts_on(s3, job):
    """The cluster has no variables for this server, so the URI says all."""
    key = f"{s3['AWS_ACCESS_KEY_ID']}:{s3['AWS_SECRET_ACCESS_KEY']}"
    options = f"endpoint_override={s3['AWS_ENDPOINT_URL'].removeprefix('http://')}&scheme=http"
    folder = Uri.of(f"s3://{key}@{BUCKET}/ingest?{options}&region=us-east-1")
    corpus = job.sets.train
    for file in corpus.store.files:
        (folder / file.name).write(file.read())
    store = Store([folder / file.name for file in corpus.store.files], corpus.store.index)
    return replace(job, sets=replace(job.sets, train=replace(corpus, store=store)))


def train(job, count, run):
    reporter, output = events.Reporter(run, job.task, {"overall": 0}), job.scratch / "out"
    with locked(output) as lock:
        job = replace(job, scratch=lock.scratch, checkpoints=Checkpoints(output))
        supervise(job, WorkerSpec(count, 1, gpu=False), reporter)
    return reporter.finished


@pytest.mark.deployment
def test_workers_get_their_batches_and_are_heard(cluster, s3, on_two_workers, tmp_path, caplog):
    """It diverges and restarts, so that each stream is dropped and then read again."""
    steps = "train.max_steps=24", "train.batch_size=64", "train.log_every=1"
    restart = "train.learning_rate=1e30", "collapse.action=restart", "collapse.rate_factor=1e-33"
    job, run = job_with(plugin_models.Talkative, tmp_path, *steps, *restart, *ONCE), Run()
    told = on_two_workers(workers.loop, job)[0]
    finished = train(with_texts_on(s3, job), 2, run)
    assert finished.summary["restarts"] > 0
    assert run.losses == {e.step: e.curves["loss"] for e in told if isinstance(e, events.Stepped)}
    said = [each for each in caplog.messages if each.startswith(("in ", "on "))]
    assert sorted(said) == ["in drawing", "in tokenising", "on rank 0", "on rank 1"]


@pytest.mark.deployment
def test_a_mistake_in_the_data_loader_is_one_line_and_gets_no_retry(cluster, tmp_path):
    run = Run()
    with pytest.raises(UserError) as raised:
        train(job_with(plugin_models.Fussy, tmp_path), 1, run)
    assert str(raised.value) == "model.filters: too few for this text"
    assert not run.failures


@pytest.mark.deployment
def test_a_text_that_kills_every_loader_ends_the_job(cluster, tmp_path, capfd):
    job = mortal_job(tmp_path, "kill every loader", "train.retries=0")
    with pytest.raises(UserError, match="a worker died"):
        train(job, 1, Run())
    printed = capfd.readouterr().err
    assert "ray_remote_args" not in printed
    assert "max_restarts" not in printed
