"""A real `mlflow server`, killed in the middle of a job."""

import json
import signal

import pytest
from mlflow import MlflowClient

from raypan.core import catalog
from raypan.storage.uri import Uri
from raypan.tracking import location, outbox
from raypan.tracking.run import Run
from raypan.training import job
from tests import corpora
from tests.tracking.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")


def steps(run):
    return [point.step for point in run.client.get_metric_history(run.id, "loss")]


def test_a_frozen_server_stalls_no_step_and_gets_all_later(server, tmp_path, monkeypatch):
    with Run.start(server.uri(), "raypan", "frozen", "train", keep=Uri.of(tmp_path)) as run:
        server.signal(signal.SIGSTOP)
        for step in range(20):
            run.metrics({"loss": 1.0}, step)
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "_SECONDS_FOR_AN_ANSWER", 0.5)
            assert not run.flush()
        server.signal(signal.SIGCONT)
    assert steps(run) == list(range(20))
    assert run.client.get_run(run.id).info.status == "FINISHED"
    assert not list(tmp_path.iterdir())


def test_jobs_outlive_a_killed_server_and_lose_nothing(
    server, cluster, raypan, tmp_path, monkeypatch
):
    long = Run.start(server.uri(), "raypan", "long", "train", keep=Uri.of("long"))
    short = Run.start(server.uri(), "raypan", "short", "score", keep=Uri.of("short"))
    corpora.write_documents(tmp_path / "data")
    command = "train", "style-change/random", "data.train=data"
    command += (f"tracking.uri={server.uri()}",)
    audit = job.audit_datasets
    with monkeypatch.context() as patch:
        patch.setattr(job, "audit_datasets", lambda *given: server.kill() or audit(*given))
        done = raypan(*command)
    (kept,) = tmp_path.glob(f"runs/*/{location.KEPT}*")
    assert f"kept in {kept}" in done.err and "not registered" in done.err
    assert "Registered: no" in done.out
    assert (kept.parent / "model" / "raypan.json").exists()
    given = {
        "data.train": "data",
        "output": "cell",
        "tracking.uri": server.uri(),
        "overwrite": True,
    }
    cell = (
        catalog.load_recipe("style-change/random", given | {"tracking.name": "cell"}),
        "a cell",
        long.id,
    )
    assert job.train(*cell)["version"] is None
    with short:
        short.metrics({"loss": 1.0}, 7)
    with long:
        long.metrics({"loss": 1.0}, 1)
        assert not long.flush()
        assert list(tmp_path.glob("long/_*"))
        assert "MLflow at http://127.0.0.1" in raypan(*command, "output=new", status=1).err
        server.start()
        long.metrics({"loss": 1.0}, 2)
    assert steps(long) == [1, 2]

    with Run.start(server.uri(), "raypan", "next", "score", keep=Uri.of("short")):
        assert steps(short) == [7]
    assert job.train(*cell)["version"] == "models:/cell/1"
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    first = json.loads((kept.parent / "metrics.json").read_text())
    again = raypan(*command)
    assert "models:/style-change-random/1 and" in again.out
    assert "trained already" in again.err
    logged = MlflowClient(server.uri()).get_run(first["run"])
    assert logged.info.status == "FINISHED"
    assert logged.data.metrics["validation/f1_score"] == first["f1_score"]
    assert not list(tmp_path.rglob(f"{location.KEPT}*"))
    written += [file.read_bytes() for file in server.folder.rglob("*") if file.is_file()]
    assert not [each for each in written if b"hunter2" in each]
    assert "hunter2" not in done.err + done.out + again.err
