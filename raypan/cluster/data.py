"""A pipeline of stages on Ray Data: tasks for plain stages, and an actor pool for resident ones."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray
import ray.data
from ray.data import ActorPoolStrategy, DataContext, TaskPoolStrategy

from raypan.cluster import resources
from raypan.cluster.resources import WorkerSpec
from raypan.utils.environment import tune_allocators
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Stage, map_locally

Row = dict[str, bytes]

# Unlike any actor's share, so that Ray Data does not fuse a plain stage into the actors.
_TASK_CPUS = 0.25
_TOLD = (UserError, OSError)


@dataclass(frozen=True)
class RayMapper:
    actors: int | None = None
    loader_tasks: int | None = None  # Tasks that run on what a training worker has reserved.

    def __call__(self, items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        if len(items) < 2 and not any(stage.resident for stage in stages):
            yield from map_locally(items, *stages)  # Nothing would run in parallel.
            return
        if not items:
            return
        _configure(DataContext.get_current())
        rows = [{"item": pickle.dumps(item)} for item in items]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        for stage in stages:
            add = self._actors if stage.resident else self._tasks
            dataset = add(dataset, stage, len(items))
        for row in dataset.iter_rows():
            result = pickle.loads(row["item"])
            if isinstance(result, _TOLD):
                raise result
            yield result

    def _tasks(self, dataset: Any, stage: Stage, items: int) -> Any:
        cores = resources.total("CPU")
        if not self.loader_tasks and not cores:
            raise UserError("the cluster has no node with a CPU to read the input on")
        return dataset.map(
            _in_task,
            fn_args=[ray.put(stage.work)],
            compute=TaskPoolStrategy(size=min(self.loader_tasks or cores, items)),
            num_cpus=0 if self.loader_tasks else _TASK_CPUS,
        )

    def _actors(self, dataset: Any, stage: Stage, items: int) -> Any:
        gpu = stage.wants_gpu and bool(resources.total("GPU"))
        most = resources.total("GPU" if gpu else "CPU")
        if self.actors and self.actors > most:
            kind = "GPUs" if gpu else "CPUs"
            raise UserError(f"--actors={self.actors}, but the cluster has {most} {kind}")
        nodes = zip(resources.on_nodes("CPU"), resources.on_nodes("memory"), strict=True)
        fitting = int(sum(min(cores, memory // stage.memory) for cores, memory in nodes))
        usual = most if gpu else max(fitting, 1)  # Fewer actors take more threads each.
        worker_spec = WorkerSpec.of(gpu, min(self.actors or usual, items))
        worker_spec.check("--actors")
        return dataset.map(
            _Resident,
            fn_constructor_args=[[ray.put(stage.work)], worker_spec.threads],
            compute=ActorPoolStrategy(size=worker_spec.count, max_tasks_in_flight_per_actor=2),
            num_cpus=worker_spec.each["CPU"],
            num_gpus=int(gpu),
        )


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # One shard on a slow CPU can take long.
    logging.getLogger("ray.data").setLevel(logging.ERROR)


class _Resident:
    def __init__(self, work: list[Any], threads: int) -> None:
        tune_allocators()
        self._work = ray.get(work[0])
        resources.use_threads(threads)

    def __call__(self, row: Row) -> Row:
        return _apply(self._work, row)


def _in_task(row: Row, work: Any) -> Row:
    return _apply(_fetched(work), row)


@lru_cache(maxsize=2)
def _fetched(work: Any) -> Any:
    """A worker process keeps a stage, with its tokenizer, from one task to the next."""
    return ray.get(work)


def _apply(work: Callable[[Any], Any], row: Row) -> Row:
    """What a user can mend travels as a result, so it arrives in order and with no traceback."""
    item = pickle.loads(row["item"])
    try:
        result = item if isinstance(item, _TOLD) else work(item)
    except _TOLD as error:
        result = error
    return {"item": pickle.dumps(result)}
