"""One job on Ray, whose worker and driver are really killed, against one left in peace."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import ray
from mlflow import MlflowClient

from raypan.core.model import WEIGHTS
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.charcnn import CharCnn
from raypan.training.output.checkpoints import RECORD, Checkpoints
from tests import corpora
from tests.autoscaler import autoscaling_cluster
from tests.training import workers
from tests.training.test_ingest import ONCE, Run, job_with, mortal_job, train

SETTINGS = [
    *("train.max_steps=40", "train.batch_size=4", "train.learning_rate=2e-3", "train.workers=2"),
    *("train.zero_stage=3", "train.threads=1", "train.checkpoint_every=2", "model.max_tokens=32"),
    *("train.validate_every=40", "tracking.alias_if_collapsed=true"),
]
LONG = [
    *("model.filters=8", "model.window_characters=20", "model.fandoms=false", "train.log_every=1"),
    *("train.max_steps=2000", "train.validate_every=2000"),
    *("data.train=data", "data.validation=data", "output=out"),
]


class Driver:
    def __init__(self, command, log):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "raypan", *command], stdout=file, stderr=file
            )

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)
        return found

    def says(self, text):
        self.wait_for(lambda: text in self.log.read_text())


@pytest.fixture
def start(tmp_path):
    drivers = []

    def start(command):
        drivers.append(Driver(command, tmp_path / f"{len(drivers)}.log"))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.process.kill()


def workers_of(cluster):
    family = psutil.Process(cluster.pid).children(recursive=True)
    return [each for each in psutil.process_iter(["cmdline"]) if each in family and trains(each)]


def trains(process):
    return "RayTrainWorker" in "".join(process.info["cmdline"] or ())


def frozen_in_a_checkpoint(pair, output):
    """A checkpoint's folder, if the workers were caught while it lacks its record."""
    newest = max(output.glob("checkpoints/*"))
    if (newest / RECORD).exists():
        return None
    for worker in pair:
        worker.suspend()
    if not (newest / RECORD).exists():
        return newest
    for worker in pair:
        worker.resume()
    return None


def test_a_job_whose_worker_is_killed_ends_with_the_same_weights(cluster, on_two_workers, tmp_path):
    steps = "train.max_steps=6", "train.checkpoint_every=2", "train.zero_stage=3"
    job, run = mortal_job(tmp_path / "killed", "kill rank 1 in step 4", *steps), Run()
    finished = train(job, 2, run)
    assert run.failures == ["a worker died"]
    assert (finished.summary["resumed_from"], finished.summary["steps"]) == (2, 6)
    peaceful = job_with(CharCnn, tmp_path / "peaceful", *ONCE, *steps)
    expected = on_two_workers(workers.loop, peaceful)[0][-1]
    assert finished.weights.checksum == expected.weights.checksum
    assert Checkpoints(job.scratch / "out").latest().files == peaceful.checkpoints.latest().files


@pytest.mark.deployment
@pytest.mark.own_ray
def test_a_preemption_notice_saves_the_step_that_a_new_node_goes_on_from(tmp_path, caplog):
    steps = "train.max_steps=200", "train.batch_size=2", "train.log_every=1"
    job, run = mortal_job(tmp_path, "dawdle", *steps, "train.wait_seconds=200"), Run()
    checkpoints = Checkpoints(job.scratch / "out")

    def wait_for(condition):
        while not condition():
            assert not training.done(), training.result()
            time.sleep(0.1)

    with autoscaling_cluster() as autoscaler, ThreadPoolExecutor(1) as pool:
        training = pool.submit(train, job, 1, run)
        wait_for(lambda: run.losses)
        (node,) = (each["NodeID"] for each in ray.nodes() if each["Resources"].get("CPU"))
        notice = f"--node-id={node}", "--reason=DRAIN_NODE_REASON_PREEMPTION"
        notice += "--reason-message=spot", "--deadline-remaining-seconds=300"
        subprocess.run([Path(sys.executable).with_name("ray"), "drain-node", *notice], check=True)
        wait_for(checkpoints.whole)
        saved = checkpoints.latest().state["step"]
        autoscaler.scale_to_zero()
        (tmp_path / "dawdle").unlink()
        summary = training.result().summary
    assert "a node is about to be preempted" in caplog.text
    assert summary["resumed_from"] == saved < summary["steps"] == 200


