"""The training data on Ray Data: one ordered stream of Arrow blocks for each worker.

    ReadSamples -> MapBatches(MakeExamples) -> get_dataset_shard

One actor draws the samples for all workers. The rest runs on the node of the worker that it serves.
"""

import copy
import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import ray
import ray.data
import ray.train
from ray.data import ActorPoolStrategy, ExecutionOptions, ExecutionResources
from ray.data.block import BlockMetadata
from ray.data.datasource import Datasource, ReadTask

from raypan.cluster import autoscaling, resources
from raypan.cluster.resources import WorkerSpec
from raypan.config.settings import Settings
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import flat
from raypan.corpus.text_cache import TextCache
from raypan.training.dataloader import BatchSampler, DataShard, Sampler, examples_of, with_texts
from raypan.training.ray_train.example_blocks import from_block, to_block
from raypan.training.ray_train.reporting import DriverLink, WarningForwarder
from raypan.utils.errors import UserError

if TYPE_CHECKING:
    from raypan.nn.batching import Example
    from raypan.nn.model import NeuralModel

_DATASET, _SHARE, _NODE = "train", "raypan.share", "ray.io/node-id"
_WHOLE_BLOCKS = {"batch_size": None, "batch_format": "pyarrow"}
_MOST_ACTORS_FOR_A_GPU, _MOST_ACTORS_FOR_A_CPU = 8, 2
_ACTORS_FOR_A_READER = 4
_BLOCKS_FOR_AN_ACTOR = 8  # Fewer would not repay its start.
_BYTES_AHEAD = 2**27  # For each worker. Beyond this, back-pressure holds the stream.


