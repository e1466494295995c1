"""`train.sbatch` under a real Slurm with two machines. It needs Debian's slurm-wlm and munge."""

import json
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests import corpora, nodes, programs
from tests.deployment import TINY_TRAINING

pytestmark = pytest.mark.skipif(not shutil.which("slurmd"), reason="needs slurm-wlm and munge")

CONFIGURATION = """
ClusterName=tests
SlurmctldHost=localhost({switch})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
NodeName=first NodeAddr={first} CPUs=2 RealMemory=4000
NodeName=second NodeAddr={second} CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE
"""


def until(condition, log):
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline, log()
        time.sleep(0.5)
    return value


@pytest.fixture
def slurm(tmp_path):
    """Runs one of Slurm's commands, and gives what it prints."""
    with tempfile.TemporaryDirectory() as name, nodes.Network(tmp_path) as network:
        (folder := Path(name)).chmod(0o755)
        settings = {"SLURM_CONF": str(folder / "slurm.conf")}
        machines = {node: network.machine(settings) for node in ("first", "second")}
        addresses = {node: machine.address for node, machine in machines.items()}
        text = CONFIGURATION.format(folder=folder, switch=nodes.SWITCH, **addresses)
        (folder / "slurm.conf").write_text(text)
        (folder / "key").write_bytes(secrets.token_bytes(128))
        environment = machines["first"].environment

        def start(name, command, ready=lambda: True):
            log = tmp_path / f"{name}.log"
            network.enter_context(programs.running(command, log, ready, env=environment))

        def run(*command):
            options = {"cwd": tmp_path, "capture_output": True, "text": True}
            done = subprocess.run(list(map(str, command)), env=environment, **options)
            return done.stdout + done.stderr

        files = {
            "key-file": "key",
            "socket": "munge.socket",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        options = (f"--{option}={folder / file}" for option, file in files.items())
        munge = "munged", "--foreground", "--force", *options
        start("munge", munge, (folder / "munge.socket").exists)
        start("controller", ["slurmctld", "-D"])
        for node, machine in machines.items():
            start(node, machine.command("slurmd", "-D", "-N", node))
            network.callback(machine.lose)
        until(
            lambda: run("sinfo", "--noheader", "--format=%D %T") == "2 idle\n",
            lambda: [each.read_text() for each in tmp_path.glob("*.log")],
        )
        yield run


def test_a_job_that_runs_out_of_time_is_requeued_and_finishes(slurm, tmp_path, mlflow_store):
    corpora.write_pairs(tmp_path / "data", 100)
    script = programs.CHECKOUT / "infra" / "slurm" / "train.sbatch"
    settings = *TINY_TRAINING, "train.workers=2", "data.train=data", "data.validation=data"
    settings += "output=out", f"tracking.uri={mlflow_store}"
    options = "--parsable", "--gpus-per-node=0", "--output=job.txt"
    job = slurm("sbatch", *options, script, *settings).strip()
    assert job.isdigit(), job
    (file := tmp_path / "job.txt").touch()

    def state():
        found = slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")
        assert found.strip() != "FAILED", file.read_text()
        return found.strip()

    until(lambda: state() and "Step " in file.read_text(), file.read_text)
    slurm("scancel", "--batch", "--signal=USR1", job)  # What Slurm sends before the time limit.
    until(lambda: state() == "PENDING", file.read_text)
    slurm("scontrol", "update", f"job={job}", "StartTime=now")
    until(lambda: state() == "COMPLETED", file.read_text)
    assert "Restarts=1" in slurm("scontrol", "show", "job", job)
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert 0 < metrics["resumed_from"] < metrics["steps"] and metrics["nodes"] == 2