@pytest.mark.deployment
def test_a_job_that_is_killed_three_ways_ends_with_the_same_weights(
    cluster, on_two_workers, start, raypan, tiny_bert, tmp_path
):
    settings = *SETTINGS, f"model.backbone={tiny_bert}"
    peaceful = workers.job_of(tmp_path, "style-change/nli", *settings)
    on_two_workers(workers.loop, peaceful)
    command = "train", "style-change/nli", *settings, "data.train=data", "data.validation=data"

    first = start(command)
    first.says("Starting 2")
    first.process.send_signal(signal.SIGSTOP)  # Or it might finish meanwhile.
    assert "another job is writing" in raypan(*command, status=1).err
    first.process.send_signal(signal.SIGCONT)
    first.says("checkpoint of step 2\n")
    (output,), pair = tmp_path.glob("runs/*"), workers_of(cluster)
    torn = first.wait_for(lambda: frozen_in_a_checkpoint(pair, output))
    pair[0].kill()
    pair[1].resume()
    first.says("Resumed after step")
    first.wait_for(lambda: not torn.exists() or (torn / RECORD).exists())
    pair = workers_of(cluster)
    first.wait_for(lambda: frozen_in_a_checkpoint(pair, output))
    first.process.kill()
    for worker in pair:
        worker.resume()
    assert not psutil.wait_procs(pair, 60)[1]
    assert list(output.glob(".job-*"))

    named = *command, f"output={output}"
    assert "seed was 0 and is 1" in raypan(*named, "seed=1", status=1).err
    other = corpora.write_documents(tmp_path / "other", 11, seed=1)
    assert "data.train has other content" in raypan(*named, f"data.train={other}", status=1).err

    second = start((*command, "train.checkpoint_every=1000"))
    second.says("Resumed after step")
    before = Checkpoints(Uri.of(output)).latest().state["step"]
    second.process.terminate()
    assert second.process.wait(120) == 130, second.log.read_text()
    stopped = Checkpoints(Uri.of(output)).latest().state["step"]
    assert before < stopped < 40

    raypan(*command)
    metrics = json.loads((output / "metrics.json").read_text())
    assert (metrics["resumed_from"], metrics["steps"]) == (stopped, 40)
    assert (output / "model" / WEIGHTS).read_bytes() == (peaceful.scratch / WEIGHTS).read()
    assert Checkpoints(Uri.of(output)).latest().files == peaceful.checkpoints.latest().files
    assert len(list(output.glob("checkpoints/*"))) == 2
    assert not [*output.glob(".*"), *output.glob("unfinished*")]

    assert "holds this run already" in raypan(*named).err
    client = MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    (run,) = client.search_runs(["1"])
    assert (run.info.run_id, run.info.status) == (metrics["run"], "FINISHED")
    assert "raypan.error" not in run.data.tags
    assert len(client.search_model_versions()) == 1


@pytest.mark.deployment
def test_a_job_gives_up_at_its_retry_limit(cluster, raypan, tmp_path):
    corpora.write_pairs(tmp_path / "data", 40)

    def kill_the_worker():
        while not list(tmp_path.glob(f"out/checkpoints/*/{RECORD}")) and not ended.wait(0.1):
            pass
        for worker in workers_of(cluster):
            worker.kill()

    ended, often = threading.Event(), ("train.checkpoint_every=1", "train.retries=0")
    threading.Thread(target=kill_the_worker).start()
    try:
        failed = raypan("train", "verification/charcnn", *LONG, *often, status=1)
    finally:
        ended.set()
    assert "train.retries=0 allows no more" in failed.err
    assert failed.err.splitlines()[-1].startswith("Error: a worker died")


@pytest.mark.deployment
def test_a_second_ctrl_c_ends_the_job_and_its_workers(cluster, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpora.write_pairs(tmp_path / "data", 40)
    driver = start(("train", "verification/charcnn", *LONG))
    driver.says("Training for")
    (worker,) = workers_of(cluster)
    worker.suspend()  # So that the first Ctrl-C is not enough.
    driver.process.send_signal(signal.SIGINT)
    driver.says("Stopping")
    driver.process.send_signal(signal.SIGINT)
    assert driver.process.wait(120) == 130, driver.log.read_text()
    with suppress(psutil.NoSuchProcess):
        worker.resume()
    assert not psutil.wait_procs([worker], 60)[1]
    assert "Traceback" not in driver.log.read_text()
