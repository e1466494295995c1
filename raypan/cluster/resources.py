"""What a job asks of the cluster, checked before it waits for anything.

A process reserves half a CPU for each core that it computes on. Were every CPU reserved, the Ray
Data tasks that feed it would never start.
"""

import logging
import os
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import ray
from threadpoolctl import ThreadpoolController

from raypan.cluster import autoscaling, session
from raypan.config.settings import Train
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

RESERVED = 0.5
_SECONDS_FOR_NODES_TO_ANSWER = 120
_SECONDS_FOR_OTHER_JOBS = 60
_SECONDS_UNREMARKED = 5
_ONE_GPU = {"CPU": RESERVED, "GPU": 1}

_jobs_refused_gpus: set[str] = set()


def on_nodes(resource: str) -> list[float]:
    return [node["Resources"].get(resource, 0) for node in autoscaling.nodes()]


def total(resource: str) -> int:
    return int(sum(on_nodes(resource)))


def has_cpus_here() -> bool:
    """Return whether this process's node offers CPUs. A head node may not, to keep work away."""
    here = ray.get_runtime_context().get_node_id()
    return any(n["NodeID"] == here and n["Resources"].get("CPU") for n in autoscaling.nodes())


def await_cpus(wait_seconds: float | None, count: int = 1) -> None:
    """Wait until the cluster has that many CPUs, or until it has any and the time is up."""
    if total("CPU") < count:
        seconds = autoscaling.patience(wait_seconds)
        autoscaling.ask([{"CPU": 1}] * count, lambda: total("CPU") >= count, seconds)
        if not total("CPU"):
            raise UserError(f"the cluster has no node with a CPU to work on{_after(seconds)}")


def await_gpus(setting: str | None, count: int | None, wait_seconds: float | None) -> bool:
    """Return whether the job runs on GPUs. It must, if a `setting` has asked for them.

    A job that can do without asks only an autoscaler that shows itself, and in vain only once.
    """
    count, context = count or 1, ray.get_runtime_context()
    job = f"{context.get_node_id()}/{context.get_job_id()}"
    may_ask = setting or total("GPU") or (autoscaling.is_likely() and job not in _jobs_refused_gpus)
    seconds = autoscaling.patience(wait_seconds) if may_ask else 0
    autoscaling.ask([_ONE_GPU] * count, lambda: total("GPU") >= count, seconds)
    if total("GPU"):
        return True
    if setting:
        raise UserError(f"{setting}, but the cluster has no GPU{_after(seconds)}")
    if seconds:
        _jobs_refused_gpus.add(job)
        log.warning(f"no GPU came in {seconds:g} seconds, so the job runs on CPUs")
    return False


def _after(seconds: float) -> str:
    if seconds:
        return f", and none came in {seconds:g} seconds. {autoscaling.SETTINGS} waits longer"
    return "" if session.is_private() else f". {autoscaling.SETTINGS} waits for an autoscaler"


