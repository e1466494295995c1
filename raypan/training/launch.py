"""Runs the loop on Ray Train's workers."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.train
from ray.train import Checkpoint, CheckpointConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from raypan.cluster import resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import Allotment
from raypan.errors import UserError
from raypan.storage import Uri
from raypan.training.events import Event
from raypan.training.loop import Host, Job, Loop
from raypan.training.rendezvous import torch_config

CHECKPOINTS = "checkpoints"
_KEPT_CHECKPOINTS = 2
_MOST_FEEDERS = 8
_ALLOCATORS = {
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",  # Batches vary in shape.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages: on CPU, page faults take a fifth of a step.
}


def launch(job: Job, allotment: Allotment, output: Uri, hear: Callable[[Event], None]) -> None:
    (output / CHECKPOINTS).remove()
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    queue = Queue(actor_options={"num_cpus": 0})
    spare = resources.total("CPU") // allotment.count - 1 if allotment.gpu else 1
    config = {
        "job": ray.put(job),
        "allotment": allotment,
        "feeders": min(max(spare, 1), _MOST_FEEDERS),
        "queue": queue,
    }
    trainer = TorchTrainer(
        _work,
        train_loop_config=config,
        torch_config=torch_config(job.scratch),
        scaling_config=ScalingConfig(
            num_workers=allotment.count,
            use_gpu=allotment.gpu,
            resources_per_worker=allotment.each,
            # A CPU worker reserves half of its cores, so two packed together would share them.
            placement_strategy="PACK" if allotment.gpu else "SPREAD",
        ),
        run_config=RunConfig(
            name=CHECKPOINTS,
            storage_path=output.path,
            storage_filesystem=output.fs,
            checkpoint_config=CheckpointConfig(num_to_keep=_KEPT_CHECKPOINTS),
            worker_runtime_env={
                "env_vars": {name: os.getenv(name, value) for name, value in _ALLOCATORS.items()}
            },
        ),
    )
    with ThreadPoolExecutor(1) as pool:
        listening = pool.submit(_listen, queue, hear)
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            causes = getattr(error, "worker_failures", {}).values()
            raise next((each for each in causes if isinstance(each, UserError)), error) from None
        finally:
            queue.put(None)
    queue.shutdown()
    listening.result()


def _listen(queue: Any, hear: Callable[[Event], None]) -> None:
    for event in iter(queue.get, None):
        hear(event)


def _work(config: dict[str, Any]) -> None:
    allotment = config["allotment"]
    job = ray.get(config["job"])
    resources.use_threads(allotment.threads)
    if not job.scratch.exists():
        raise UserError(f"output: {job.scratch.parent} is not on storage that all the nodes share")
    mapper = RayMapper(feeders=config["feeders"])
    node = ray.get_runtime_context().get_node_id()
    Loop(job, Host(allotment.gpu, mapper, config["queue"].put, _checkpoint, node)).run()


@contextmanager
def _checkpoint(step: int) -> Iterator[str]:
    """Ray Train puts the workers' folders together in the output."""
    with TemporaryDirectory(prefix="raypan-") as folder:
        yield folder
        shard = Checkpoint.from_directory(folder)
        ray.train.report({"step": step}, shard, checkpoint_dir_name=f"step-{step:08}")
