"""What a job asks of the cluster, checked before it waits for anything.

A process reserves half a CPU for each core that it computes on. Were every CPU reserved, the Ray
Data tasks that feed it would never start.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from raypan.config.settings import Train
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

RESERVED = 0.5
_SECONDS_FOR_NODES_TO_ANSWER = 120
_SECONDS_FOR_OTHER_JOBS = 60


def on_nodes(resource: str) -> list[float]:
    return [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]


def total(resource: str) -> int:
    return int(sum(on_nodes(resource)))


def uses_gpus(wanted: bool | None, setting: str) -> bool:
    if wanted and not total("GPU"):
        raise UserError(f"{setting}, but the cluster has no GPU")
    return bool(total("GPU")) if wanted is None else wanted


def use_threads(count: int) -> None:
    """Ray would size this process's thread pools from its reservation."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@dataclass(frozen=True)
class WorkerSpec:
    """Processes of one size."""

    count: int
    threads: int
    gpu: bool

    @classmethod
    def of(cls, gpu: bool, count: int | None = None, threads: int | None = None) -> "WorkerSpec":
        """By default one process for each GPU; on CPUs, the processes share all the cores."""
        if gpu:
            return cls(count or max(total("GPU"), 1), threads or 1, True)
        count, cores = count or 1, on_nodes("CPU")
        sizes = range(int(max(cores)), 0, -1)
        fitting = (size for size in sizes if sum(each // size for each in cores) >= count)
        return cls(count, threads or next(fitting, 1), False)

    @classmethod
    def for_training(cls, settings: Train) -> "WorkerSpec":
        wanted = {"auto": None, "cpu": False, "gpu": True}[settings.device]
        gpu = (wanted and settings.wait_seconds > 0) or uses_gpus(wanted, "train.device=gpu")
        return cls.of(gpu, settings.workers, settings.threads)

    @property
    def each(self) -> dict[str, float]:
        return {"CPU": RESERVED * self.threads} | ({"GPU": 1} if self.gpu else {})

    def room(self) -> int:
        """How many such processes the cluster could hold."""
        nodes = zip(*(on_nodes(name) for name in self.each), strict=True)
        needs = self.each.values()
        return int(sum(min(a // b for a, b in zip(has, needs, strict=True)) for has in nodes))

    def places(self) -> int:
        """How many it could hold if each had its GPU, or its cores, to itself."""
        return self.room() if self.gpu else int(sum(n // self.threads for n in on_nodes("CPU")))

    def after_failure(self, wait_seconds: float, is_crowded: bool) -> "WorkerSpec":
        """After a failure: all of it if the cluster has it or gets it in time, or what fits."""
        fitting = self.room if is_crowded else self.places
        _await_verdict_on_nodes()
        if wait_seconds and fitting() < self.count:
            log.warning(
                f"{fitting()} of {self.count} workers fit. Waiting {wait_seconds:g} seconds"
            )
            deadline = time.monotonic() + wait_seconds
            # An autoscaler sees the request. Whole cores, or the nodes that are left would meet it.
            whole = self.each if self.gpu or is_crowded else {"CPU": float(self.threads)}
            with _requested([whole] * self.count):
                while fitting() < self.count and time.monotonic() < deadline:
                    time.sleep(1)
        left = replace(self, count=min(fitting(), self.count))
        if not left.count and not self.gpu and total("CPU"):
            left = WorkerSpec.of(gpu=False)
        if not left.count:
            raise UserError(
                "no node that is left can hold a worker. The same command goes on from the last"
                " checkpoint; train.wait_seconds waits for new nodes"
            )
        if left.count < self.count:
            log.warning(f"going on with {left.count} of {self.count} workers")
        left.check("train.workers")
        return left

    def check(self, setting: str, wait_seconds: float = 0) -> None:
        needs = " and ".join(f"{amount:g} {name}" for name, amount in self.each.items())
        asked = f"{setting}={self.count} needs {needs} each"
        if self.room() < self.count and not wait_seconds:
            raise UserError(
                f"{asked}, but the cluster has {total('CPU')} CPUs and {total('GPU')} GPUs,"
                f" which is room for {self.room()}"
            )
        seconds = wait_seconds or _SECONDS_FOR_OTHER_JOBS
        with _requested([self.each] * self.count) as group:
            if not group.wait(seconds):
                raise UserError(f"{asked}, and the cluster had no free room in {seconds:g} seconds")


@contextmanager
def _requested(bundles: list[dict[str, float]], strategy: str = "PACK") -> Iterator[Any]:
    group = placement_group(bundles, strategy)
    try:
        yield group
    finally:
        remove_placement_group(group)


def _await_verdict_on_nodes() -> None:
    """Ray counts a lost node as alive for some time. Such a node grants no reservation."""
    deadline = time.monotonic() + _SECONDS_FOR_NODES_TO_ANSWER
    while time.monotonic() < deadline:
        alive = [node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]]
        with _requested([{f"node:{each}": 0.001} for each in alive], "STRICT_SPREAD") as group:
            if group.wait(5):
                return
        log.info("Waiting for Ray to find out which nodes are lost")
