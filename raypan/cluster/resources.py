"""What a job asks of the cluster, checked before it waits for anything.

A process reserves half a CPU for each core that it computes on. Were every CPU reserved, the Ray
Data tasks that feed it would never start.
"""

import os
import sys
from dataclasses import dataclass

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from raypan.errors import UserError
from raypan.settings import Train

RESERVED = 0.5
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
class Allotment:
    """Processes of one size."""

    count: int
    threads: int
    gpu: bool

    @classmethod
    def of(cls, gpu: bool, count: int | None = None, threads: int | None = None) -> "Allotment":
        """By default one process for each GPU; on CPUs, the processes share all the cores."""
        if gpu:
            return cls(count or max(total("GPU"), 1), threads or 1, True)
        count, cores = count or 1, on_nodes("CPU")
        sizes = range(int(max(cores)), 0, -1)
        fitting = (size for size in sizes if sum(each // size for each in cores) >= count)
        return cls(count, threads or next(fitting, 1), False)

    @classmethod
    def for_training(cls, settings: Train) -> "Allotment":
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

    def check(self, setting: str, wait_seconds: float = 0) -> None:
        needs = " and ".join(f"{amount:g} {name}" for name, amount in self.each.items())
        asked = f"{setting}={self.count} needs {needs} each"
        if self.room() < self.count and not wait_seconds:
            raise UserError(
                f"{asked}, but the cluster has {total('CPU')} CPUs and {total('GPU')} GPUs,"
                f" which is room for {self.room()}"
            )
        seconds = wait_seconds or _SECONDS_FOR_OTHER_JOBS
        group = placement_group([self.each] * self.count)
        try:
            if not group.wait(seconds):
                raise UserError(f"{asked}, and the cluster had no free room in {seconds:g} seconds")
        finally:
            remove_placement_group(group)
