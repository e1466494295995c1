import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from raypan.cluster.local import free_ports
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.tracking.run import Run
from raypan.utils.errors import UserError
from tests.sockets import watching

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Four jobs create it at once."""
    uri = location.resolve(str(tmp_path_factory.mktemp("store")))
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: Run.start(uri, "raypan", f"job {n}", "train"), range(4)))
    assert len({run.id for run in runs}) == 4
    return uri


def test_a_deleted_experiment_does_not_block_its_name(store):
    first = Run.start(store, "doomed", "one", "train")
    first.client.delete_experiment(first.client.get_run(first.id).info.experiment_id)
    second = Run.start(store, "doomed", "two", "train")
    assert second.client.get_run(second.id).info.lifecycle_stage == "active"


def test_a_run_holds_pans_measures_and_no_secret(store):
    with Run.start(store, "raypan", "one", "train") as run:
        run.metrics({"c@1": 0.75})
        run.params({"data.train": "s3://user:hunter2@bucket/data?secret_key=hunter2"})
    data = run.client.get_run(run.id).data
    assert (data.metrics, data.params) == ({"c_at_1": 0.75}, {"data.train": "s3://bucket/data"})


@pytest.mark.parametrize("name", ["models:/absent@candidate", "models:/absent", "runs:/0/model"])
def test_an_unknown_model_gets_one_line(name, store):
    with pytest.raises(UserError) as raised:
        load_model(name, store)
    assert "\n" not in str(raised.value)


def test_the_ui_answers_on_loopback_once_it_prints_its_address(store, raypan):
    (port,) = free_ports(1)
    command = "ui", "--tracking-uri", store, "--port", str(port)
    address = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=9"
    server = subprocess.Popen([sys.executable, "-m", "raypan", *command], stdout=subprocess.PIPE)
    with server, watching(server.pid) as sockets:
        try:
            assert server.stdout.readline().startswith(f"Open http://127.0.0.1:{port}/".encode())
            assert b'"raypan"' in build_opener(ProxyHandler({})).open(address, timeout=60).read()
            assert f"--port {port}: Address already in use" in raypan(*command, status=1).err
            sockets.look(server.pid)  # It may have listened for less time than the watcher sleeps.
            family = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.terminate()
    assert not psutil.wait_procs(family, timeout=60)[1]
    assert sockets.listening
    assert not sockets.beyond_loopback()