def use_threads(count: int) -> None:
    """Size this process's thread pools, which Ray would size from its reservation."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
    limit_blas(1 if torch else count)


def limit_blas(count: int) -> None:
    """Limit BLAS's threads. A worker loads NumPy before Ray does so, and BLAS then spins.

    A BLAS that is built on OpenMP may be torch's own, and follows torch.
    """
    ThreadpoolController().select(threading_layer="pthreads").limit(limits=count)


@dataclass(frozen=True)
class WorkerSpec:
    """Describes a number of processes of one size."""

    count: int
    threads: int
    gpu: bool

    @classmethod
    def of(cls, gpu: bool, count: int | None = None, threads: int | None = None) -> "WorkerSpec":
        """Plan workers: by default one for each GPU, or on CPUs one that has all the cores."""
        if gpu:
            return cls(count or max(total("GPU"), 1), threads or 1, True)
        count, cores = count or 1, on_nodes("CPU")
        sizes = range(int(max(cores)), 0, -1)
        fitting = (size for size in sizes if sum(each // size for each in cores) >= count)
        return cls(count, threads or next(fitting, 1), False)

    @classmethod
    def for_training(cls, settings: Train) -> "WorkerSpec":
        """Plan a job's workers, after asking and waiting for the nodes that the cluster lacks."""
        wait, threads = settings.wait_seconds, settings.threads
        setting = "train.device=gpu" if settings.device == "gpu" else None
        gpu = settings.device != "cpu" and await_gpus(setting, settings.workers, wait)
        await_cpus(wait)
        if gpu and settings.offload != "none" and not threads:  # AdamW then steps on the CPU.
            nodes = zip(on_nodes("CPU"), on_nodes("GPU"), strict=True)
            cores = int(min(cpus // gpus for cpus, gpus in nodes if gpus))
            threads = cores - cores // 4  # The rest tokenise.
        return cls.of(gpu, settings.workers, threads)

    @property
    def each(self) -> dict[str, float]:
        return {"CPU": RESERVED * self.threads} | ({"GPU": 1} if self.gpu else {})

    def room(self) -> int:
        """Return how many such processes the cluster could hold."""
        nodes = zip(*(on_nodes(name) for name in self.each), strict=True)
        needs = self.each.values()
        return int(sum(min(a // b for a, b in zip(has, needs, strict=True)) for has in nodes))

    def places(self) -> int:
        """Return how many it could hold if each had its GPU, or its cores, to itself."""
        return self.room() if self.gpu else int(sum(n // self.threads for n in on_nodes("CPU")))

    def after_failure(self, wait_seconds: float | None, is_crowded: bool) -> "WorkerSpec":
        """Return the workers to go on with: all if they fit in time, or else those that fit."""
        fitting = self.room if is_crowded else self.places
        _await_verdict_on_nodes()
        if wait_seconds and fitting() < self.count:
            log.warning(f"{fitting()} of {self.count} workers fit")
            # Whole cores, or the nodes that are left would meet the request.
            whole = self.each if self.gpu or is_crowded else {"CPU": float(self.threads)}
            autoscaling.ask([whole] * self.count, lambda: fitting() >= self.count, wait_seconds)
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
        left.check("train.workers", wait_seconds)
        return left

    def check(self, setting: str, wait_seconds: float | None = None) -> None:
        """Wait until there is free room for all, which an autoscaler may add, or else raise."""
        needs = " and ".join(f"{amount:g} {name}" for name, amount in self.each.items())
        asked = f"{setting}={self.count} needs {needs} each"
        seconds = autoscaling.patience(wait_seconds)
        if self.room() < self.count and not seconds:
            raise UserError(
                f"{asked}, but the cluster has {total('CPU')} CPUs and {total('GPU')} GPUs,"
                f" which is room for {self.room()}"
            )
        seconds = seconds or _SECONDS_FOR_OTHER_JOBS
        with autoscaling.requested([self.each] * self.count) as group:
            if group.wait(min(seconds, _SECONDS_UNREMARKED)):
                return
            log.info(f"{asked}. Waiting up to {seconds:g} seconds for free room")
            if not group.wait(max(seconds - _SECONDS_UNREMARKED, 1)):
                raise UserError(f"{asked}, and the cluster had no free room in {seconds:g} seconds")


def all_answer(nodes: Iterable[Mapping[str, Any]]) -> bool:
    """Return whether each node grants a reservation. Ray takes a lost one for alive a while."""
    bundles = [{f"node:{node['NodeManagerAddress']}": 0.001} for node in nodes]
    with autoscaling.requested(bundles, "STRICT_SPREAD") as group:
        return bool(group.wait(5))


def _await_verdict_on_nodes() -> None:
    deadline = time.monotonic() + _SECONDS_FOR_NODES_TO_ANSWER
    while time.monotonic() < deadline and not all_answer(autoscaling.nodes()):
        log.info("Waiting for Ray to find out which nodes are lost")
