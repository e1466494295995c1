"""A pipeline of stages on Ray Data: tasks for plain stages, and an actor pool for stateful ones."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import ray.data
from ray.data import ActorPoolStrategy, TaskPoolStrategy

from raypan.cluster import operators, resources
from raypan.cluster.blocks import TaskResult
from raypan.cluster.resources import WorkerSpec
from raypan.utils.errors import UserError, first_line
from raypan.utils.pipeline import OnDone, Stage

log = logging.getLogger(__name__)

# Unlike any actor's share, so that Ray Data does not fuse a plain stage into the actors.
_TASK_CPUS = 0.25
_WHOLE_BLOCKS = {"batch_size": None, "batch_format": "pyarrow"}
_MOST_FAILURES = 3
_DEATHS = (
    ray.exceptions.RayActorError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.ObjectLostError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.WorkerCrashedError,
)


@dataclass(frozen=True)
class RayMapper:
    """Runs items through stages on the cluster, and yields their results in order."""

    actors: int | None = None
    wait_seconds: float | None = None  # For nodes that are missing. See `autoscaling.patience`.
    setting: str = "--actors"  # What the user calls `actors`.

    def __call__(
        self, items: Sequence[Any], *stages: Stage, on_done: OnDone = None
    ) -> Iterator[Any]:
        early, turn, warned = dict[int, TaskResult](), 0, set[str]()
        for result in self._run_with_retries(dict(enumerate(items)), stages):
            for warning in result.warnings:
                if warning not in warned:
                    warned.add(warning)
                    log.warning(warning)
            if on_done and not result.error:
                on_done(items[result.number])
            early[result.number] = result
            while ready := early.pop(turn, None):
                if ready.error:
                    raise ready.error
                yield ready.value
                turn += 1

    def _run_with_retries(
        self, left: dict[int, Any], stages: Sequence[Stage]
    ) -> Iterator[TaskResult]:
        """Yield each result once, in any order. After a death, new processes take the rest."""
        failures = 0
        while left:
            try:
                for result in self._run(left, stages):
                    del left[result.number]
                    failures = 0
                    yield result
            except _DEATHS as error:
                if (failures := failures + 1) == _MOST_FAILURES:
                    raise UserError(
                        "workers keep dying, as they do when memory runs out. The same command"
                        f" goes on from what is done. Ray says: {first_line(error)}"
                    ) from None
                log.warning("a worker died. Going on with new ones")

    def _run(self, items: Mapping[int, Any], stages: Sequence[Stage]) -> Iterator[TaskResult]:
        resources.await_cpus(self.wait_seconds)
        if len(items) == 1 and not any(stage.stateful for stage in stages):
            ((number, item),) = items.items()  # A data set would take longer to start than to run.
            task = operators.in_one_task.options(name=stages[0].name, num_cpus=_TASK_CPUS)
            yield ray.get(task.remote(TaskResult(number, item), *stages))
            return
        for block in self.dataset(items, *stages).iter_batches(prefetch_batches=0, **_WHOLE_BLOCKS):
            yield TaskResult.from_arrow(block)

    def dataset(self, items: Mapping[int, Any], *stages: Stage) -> Any:
        """Build a data set with a block for each item, which passes through all the stages."""
        read, *rest = (Stage(_read_items), *stages) if stages[0].stateful else stages
        tasks = self._tasks(len(items), any(stage.waits_for_storage for stage in stages))
        source = operators.StageSource(items, read)
        dataset = ray.data.read_datasource(source, override_num_blocks=len(items), **tasks)
        _configure(dataset.context)
        for stage in rest:
            if stage.stateful:
                dataset = _in_actors(dataset, stage, self._actor_spec(stage, len(items)))
            else:
                function = operators.task_function(stage)
                dataset = dataset.map_batches(function, **_WHOLE_BLOCKS, **tasks)
        dataset.set_name("-".join(stage.name for stage in stages))
        return dataset

    def _tasks(self, items: int, waits: bool) -> dict[str, Any]:
        size = resources.total("CPU") * (2 if waits else 1)
        return {"compute": TaskPoolStrategy(size=min(size, items)), "num_cpus": _TASK_CPUS}

    def _actor_spec(self, stage: Stage, items: int) -> WorkerSpec:
        setting = "the job runs on GPUs" if stage.needs_gpu else None
        gpu = stage.wants_gpu and resources.await_gpus(setting, self.actors, self.wait_seconds)
        if self.actors and not gpu:
            resources.await_cpus(self.wait_seconds, self.actors)
        most = resources.total("GPU" if gpu else "CPU")
        if self.actors and self.actors > most:
            kind = "GPUs" if gpu else "CPUs"
            raise UserError(f"{self.setting}={self.actors}, but the cluster has {most} {kind}")
        nodes = zip(resources.on_nodes("CPU"), resources.on_nodes("memory"), strict=True)
        fitting = int(sum(min(cores, memory // stage.memory) for cores, memory in nodes))
        usual = most if gpu else max(fitting, 1)  # Fewer actors take more threads each.
        spec = WorkerSpec.of(gpu, min(self.actors or usual, items))
        spec.check(self.setting, self.wait_seconds)
        return spec


def _in_actors(dataset: Any, stage: Stage, spec: WorkerSpec) -> Any:
    """Run a stage in a pool of actors that Ray does not restart, since `RayMapper` replaces them.

    Ray Data passes an actor's arguments through the object store, and Ray prints an error about
    that for any actor that may restart. It would also retry without end an item that kills one.
    """
    # Ray Data looks for free actors ten times a second, so a GPU needs some blocks in hand.
    pool = ActorPoolStrategy(size=spec.count, max_tasks_in_flight_per_actor=4 if spec.gpu else 2)
    with warnings.catch_warnings():  # Ray deprecates `max_restarts` here, and offers no other way.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        return dataset.map_batches(
            operators.actor_class(stage, spec.threads),
            compute=pool,
            num_cpus=spec.each["CPU"],
            num_gpus=int(spec.gpu),
            max_restarts=0,
            batch_size=1,  # Ray Data wants one for a GPU. Elsewhere it would prevent fusing.
            batch_format="pyarrow",
        )


def _configure(context: Any) -> None:
    context.target_max_block_size = None  # A block is one item, whatever its size.
    context.execution_options.preserve_order = False  # A slow item holds up no other.
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # One shard on a slow CPU can take long.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Its errors come as exceptions too.


def _read_items(item: Any) -> Any:
    return item
