"""The `TorchTrainer` of a job, and the function that its workers run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import FileSystem, FSSpecHandler, PyFileSystem
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

from raypan.cluster import eviction, resources, workarounds
from raypan.cluster.resources import WorkerSpec
from raypan.storage.uri import Uri
from raypan.training import distributed, events, nccl
from raypan.training.callbacks import CALLBACKS
from raypan.training.ray_train.ingest import Ingest
from raypan.training.ray_train.rendezvous import torch_config
from raypan.training.ray_train.reporting import (
    POLL_SECONDS,
    BackgroundReporter,
    DriverLink,
    WarningForwarder,
)
from raypan.training.trainer import Trainer, TrainingJob, WorkerContext
from raypan.utils.environment import allocator_variables, variables
from raypan.utils.errors import UserError

_POLL = "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"  # The controller takes one report in each.
# glibc would otherwise keep the holes that gathered weights leave, half a gigabyte of them.
_RETURN_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**21)}


@contextmanager
def torch_trainer(
    job: TrainingJob, spec: WorkerSpec, ingest: Ingest, link: DriverLink
) -> Iterator[Any]:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    poll = {_POLL: os.getenv(_POLL, str(POLL_SECONDS))}
    allocators = allocator_variables()
    if job.settings.train.zero_stage == 3 and not spec.gpu:
        allocators |= _RETURN_FREED_MEMORY
    with (
        TemporaryDirectory(prefix="raypan-") as folder,
        variables(poll),
        workarounds.no_cleaner_without_dashboard(),
    ):
        yield TorchTrainer(
            train_loop_per_worker,
            train_loop_config={"job": ray.put(job), "spec": spec, "ingest": ingest, "link": link},
            datasets=ingest.datasets(),
            dataset_config=ingest,
            torch_config=torch_config(folder, spec.gpu),
            scaling_config=ScalingConfig(
                num_workers=spec.count,
                use_gpu=spec.gpu,
                resources_per_worker=spec.each,
                # A CPU worker reserves half of its cores, so two packed together would share them.
                placement_strategy="PACK" if spec.gpu else "SPREAD",
            ),
            run_config=RunConfig(
                name=f"{job.settings.registered_name}-{os.urandom(4).hex()}",
                storage_path=job.scratch.path,
                storage_filesystem=_filesystem(job.scratch),
                # `link` sets the limit on restarts. Workers that no longer fit come back to us.
                failure_config=FailureConfig(
                    max_failures=-1, controller_failure_limit=1, max_preemption_failures=0
                ),
                callbacks=[link],
                logging_config=ray.train.LoggingConfig(log_level="WARNING"),
                worker_runtime_env={"env_vars": allocators},
            ),
        )


class _WithoutFolders(FSSpecHandler):
    def create_dir(self, path: str, recursive: bool) -> None:
        """Do nothing: a bucket needs no folders, and a role for objects may not make them."""


def _filesystem(place: Uri) -> FileSystem:
    if place.store in ("s3", "gs"):
        return PyFileSystem(_WithoutFolders(ArrowFSWrapper(place.fs)))
    return place.fs


def train_loop_per_worker(config: dict[str, Any]) -> events.Finished | None:
    """Train from the last whole checkpoint. The first worker returns the result, unless stopped."""
    # Ray Train logs each report, with its pickled events, outside its own loggers.
    logging.getLogger().setLevel(logging.WARNING)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    job, spec, link = ray.get(config["job"]), config["spec"], config["link"]
    resources.use_threads(spec.threads)
    WarningForwarder(link)
    if not job.scratch.exists():
        raise UserError(f"output: {job.scratch.parent} is not on storage that all the nodes share")
    reporter = BackgroundReporter(link)
    is_first = ray.train.get_context().get_world_rank() == 0
    if dist.get_backend() == "nccl" and spec.count > 1:
        transports = nccl.connect()
        if is_first:
            link.send([events.Connected(transports)])
    saved = distributed.from_all(job.checkpoints.latest() if is_first else None)[0]
    with eviction.watching() as is_evicted:
        context = WorkerContext(
            spec.gpu,
            config["ingest"].data_shard(),
            reporter.report,
            lambda: reporter.wants_stop or is_evicted(),
            reporter.wants_checkpoint,
            job.check_lock,
            ray.get_runtime_context().get_node_id(),
        )
        Trainer(job, context, CALLBACKS, saved).fit()
    reporter.close()
    return reporter.finished
