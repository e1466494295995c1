"""One Ray cluster, one pair of gloo workers and one tiny backbone, shared by the tests."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from raypan.cluster import isolation
from raypan.utils.environment import NO_INSTANCE_ROLE, library_defaults, variables
from tests import gpu

pytest_plugins = ["tests.jobs", "tests.s3"]

# Ray reads some of these when it is imported.
os.environ.update(isolation.environment() | NO_INSTANCE_ROLE)
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Spinning would slow the other process.
os.environ.setdefault("RAY_worker_niceness", "0")  # Or the other process would starve Ray's.
for name in "RAY_ADDRESS", "MLFLOW_TRACKING_URI":
    os.environ.pop(name, None)
if gpu.DEVICE not in os.environ:  # The other tests are for CPUs, whatever the machine has.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
_PATHS = os.getenv("PYTHONPATH"), str(Path(__file__).with_name("startup"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))


def group_of(item):
    """Return the name of the group of tests that shares a process with this one."""
    if "cluster" in item.fixturenames or item.get_closest_marker("own_ray"):
        return "ray"
    return f"gloo-{item.path.stem}" if "on_two_workers" in item.fixturenames else "plain"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep to one Ray at a time, and start the shared cluster after the tests that expect none.

    The gloo tests come last, and go to whichever process is free, so that both end together.
    """
    for item in items:
        if item.path.parent.name == "deployment":
            item.add_marker("deployment")
        if "cluster" in item.fixturenames:
            item.add_marker("cluster")
        if group_of(item) != "plain":
            item.add_marker("slow")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=lambda item: (group_of(item).startswith("gloo"), "cluster" in item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def defaults():
    """For the tests that call what a command would."""
    with library_defaults():
        yield


@pytest.fixture(scope="session")
def cluster():
    from raypan.cluster import local, session

    with local.local_cluster() as up, variables(up.environment), session.connected():
        yield up


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tests import backbones

    return backbones.tiny("bert", tmp_path_factory.mktemp("bert"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def raypan(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in a folder of its own."""
    from raypan.cli import main

    log = logging.getLogger("raypan")
    monkeypatch.chdir(tmp_path)
    for name in "handlers", "propagate":
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(main(list(map(str, arguments))), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    level = log.level
    yield run
    log.setLevel(level)
