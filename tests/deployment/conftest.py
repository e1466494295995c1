"""The services are beside the tests, and each Ray node is a machine of its own."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from raypan.cluster import local
from raypan.utils.environment import variables
from tests import nodes, programs, s3
from tests.deployment import ISOLATED, services

collect_ignore_glob = [] if ISOLATED in os.environ else ["test_*"]

_SECONDS_FOR_A_JOB = 900


@dataclass
class Job:
    process: subprocess.Popen
    file: Path

    @classmethod
    def start(cls, command, file, **options):
        with file.open("w") as log:
            words = list(map(str, command))
            return cls(subprocess.Popen(words, stdout=log, stderr=log, **options), file)

    @property
    def log(self):
        return self.file.read_text()

    def until(self, condition):
        """Returns the condition's first true value, which must come while the job runs."""
        deadline = time.monotonic() + _SECONDS_FOR_A_JOB
        while not (value := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.1)
        return value

    def status(self):
        return self.process.wait(_SECONDS_FOR_A_JOB)

    def finish(self):
        assert self.status() == 0, self.log


class Deployment:
    def __init__(self, network, folder):
        self._network, self._folder = network, folder
        self.head = network.ray_node("--head", "--port=6379", "--dashboard-host=0.0.0.0")
        self.add_worker()

    def add_worker(self):
        self.worker = self._network.ray_node(f"--address={self.head.address}:6379")

    def submit(self, name, *entry_point, environment=None):
        """`ray job submit`, from outside the nodes."""
        file, address = self._folder / f"{name}.log", f"http://{self.head.address}:8265"
        options = f"--address={address}", f"--submission-id={name}", "--working-dir=."
        command = *local.RAY, "job", "submit", *options, "--", *entry_point
        environment = (environment or os.environ) | {"PYTHONUNBUFFERED": "1"}
        job = Job.start(command, file, cwd=programs.CHECKOUT, env=environment)
        self._network.callback(job.process.kill)
        return job


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with nodes.Network(folder("nodes")) as network:
        storage = network.enter_context(s3.server(folder("s3"), nodes.SWITCH))
        database = network.enter_context(services.postgresql(folder("postgresql")))
        uri = network.enter_context(services.mlflow_server(folder("mlflow"), database, storage))
        network.enter_context(variables(storage | {"MLFLOW_TRACKING_URI": uri}))
        yield Deployment(network, folder("jobs"))
