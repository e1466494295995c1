"""`raypan doctor` finds each fault, names its fix, and leaves nothing behind."""

import json
import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from raypan.cluster import doctor

pytestmark = pytest.mark.slow


def fault(check, *arguments):
    with pytest.raises(doctor.Fault) as caught:
        check(*arguments)
    return caught.value


def about_the_cluster(**variables):
    """In a process of its own, since Ray reads its token once."""
    code = "from raypan.cluster import doctor; print(*doctor._outcome(doctor.check_cluster))"
    environment = os.environ | variables
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


@pytest.fixture
def unused_port():
    """Bound, so that it is nobody else's, and refusing."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_plain_machine_is_healthy_and_stays_untouched(raypan, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    report = json.loads(raypan("doctor", "-o", "new/out", "--json", "--timeout", 200).out)
    subjects = [each["subject"] for each in report["findings"]]
    assert report["ok"] and subjects == ["GPU", "cluster", "tracking", "storage", "storage"]
    assert not list(tmp_path.iterdir())


def test_each_fault_has_a_fix_and_no_secret(raypan, tmp_path, monkeypatch, unused_port):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{unused_port}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    store = f"postgresql+psycopg2://me:hunter22@127.0.0.1:{unused_port}/mlflow"
    places = "-i", "missing", "-o", "file/out", "--tracking-uri", store
    said = raypan("doctor", *places, "--timeout", 200, status=1)
    assert said.out.count("FAULT") == said.out.count("Fix: ") == 4
    for fix in "set RAY_ADDRESS", "start the database", "correct the path", "name a folder":
        assert f"Fix: {fix}" in said.out
    assert "hunter22" not in said.out + said.err


def test_a_server_that_never_answers_is_given_up_on(raypan, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        store = f"postgresql+psycopg2://127.0.0.1:{mute.getsockname()[1]}/mlflow"
        said = raypan("doctor", "--tracking-uri", store, "--timeout", 2, status=1)
    assert "FAULT tracking  no result in 2 seconds" in said.out


@pytest.mark.parametrize(
    ("status", "body", "fix"),
    [
        (401, "", "MLFLOW_TRACKING_TOKEN"),
        (403, "Invalid Host header - possible DNS rebinding attack detected", "--allowed-hosts"),
        (404, "", "start `mlflow server`"),
    ],
)
def test_a_refusing_tracking_server(status, body, fix, monkeypatch):
    class Refusal(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST

    for name in "MAX_RETRIES", "TIMEOUT":  # The check sets them for its own process.
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_{name}", "3")
    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert fix in fault(doctor.check_tracking, f"http://127.0.0.1:{server.server_port}").fix
        server.shutdown()


def test_a_file_that_is_no_store(tmp_path):
    (tmp_path / "mlflow.db").write_text("Not a database, though it is long enough for a header.")
    assert "is no MLflow store" in fault(doctor.check_tracking, str(tmp_path)).found


@pytest.mark.parametrize(("status", "found"), [(0, "there is a GPU"), (9, "nvidia-smi fails")])
def test_a_gpu_that_torch_cannot_use(status, found, tmp_path, monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("torch can use this machine's")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho GPU 0\nexit {status}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert found in fault(doctor.check_gpu).found


def test_s3(s3, bucket):
    assert doctor.check_writable(bucket) == f"{bucket} can be written to"
    assert doctor.check_readable(bucket).endswith("holds 0 file(s)")
    wrong_key = bucket.replace("://", "://nobody:wrong@")
    assert "AWS_ACCESS_KEY_ID" in fault(doctor.check_readable, wrong_key).fix


def test_a_cluster_and_its_token(cluster):
    jobs = {"RAY_API_SERVER_ADDRESS": cluster.dashboard}
    healthy = about_the_cluster(**jobs)
    assert "has 1 node(s)" in healthy and "takes jobs" in healthy
    assert "set RAY_AUTH_TOKEN" in about_the_cluster(RAY_AUTH_TOKEN="wrong")
    assert "set RAY_AUTH_TOKEN" in about_the_cluster(RAY_AUTH_TOKEN="wrong", RAY_ADDRESS="", **jobs)
