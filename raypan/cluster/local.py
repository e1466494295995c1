"""A one-node cluster that takes `ray job submit`, for the demo and the tests."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psutil

from raypan.cluster import isolation

log = logging.getLogger(__name__)

RAY = (sys.executable, "-m", "ray.scripts.scripts")
_SECONDS_TO_START = 300
_JOBS = "/api/jobs/"


@dataclass(frozen=True)
class LocalCluster:
    """Says how to reach a running cluster."""

    pid: int
    dashboard: str
    environment: dict[str, str]  # What a client needs, RAY_ADDRESS included.
    logs: Path

    def submit(self, folder: Path, *entry_point: str) -> list[str]:
        """Return the command that uploads a folder and runs a job in it."""
        options = "--address", self.dashboard, "--working-dir", str(folder)
        return [*RAY, "job", "submit", *options, "--", *entry_point]


@contextmanager
def local_cluster(*extra: str) -> Iterator[LocalCluster]:
    """Start a cluster with `extra` options of `ray start`, and yield it once it has run a job."""
    port, dashboard, agent = free_ports(3)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # `ray job stop` would otherwise give training three seconds to save.
    environment = isolation.environment() | {"PATH": path, "RAY_JOB_STOP_WAIT_TIME_S": "120"}
    with isolation.folders() as (home, folder), open(folder / "start.log", "w") as output:
        options = [
            *("--head", "--block", "--disable-usage-stats", f"--temp-dir={folder}"),
            *(f"--port={port}", f"--dashboard-port={dashboard}", "--dashboard-host=127.0.0.1"),
            f"--dashboard-agent-listen-port={agent}",
            *("--min-worker-port=0", "--max-worker-port=0"),
        ]
        head = subprocess.Popen(
            [*RAY, "start", *options, *extra],
            env={**os.environ, **environment, "HOME": str(home)},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            if cause := _await_first_job(head, dashboard, environment["RAY_AUTH_TOKEN"]):
                raise isolation.start_failure(cause, folder)
            address = {"RAY_ADDRESS": f"127.0.0.1:{port}"}
            url, logs = f"http://127.0.0.1:{dashboard}", folder / isolation.LOGS
            try:
                yield LocalCluster(head.pid, url, environment | address, logs)
            finally:
                if head.poll() is not None:
                    log.warning(f"Ray stopped by itself. Logs: {isolation.keep_logs(folder)}")
        finally:
            stop(head)


def free_ports(count: int) -> list[int]:
    """Return distinct loopback ports on which nothing listens now."""
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def _await_first_job(head: subprocess.Popen[bytes], port: int, token: str) -> str | None:
    """Run an empty job, and return the cause if that fails. Ray opens its ports long before."""
    deadline, job = time.monotonic() + _SECONDS_TO_START, None
    while head.poll() is None:
        if time.monotonic() > deadline:
            return f"it ran no job in {_SECONDS_TO_START} seconds"
        with suppress(OSError, HTTPException):
            job = job or _request(port, token, "POST", "", {"entrypoint": "true"})["submission_id"]
            status = _request(port, token, "GET", job)["status"]
            if status == "SUCCEEDED":
                _request(port, token, "DELETE", job)
                return None
            if status == "FAILED":
                return "it cannot run jobs"
        time.sleep(0.25)
    return f"`ray start` ended with status {head.returncode}"


def _request(port: int, token: str, method: str, job: str, body: object = None) -> Any:
    """Call Ray's REST API for jobs. Its Python client takes a token only from the environment."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = None if body is None else json.dumps(body)
        connection.request(method, _JOBS + job, content, {"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise HTTPException(response.reason)
        return json.load(response)


def stop(leader: subprocess.Popen[bytes]) -> None:
    """End a process that leads its own group, with its descendants and no other Ray."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(leader.pid), *psutil.Process(leader.pid).children(recursive=True)]
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies.
        os.killpg(leader.pid, signal.SIGTERM)
    for survivor in psutil.wait_procs(family, timeout=5)[1]:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()
    leader.wait()
