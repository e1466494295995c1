"""The manifests' preStop hook, on a worker's machine and then on the head's."""

import json
import re
import subprocess
import sys

import yaml

from raypan.cluster import eviction
from tests import corpora, nodes, programs
from tests.deployment import TINY_TRAINING
from tests.deployment.conftest import Job

FOLDER = programs.CHECKOUT / "infra" / "kuberay"


def evict(machine):
    cluster = yaml.safe_load((FOLDER / "train.yaml").read_text())["spec"]["rayClusterSpec"]
    (container,) = cluster["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    hook = machine.command(*container["lifecycle"]["preStop"]["exec"]["command"])
    subprocess.run(hook, env=machine.environment, check=True, timeout=120)


def test_an_evicted_node_has_training_save_first(tmp_path, mlflow_store):
    assert eviction.FOLDER in yaml.safe_load((FOLDER / "environment.yaml").read_text())["data"]
    corpora.write_pairs(tmp_path / "data", 100)

    def saved():
        records = tmp_path.glob("out/checkpoints/*/checkpoint.json")
        return max((json.loads(each.read_text())["state"]["step"] for each in records), default=0)

    with nodes.namespaces() as init:
        switch = "nsenter", f"--target={init.pid}", "--net"
        with nodes.Network(tmp_path, switch) as network:
            own = {eviction.FOLDER: str(network.temporary / "eviction")}
            head = network.ray_node("--head", "--port=6379", "--include-dashboard=false", **own)
            worker = network.ray_node(f"--address={head.address}:6379", **own)
            train = sys.executable, "-m", "raypan", "train", *TINY_TRAINING, "train.workers=2"
            train += "train.max_steps=5000", "train.validate_every=5000", "output=out"
            train += "data.train=data", "data.validation=data", f"tracking.uri={mlflow_store}"
            address = {"RAY_ADDRESS": f"{head.address}:6379"}
            command = head.command(*train, cwd=tmp_path)
            job = Job.start(command, tmp_path / "log", env=head.environment | address)
            job.until(lambda: "Step " in job.log)
            assert not saved()
            evict(worker)
            first = saved()
            assert first
            worker.lose()
            job.until(lambda: re.search(rf"Resumed after step {first}\b.*Step ", job.log, re.S))
            evict(head)
            assert saved() > first and job.status() == 130
