"""A real `mlflow server`, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from raypan.cluster.local import free_ports


class Server:
    def __init__(self, folder, *options, **environment):
        (self.port,) = free_ports(1)
        self.folder, self.process = folder, None
        self.options, self.environment = options, environment

    def uri(self, user="me", password="hunter2"):
        return f"http://{user}:{password}@127.0.0.1:{self.port}"

    def start(self):
        options = f"--port={self.port}", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", *options, *self.options],
            cwd=self.folder,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.2)
        pytest.fail("mlflow server did not start")

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        with suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.process.wait()
