"""Runs the GPU tests side by side, then the GPU benchmarks alone, and writes one JSON file."""

import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import ray
import torch

from raypan.cluster import session
from raypan.utils.environment import NO_INSTANCE_ROLE, variables
from tests.gpu import CARDS, CLUSTER, DEVICE

BENCHMARKS = "longformer", "longformer-training", "deberta", "roberta", "compiling"
PACKAGES = "torch", "transformers", "deepspeed", "ray"


class Outcomes:
    """A pytest plug-in. A test has the outcome of its first phase that did not pass."""

    def __init__(self):
        self.tests = {}

    def pytest_runtest_logreport(self, report):
        own = self.tests.setdefault(report.nodeid, {"outcome": "passed", "seconds": 0})
        own["seconds"] = round(own["seconds"] + report.duration, 1)
        if own["outcome"] == "passed":
            own["outcome"] = report.outcome


def run_tests(device, options):
    """Ray is told that the first card is many, so that each test's job can have two."""
    processes, outcomes = min(os.cpu_count() or 1, 16), Outcomes()
    found = ",".join(map(str, range(torch.cuda.device_count())))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", found) if device == "gpu" else ""
    card = visible.split(",")[0]
    cards = [card] * 2 * processes if card else []
    shared = {
        "CUDA_VISIBLE_DEVICES": ",".join(cards),
        "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": len(cards)}),
    }
    each = {DEVICE: device, "TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
    each |= {CARDS: visible}
    spread = "--numprocesses", str(processes), "--dist", "load", "--maxschedchunk", "1"
    os.environ.pop("RAY_ADDRESS", None)
    with variables(each | shared | NO_INSTANCE_ROLE), session.connected():
        client = {CLUSTER: ray.get_runtime_context().gcs_address, "CUDA_VISIBLE_DEVICES": card}
        with variables(client):
            status = pytest.main([str(Path(__file__).parent), *spread, *options], [outcomes])
    return int(status), dict(sorted(outcomes.tests.items()))


def run_benchmarks(corpus, pan23):
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.json")
        options = "--gpu-only", "--runs", "5", "--json", file
        command = sys.executable, "-m", "benchmarks.speed", corpus, pan23, *BENCHMARKS, *options
        status = subprocess.call(command)
        return status, json.loads(file.read_text()) if file.exists() else []


def main():
    parser = ArgumentParser("python -m tests.gpu", allow_abbrev=False)
    parser.add_argument("--benchmarks", nargs=2, metavar=("CORPUS", "PAN23"), help="run those too")
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu")
    parser.add_argument("--json", type=Path, default=Path("runs/gpu.json"))
    arguments, options = parser.parse_known_args()
    if arguments.device == "gpu" and not torch.cuda.is_available():
        sys.exit("Error: torch finds no GPU. With --device cpu, the tests run on the CPU instead.")
    started, failed, rows = time.monotonic(), 0, []
    status, tests = run_tests(arguments.device, options)
    if arguments.benchmarks:
        failed, rows = run_benchmarks(*arguments.benchmarks)
    report = {
        "passed": not (status or failed),
        "device": torch.cuda.get_device_name() if arguments.device == "gpu" else "CPU",
        "versions": {name: version(name) for name in PACKAGES},
        "seconds": round(time.monotonic() - started),
        "tests": tests,
        "benchmarks": rows,
    }
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"Wrote {arguments.json}")
    return status or failed


if __name__ == "__main__":
    sys.exit(main())