class Ingest(ray.train.DataConfig):
    """Gives each worker its stream. Ray's own split would not repeat a step's batch."""

    def __init__(
        self,
        model: "NeuralModel",
        corpus: Corpus,
        settings: Settings,
        spec: WorkerSpec,
        link: DriverLink,
    ) -> None:
        super().__init__(datasets_to_split=[])
        model = model.without_weights()
        self._model, self._store = ray.put(model), ray.put(corpus.store)
        self._seed, self._link, self._actors = settings.seed, link, _actors_for(spec)
        # The share of the store that the reads of one sample would fetch.
        store, texts = corpus.store, len(flat(corpus.records, "texts")) / len(corpus)
        whole = max(int(store.index["length"].sum()), 1)
        self._share_read = 0 if store.is_local else store.bytes_to_look_up(1) * texts / whole
        # An actor that reserves nothing could land on a node that offers no CPUs.
        nodes = (n["NodeID"] for n in autoscaling.nodes() if n["Resources"].get("CPU"))
        actor = ray.remote(num_cpus=0, label_selector={_NODE: f"in({','.join(nodes)})"})
        self._sampler = actor(SampleServer).remote(model, corpus, settings, spec.count, link)
        self._sampler.batch_sampler.remote()

    def __deepcopy__(self, memo: object) -> Self:
        """Return a shallow copy: Ray never frees an object whose reference was copied deeply."""
        return copy.copy(self)

    def datasets(self) -> dict[str, Any]:
        # One gives about ten blocks a second. Tasks would start a process for each block of a slow
        # model, because Ray ends a process that has had no task for a second.
        readers = ActorPoolStrategy(size=-(-self._actors // _ACTORS_FOR_A_READER))
        options = {"compute": readers, "num_cpus": 0, "override_num_blocks": 1}
        return {_DATASET: ray.data.read_datasource(Samples(self._sampler), **options)}

    def is_alive(self) -> bool:
        try:
            return bool(ray.get(self._sampler.batch_sampler.remote()))
        except ray.exceptions.RayError:
            return False

    def close(self) -> None:
        ray.kill(self._sampler)

    def configure(
        self,
        datasets: dict[str, Any],
        world_size: int,
        worker_handles: Any,
        worker_node_ids: list[str],
        **kwargs: Any,
    ) -> list[dict[str, Any]]:
        """Build each worker's stream. Ray Train calls it for each new group of workers."""
        batch_sampler = ray.get(self._sampler.batch_sampler.remote())
        samples = batch_sampler.steps * batch_sampler.settings.batch_size / world_size
        actors = min(self._actors, -(-len(batch_sampler.blocks()) // _BLOCKS_FOR_AN_ACTOR))
        self._caches = {
            node: ray.remote(TextCache)
            .options(num_cpus=0, max_concurrency=16, label_selector={_NODE: node})
            .remote(self._store)
            for node in set(worker_node_ids)
            if samples * worker_node_ids.count(node) * self._share_read > 1
        }
        shards = []
        for rank, node in enumerate(worker_node_ids):
            dataset = self._examples(datasets[_DATASET], self._caches.get(node), actors)
            dataset.set_name(f"{_DATASET}-{rank}")
            shards.append({_DATASET: dataset.iterator()})
        return shards

    def data_shard(self) -> DataShard:
        """Return the share of the worker that calls it."""
        with _unwrapping_errors():
            batch_sampler = ray.get(self._sampler.batch_sampler.remote())
        shard = ray.train.get_dataset_shard(_DATASET)
        _configure(shard.get_context())
        return DataShard(batch_sampler, partial(_steps, shard, batch_sampler), self._actors)

    def _examples(self, samples: Any, cache: Any, actors: int) -> Any:
        pool = ActorPoolStrategy(
            size=actors,
            max_tasks_in_flight_per_actor=4,
            # An actor then waits for one block's texts while it tokenises another's.
            max_concurrent_calls_per_actor=2 if self._share_read else 1,
            enable_true_multi_threading=True,
        )
        return samples.map_batches(
            MakeExamples,
            fn_constructor_args=[self._model, self._store, cache, self._seed, self._link],
            compute=pool,
            num_cpus=0,
            **_WHOLE_BLOCKS,
        )


class SampleServer:
    """Draws samples in an actor, which starts on the first epoch while the workers start."""

    def __init__(
        self, model: "NeuralModel", corpus: Corpus, settings: Settings, workers: int, link: Any
    ) -> None:
        gc.set_threshold(10**6)  # An epoch is many small objects, and no garbage.
        WarningForwarder(link)
        self._sampler = Sampler(model, corpus, settings.seed)
        self._settings, self._workers = settings.train, workers

    @cached_property
    def _plan(self) -> tuple[BatchSampler, np.ndarray]:
        return self._sampler.plan(self._settings, self._workers)

    def batch_sampler(self) -> BatchSampler:
        return self._plan[0]

    def block(self, rank: int, steps: range) -> pa.Table:
        return self._sampler.block(*self._plan, rank, steps)


class Samples(Datasource):
    """Makes a read task for each block of the share that a worker names in its `DataContext`."""

    def __init__(self, sampler: Any) -> None:
        super().__init__()
        self._sampler = sampler

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[Any]:
        rank, blocks = data_context.get_config(_SHARE, (0, [])) if data_context else (0, [])
        unknown = BlockMetadata(None, None, None, None)
        return [ReadTask(partial(_drawn, self._sampler, rank, each), unknown) for each in blocks]


class MakeExamples:
    """Reads a block's texts and tokenises them in an actor, so that texts go no further."""

    def __init__(self, model: Any, store: Any, cache: Any, seed: int, link: DriverLink) -> None:
        # Ray Data would restart it for ever, even on a text that kills it. train.retries counts.
        with warnings.catch_warnings(action="ignore"):  # Ray's own use of a deprecated name.
            is_restarted = ray.get_runtime_context().was_current_actor_reconstructed
        if is_restarted:
            raise RuntimeError("a process of the data loader died")
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Each actor has one core.
        WarningForwarder(link)
        self._model, self._store = ray.get([model, store])
        self._cache, self._seed, self._lock = cache, seed, Lock()

    def __call__(self, samples: pa.Table) -> pa.Table:
        keys, cache = flat(samples, "texts"), self._cache
        texts = ray.get(cache.column.remote(keys)) if cache else self._store.column(keys)
        with self._lock:  # A model's `example` need not be safe for threads.
            return to_block(examples_of(with_texts(samples, texts), self._model, self._seed))


def _steps(shard: Any, batch_sampler: BatchSampler, first: int) -> Iterator[list["Example"]]:
    rank = ray.train.get_context().get_world_rank()
    shard.get_context().set_config(_SHARE, (rank, batch_sampler.blocks(first)))
    blocks = shard.iter_batches(prefetch_batches=1, **_WHOLE_BLOCKS)
    with _unwrapping_errors():
        yield from batch_sampler.in_steps(
            (each for own in blocks for each in from_block(own)), first
        )


def _drawn(sampler: Any, rank: int, steps: range) -> list[pa.Table]:
    return [ray.get(sampler.block.remote(rank, steps))]


def _actors_for(spec: WorkerSpec) -> int:
    """They reserve no CPU, as they run on the cores that their worker has to itself."""
    cores = resources.total("CPU") // spec.count
    if spec.gpu:
        return min(max(cores - spec.threads, 1), _MOST_ACTORS_FOR_A_GPU)
    return min(max(cores, 1), _MOST_ACTORS_FOR_A_CPU)


def _configure(context: Any) -> None:
    """Each worker runs the executor of its own stream."""
    context.execution_options = ExecutionOptions(
        resource_limits=ExecutionResources.for_limits(object_store_memory=_BYTES_AHEAD),
        preserve_order=True,
        label_selector={_NODE: ray.get_runtime_context().get_node_id()},
    )
    context.target_max_block_size = None
    context.raise_original_map_exception = True
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # A long validation holds the stream.


@contextmanager
def _unwrapping_errors() -> Iterator[None]:
    """What a user can mend arrives as it was raised."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        cause = error.cause
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        raise (cause if isinstance(cause, UserError | OSError) else error) from None
