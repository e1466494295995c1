"""This benchmark measures the memory of ZeRO-3's workers, in whole training jobs on CPUs."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.speed.measure import Bench, Row, ratios

_LARGE = "FacebookAI/roberta-large"
_DOCUMENTS = 4


def zero_3(bench: Bench) -> Iterator[Row]:
    """Measure two steps, a checkpoint, a validation and the export, with every layer learning."""
    data = bench.work / "few-documents"
    data.mkdir(exist_ok=True)
    for number in range(1, _DOCUMENTS + 1):
        for name in f"problem-{number}.txt", f"truth-problem-{number}.json":
            shutil.copy(bench.pan23 / "medium" / "train" / name, data)
    turns = [[_peaks(bench.work, data, count) for count in (2, 1)] for _ in range(bench.runs)]
    two, one = ([turn[side][0] for turn in turns] for side in (0, 1))
    driver = median(each[1] for turn in turns for each in turn)
    detail = f"{median(two):.2f} and {median(one):.2f} GB; the driver's heap is {driver:.2f} GB"
    work = "roberta-large under ZeRO-3: peak memory of each of two workers"
    yield Row(work, "One worker", "At most 0.65", ratios(two, one), detail)


def _peaks(work: Path, data: Path, workers: int) -> tuple[float, float]:
    """In GB: the most that any worker had resident, and the driver's largest heap."""
    settings = (
        f"model.backbone={_LARGE} model.max_tokens=128 train.device=cpu train.zero_stage=3"
        f" train.workers={workers} train.max_steps=2 train.batch_size=4 output=out"
    )
    command = [sys.executable, "-m", "raypan", "train", "style-change/nli", *settings.split()]
    command += f"data.train={data}", f"data.validation={data}"
    worker = heap = 0
    with (work / "log.txt").open("w") as log:
        driver = psutil.Popen(command, cwd=work, stdout=log, stderr=subprocess.STDOUT)
        while driver.poll() is None:
            with suppress(psutil.Error, OSError):
                heap = max(heap, _status(driver.pid, "RssAnon"))
                for each in driver.children(recursive=True):
                    if "RayTrainWorker" in "".join(each.cmdline()):
                        worker = max(worker, _status(each.pid, "VmHWM"))
            time.sleep(0.25)
    if driver.returncode:
        raise RuntimeError((work / "log.txt").read_text())
    for made in "out", "mlartifacts":
        shutil.rmtree(work / made)
    return worker / 1e9, heap / 1e9


def _status(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


BENCHMARKS = {"zero-3": zero_3}
