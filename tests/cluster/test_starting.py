"""What a user sees while Ray starts, and when it does not."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from raypan.cluster import local
from raypan.utils.errors import UserError

TIMING_OUT = """
import psutil, sys, time
from ray._private import services
from raypan.cli import main

def time_out(*_):
    raise Exception("The current node timed out during startup.")

services.get_node = time_out
status = main(sys.argv[1:])
family = psutil.Process().children(recursive=True)
print([each.cmdline() for each in psutil.wait_procs(family, timeout=20)[1]])
sys.exit(status)
"""
JOB_THEN_CRASH = """
import os, psutil, subprocess, sys, time
from raypan.cluster.local import RAY

subprocess.run([*RAY, "job", "submit", "--", "echo", "it", "ran"], check=True)
(head,) = (each for each in psutil.Process().parent().children() if each.pid != os.getpid())
head.kill()
while head.status() != psutil.STATUS_ZOMBIE or head.num_threads() > 1:
    time.sleep(0.1)
sys.exit(7)
"""


def kept_logs(message):
    folder = Path(re.findall(r"Logs: (\S+)", message)[-1])
    logs = {file.name: file.read_text() for file in folder.iterdir()}
    shutil.rmtree(folder)
    return logs


def python(*arguments, **options):
    command = sys.executable, *map(str, arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.mark.parametrize("module", ["raypan.cluster", "raypan.demo"])
def test_help_starts_nothing(module, tmp_path):
    done = python("-m", module, "--help", cwd=tmp_path)
    assert done.stdout.startswith(f"usage: python -m {module}") and not done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.own_ray
@pytest.mark.deployment
def test_a_ready_cluster_takes_a_job_and_one_that_dies_leaves_its_logs():
    done = python("-m", "raypan.cluster", sys.executable, "-c", JOB_THEN_CRASH)
    assert done.returncode == 7 and "it ran\n" in done.stdout, done.stderr
    assert "Ray is ready at" in done.stderr and "Ray stopped by itself" in done.stderr
    assert "raylet.out" in kept_logs(done.stderr)


@pytest.mark.own_ray
def test_a_cluster_that_cannot_start_gets_two_lines_and_a_log():
    with pytest.raises(UserError) as raised, local.local_cluster("--num-cpus=many"):
        pass
    assert len(str(raised.value).splitlines()) == 2
    assert "'many' is not a valid" in kept_logs(str(raised.value))["start.log"]


@pytest.mark.own_ray
def test_so_does_rays_own_timeout(pairs, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    command = "prepare", "-i", pairs, "-o", tmp_path / "out"
    done = python("-c", TIMING_OUT, *command)
    assert (done.returncode, done.stdout) == (1, "[]\n"), done.stderr
    starting, cause, advice = done.stderr.splitlines()
    assert starting.startswith("Starting Ray")
    assert cause == "Error: Ray did not start: The current node timed out during startup."
    assert "gcs_server.out" in kept_logs(advice)
