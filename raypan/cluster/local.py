"""A one-node cluster that takes `ray job submit`, for the demo and the tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from raypan.cluster import isolation
from raypan.utils.errors import UserError

RAY = (sys.executable, "-m", "ray.scripts.scripts")
_SECONDS_TO_START = 180


@dataclass(frozen=True)
class LocalCluster:
    pid: int
    dashboard: str
    environment: dict[str, str]  # What a client needs, RAY_ADDRESS included.

    def submit(self, folder: Path, *entry_point: str) -> list[str]:
        """The command that uploads a folder and runs a job in it."""
        options = "--address", self.dashboard, "--working-dir", str(folder)
        return [*RAY, "job", "submit", *options, "--", *entry_point]


@contextmanager
def local_cluster(*extra: str) -> Iterator[LocalCluster]:
    """`extra` are options of `ray start`."""
    port, dashboard, agent = free_ports(3)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # `ray job stop` would otherwise give training three seconds to save.
    environment = isolation.environment() | {"PATH": path, "RAY_JOB_STOP_WAIT_TIME_S": "120"}
    with isolation.folders() as (home, folder), open(folder / "start.log", "w") as output:
        options = [
            *("--head", "--block", "--disable-usage-stats", f"--temp-dir={folder}"),
            *(f"--port={port}", f"--dashboard-port={dashboard}", "--dashboard-host=127.0.0.1"),
            *(
                f"--dashboard-agent-listen-port={agent}",
                "--min-worker-port=0",
                "--max-worker-port=0",
            ),
        ]
        head = subprocess.Popen(
            [*RAY, "start", *options, *extra],
            env={**os.environ, **environment, "HOME": str(home)},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            _await(head, [dashboard, agent], Path(output.name))
            address = {"RAY_ADDRESS": f"127.0.0.1:{port}"}
            yield LocalCluster(head.pid, f"http://127.0.0.1:{dashboard}", environment | address)
        finally:
            stop(head)


def free_ports(count: int) -> list[int]:
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def _await(head: subprocess.Popen[bytes], ports: list[int], output: Path) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while ports:
        if head.poll() is not None or time.monotonic() > deadline:
            raise UserError(f"Ray did not start:\n{output.read_text()[-2000:]}")
        try:
            socket.create_connection(("127.0.0.1", ports[-1]), 1).close()
            ports.pop()
        except OSError:
            time.sleep(0.25)


def stop(head: subprocess.Popen[bytes]) -> None:
    """Ends the head's own descendants, and no other Ray on this machine."""
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(head.pid), *psutil.Process(head.pid).children(recursive=True)]
        os.killpg(head.pid, signal.SIGTERM)
        for survivor in psutil.wait_procs(family, timeout=5)[1]:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()
    head.wait()
