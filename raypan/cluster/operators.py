"""A stage as an operator of Ray Data: the code that runs in its tasks and actors."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import pyarrow as pa
import ray
from ray.data.block import BlockMetadata
from ray.data.datasource import Datasource, ReadTask

from raypan.cluster import resources
from raypan.cluster.blocks import TaskResult
from raypan.utils.environment import tune_allocators
from raypan.utils.errors import UserError, first_line
from raypan.utils.pipeline import Stage

Work = Callable[[Any], Any]


class StageSource(Datasource):
    """Makes one read task for each item, in which the first stage reads it from storage."""

    def __init__(self, items: Mapping[int, Any], stage: Stage) -> None:
        super().__init__()
        work, unknown = ray.put(stage.work), BlockMetadata(None, None, None, None)
        # An item may be large, and Ray Data wants a read task to be small.
        reads = (partial(_read, work, number, ray.put(item)) for number, item in items.items())
        self._name = stage.name.removeprefix("read_").title().replace("_", "")
        self._tasks = [ReadTask(read, unknown) for read in reads]

    def get_name(self) -> str:
        return self._name

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        return self._tasks

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the list of tasks, which Ray Data would otherwise ship with each of them."""
        return vars(self) | {"_tasks": []}


def task_function(stage: Stage) -> Callable[[pa.Table], pa.Table]:
    """Wrap a stage as a function for `map_batches`, which names the operator after it."""
    work = ray.put(stage.work)

    def function(block: pa.Table) -> pa.Table:
        return TaskResult.from_arrow(block).after(lambda value: _fetched(work)(value)).to_arrow()

    function.__name__ = stage.name
    return function


def actor_class(stage: Stage, threads: int) -> type:
    """Wrap a stateful stage as a class for `map_batches`."""
    return type(stage.name, (_Actor,), {"stored": ray.put(stage.work), "threads": threads})


@ray.remote
def in_one_task(result: TaskResult, *stages: Stage) -> TaskResult:
    """Run all the stages on one item, without Ray Data."""
    resources.limit_blas(1)
    for stage in stages:
        result = result.after(stage.work)
    return result


class _Actor:
    stored: Any
    threads: int

    def __init__(self) -> None:
        tune_allocators()
        with suppress(UserError):  # The first block meets it again. Here it would pass for a death.
            _ = self._work

    @cached_property
    def _work(self) -> Work:
        work: Work = _loaded(self.stored)
        resources.use_threads(self.threads)
        return work

    def __call__(self, block: pa.Table) -> pa.Table:
        return TaskResult.from_arrow(block).after(lambda value: self._work(value)).to_arrow()


def _read(work: Any, number: int, item: Any) -> list[pa.Table]:
    result = TaskResult(number, item).after(lambda stored: _fetched(work)(_loaded(stored)))
    return [result.to_arrow()]


@lru_cache(maxsize=4)
def _fetched(stored: Any) -> Work:
    """Fetch a stage, and keep it with its tokenizer from one task to the next."""
    work: Work = _loaded(stored)
    resources.limit_blas(1)
    return work


def _loaded(stored: Any) -> Any:
    """Fetch an object. Ray Data would take a failed import for its own fault, and retry it."""
    try:
        return ray.get(stored)
    except ray.exceptions.RaySystemError as error:
        raise UserError(
            f"a worker cannot load the job: {first_line(error)}. Every node needs the same packages"
        ) from None
