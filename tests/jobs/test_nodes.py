"""Two Ray nodes, in network namespaces that reach only each other."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from raypan.cluster import local, private
from tests import corpora

HEAD = "10.77.0.1:6379"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def hosts():
    """For each of two hosts, what a command starts with to run there."""
    names = [f"raypan-{os.getpid()}-{number}" for number in (1, 2)]
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    with ExitStack() as stack:
        try:
            for name in names:
                ip(f"netns add {name}")
                stack.callback(ip, f"netns delete {name}")
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except subprocess.CalledProcessError:
            pytest.skip("may not create network namespaces")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.77.0.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} route add default dev wire")  # Ray finds its address by this route.
        clustered = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1", "GLOO_SOCKET_IFNAME=wire"
        yield [["ip", "netns", "exec", name, "env", *clustered] for name in names]


@pytest.fixture
def two_nodes(hosts):
    roles = ["--head", "--port=6379", "--include-dashboard=false"], [f"--address={HEAD}"]
    with ExitStack() as stack:
        for host, role in zip(hosts, roles, strict=True):
            home, folder = stack.enter_context(private.folders())
            options = *role, "--block", "--num-cpus=1", f"--temp-dir={folder}"
            log = folder / "start.log"
            node = subprocess.Popen(
                [*host, f"HOME={home}", "PYTHONUNBUFFERED=1", *local.RAY, "start", *options],
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(local.stop, node)
            deadline = time.monotonic() + 180
            while "runtime started" not in log.read_text():
                assert node.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
        yield [*hosts[0], f"RAY_ADDRESS={HEAD}"]


def test_training_spreads_over_two_nodes(two_nodes, tiny_bert, tmp_path):
    data = corpora.write_documents(tmp_path / "data", 30)
    job = "train", "style-change/nli", f"model.backbone={tiny_bert}", f"data.train={data}"
    sharded = "train.workers=2", "train.zero_stage=3", "train.max_steps=4", "output=out"
    command = [*two_nodes, sys.executable, "-m", "raypan", *job, *sharded]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["workers"], metrics["nodes"], metrics["steps"]) == (2, 2, 4)
    assert len(list(tmp_path.glob("out/checkpoints/*/*/*optim_states.pt"))) == 2
