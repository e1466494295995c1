"""This module times a whole `raypan` command, and measures the memory of its processes."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    heap: int  # The most bytes of private memory, summed over the processes.
    memory: int  # With the most that any one of them shares, such as libraries and Ray's store.
    own_cpu_seconds: float  # Of the command's own process: on Ray, the driver.
    own_memory: int  # The most that was resident in it.


def raypan(work: Path, *arguments: object) -> Cost:
    """Run a command in `work`, after removing the `out` of an earlier one, and return its cost."""
    shutil.rmtree(work / "out", ignore_errors=True)
    command = [sys.executable, "-m", "raypan", *map(str, arguments)]
    with (work / "log.txt").open("w") as log:
        started, heap, memory = time.perf_counter(), 0, 0
        process = subprocess.Popen(command, cwd=work, stdout=log, stderr=log)
        own, cpu_seconds, resident = psutil.Process(process.pid), 0.0, 0
        while process.poll() is None:
            with suppress(psutil.Error):
                cpu_seconds = sum(own.cpu_times()[:2])
                resident = max(resident, own.memory_info().rss)
            private, shared = _memory(process.pid)
            heap, memory = max(heap, private), max(memory, private + shared)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
        seconds = time.perf_counter() - started
    if process.returncode:
        raise RuntimeError((work / "log.txt").read_text())
    return Cost(seconds, heap, memory, cpu_seconds, resident)


def _memory(pid: int) -> tuple[int, int]:
    private = shared = 0
    with suppress(psutil.Error):
        for process in psutil.Process(pid), *psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                own = process.memory_info()
                private, shared = private + own.rss - own.shared, max(shared, own.shared)
    return private, shared
