"""Runs the loop once on Ray Train's workers."""

import logging
import os
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event as Flag
from typing import Any

import ray
import ray.train
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

from raypan.cluster import resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import WorkerSpec
from raypan.training import events
from raypan.training.callbacks import CALLBACKS
from raypan.training.output.checkpoints import Checkpoint
from raypan.training.output.lock import OutputLock
from raypan.training.ray_train.mailbox import open_mailbox
from raypan.training.ray_train.rendezvous import torch_config
from raypan.training.trainer import Trainer, TrainingJob, WorkerContext
from raypan.utils.environment import allocator_variables
from raypan.utils.errors import UserError

_MOST_LOADER_TASKS = 8


class _Trainer(TorchTrainer):
    controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's own handler would save nothing, and exit with status 0."""
        self.controller = controller

    def end(self) -> None:
        """The workers end with their controller."""
        if controller := self.controller:
            self.controller = None
            ray.wait([controller.abort.remote()], timeout=1)
            ray.kill(controller)


def launch(
    job: TrainingJob,
    saved: Checkpoint | None,
    worker_spec: WorkerSpec,
    handle: Callable[[events.Event], None],
    stop: Flag,
) -> None:
    """Once `stop` is set, the workers are ended as soon as they have nothing left to save."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    mailbox, name = open_mailbox(), f"launch-{os.urandom(6).hex()}"
    spare = resources.total("CPU") // worker_spec.count - 1 if worker_spec.gpu else 1
    config = {
        "job": ray.put(job),
        "saved": saved,
        "allotment": worker_spec,
        "feeders": min(max(spare, 1), _MOST_LOADER_TASKS),
        "mailbox": mailbox,
    }
    trainer = _Trainer(
        _work,
        train_loop_config=config,
        torch_config=torch_config(name),
        scaling_config=ScalingConfig(
            num_workers=worker_spec.count,
            use_gpu=worker_spec.gpu,
            resources_per_worker=worker_spec.each,
            # A CPU worker reserves half of its cores, so two packed together would share them.
            placement_strategy="PACK" if worker_spec.gpu else "SPREAD",
        ),
        run_config=RunConfig(
            name=name,
            storage_path=job.scratch.path,
            storage_filesystem=job.scratch.fs,
            # By default Ray waits for ever for workers that no longer fit.
            failure_config=FailureConfig(controller_failure_limit=1, max_preemption_failures=0),
            worker_runtime_env={"env_vars": allocator_variables()},
        ),
    )
    with ThreadPoolExecutor(1) as pool:
        listening = pool.submit(_listen, mailbox, handle, stop, trainer)
        try:
            trainer.fit()
        except KeyboardInterrupt:
            trainer.end()
            raise
        finally:
            mailbox.put.remote(pickle.dumps(None))
    ray.kill(mailbox)
    listening.result()


def _listen(
    mailbox: Any, handle: Callable[[events.Event], None], stop: Flag, trainer: _Trainer
) -> None:
    event, has_asked = None, False
    while True:
        coming = mailbox.get.remote()
        while not ray.wait([coming], timeout=0.05)[0]:
            if stop.is_set() and not has_asked:
                mailbox.stop.remote()
                has_asked = True
            if stop.is_set() and events.leaves_nothing_to_save(event):
                trainer.end()
        if (event := pickle.loads(ray.get(coming))) is None:
            return
        handle(event)


def _work(config: dict[str, Any]) -> None:
    worker_spec, mailbox = config["allotment"], config["mailbox"]
    job = ray.get(config["job"])
    resources.use_threads(worker_spec.threads)
    if not job.scratch.exists():
        raise UserError(f"output: {job.scratch.parent} is not on storage that all the nodes share")
    context = WorkerContext(
        worker_spec.gpu,
        RayMapper(loader_tasks=config["feeders"]),
        lambda event: ray.get(mailbox.put.remote(pickle.dumps(event))),
        mailbox.stopping.remote().future().done,
        OutputLock(job.scratch).check,
        ray.get_runtime_context().get_node_id(),
    )
    Trainer(job, context, CALLBACKS, config["saved"]).fit()
