"""A head that offers no CPUs, and two worker nodes of which one is lost for good."""

import json
import subprocess
import sys
from contextlib import suppress

import psutil

from raypan.cluster import local
from tests import corpora, nodes, programs
from tests.deployment.conftest import Job

WORK = "ray::RayTrainWorker", "ray::SampleServer", "ray::MapWorker"
SETTINGS = [
    *("model.filters=8", "model.window_characters=20", "model.fandoms=false", "train.workers=2"),
    *("train.max_steps=400", "train.validate_every=400", "train.checkpoint_every=50"),
    *("data.train=data", "data.validation=data", "output=out"),
]


def head_without_cpus(network):
    head = network.machine({})
    options = "--head", "--block", "--port=6379", "--num-cpus=0", "--include-dashboard=false"
    command = head.command(*local.RAY, "start", *options, "--temp-dir", head.environment["TMPDIR"])
    log = head.folder / "ray.log"

    def ready():
        return "runtime started" in log.read_text()

    network.enter_context(programs.running(command, log, ready, env=head.environment))
    network.callback(head.lose)
    return head


def note_work(machines, seen):
    """The feed's actors end as soon as they have prepared a short run's last batch."""
    for machine, own in zip(machines, seen, strict=True):
        for process in machine.processes("ray::"):
            with suppress(psutil.Error):
                own.update(name for name in WORK if name in " ".join(process.cmdline()))


def test_training_keeps_off_the_head_and_goes_on_with_fewer_workers(tmp_path):
    corpora.write_pairs(tmp_path / "data", 400)
    with nodes.namespaces() as init:
        switch = "nsenter", f"--target={init.pid}", "--net"
        with nodes.Network(tmp_path, switch) as network, (tmp_path / "log").open("w") as log:
            head = head_without_cpus(network)
            address = f"{head.address}:6379"
            pair = [network.ray_node(f"--address={address}") for _ in range(2)]
            train = sys.executable, "-m", "raypan", "train", "verification/charcnn", *SETTINGS
            process = subprocess.Popen(
                head.command(*train, cwd=tmp_path),
                env=head.environment | {"RAY_ADDRESS": address},
                stdout=log,
                stderr=log,
            )
            job = Job(process, tmp_path / "log")
            seen = [set(), set(), set()]
            job.until(lambda: note_work([head, *pair], seen) or "checkpoint of step" in job.log)
            assert not seen[0]
            assert seen[1] & seen[2] == {"ray::RayTrainWorker", "ray::MapWorker"}
            pair[1].lose()
            job.finish()
    assert "going on with 1 of 2 workers" in job.log
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["workers"], metrics["steps"]) == (1, 400)
    assert metrics["resumed_from"] >= 50
