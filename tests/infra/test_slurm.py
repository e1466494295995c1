"""The Slurm script's signals, with shell scripts in the place of Slurm and of training."""

import os
import signal
import subprocess
import time

import pytest

from tests import programs
from tests.infra import commands

pytestmark = pytest.mark.slow

SCRIPT = programs.CHECKOUT / "infra" / "slurm" / "train.sbatch"
STAND_INS = {
    "scontrol": '[ "$1" = show ] && printf "a\\nb\\n" || echo "$*" >> requeued',
    "srun": 'echo "$*" >> steps',
    "python": "echo 127.0.0.1",
    "raypan": """case "$*" in *--dry-run) exit;; esac
        trap 'sleep 0.3; touch saved; exit 130' TERM
        sleep 0.3; touch training
        until [ -e finish ]; do sleep 0.05; done""",
}


@pytest.fixture
def job(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "a,b"}
    environment = slurm | {"PATH": f"{tmp_path}:{os.defpath}"}
    command = ["bash", SCRIPT, "style-change/nli", "output=out"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as running:
        while not (tmp_path / "training").exists():
            assert running.poll() is None
            time.sleep(0.05)
        yield running
        (tmp_path / "finish").touch()


def test_shellcheck_passes():
    subprocess.run([programs.installed("shellcheck") / "bin" / "shellcheck", SCRIPT], check=True)


def test_each_host_gets_a_node_and_a_finished_job_is_not_requeued(job, tmp_path):
    (tmp_path / "finish").touch()
    assert job.wait(30) == 0 and not (tmp_path / "requeued").exists()
    head, worker = sorted((tmp_path / "steps").read_text().splitlines())
    assert "--head" in head and "--address=127.0.0.1:6379" in worker
    for step in head, worker:
        commands.check(["ray", "start", *step.partition("raypan.cluster.node")[2].split()])


@pytest.mark.parametrize(("sent", "requeued"), [(signal.SIGUSR1, True), (signal.SIGTERM, False)])
def test_training_saves_first_and_only_the_time_limit_requeues(job, tmp_path, sent, requeued):
    job.send_signal(sent)
    assert job.wait(30) == 130 and (tmp_path / "saved").exists()
    assert (tmp_path / "requeued").exists() == requeued


def test_a_job_that_could_not_resume_is_refused():
    done = subprocess.run(["bash", SCRIPT, "style-change/nli"], capture_output=True, text=True)
    assert done.returncode == 2 and "add output=FOLDER" in done.stderr
