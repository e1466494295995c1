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

from raypan import allocators
from raypan.cluster import resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import Allotment
from raypan.errors import UserError
from raypan.training import events
from raypan.training.checkpoints import Checkpoint
from raypan.training.claim import Claim
from raypan.training.loop import Host, Job, Loop
from raypan.training.mailbox import open_mailbox
from raypan.training.rendezvous import torch_config

_MOST_FEEDERS = 8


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
    job: Job,
    saved: Checkpoint | None,
    allotment: Allotment,
    hear: Callable[[events.Event], None],
    stop: Flag,
) -> None:
    """Once `stop` is set, the workers are ended as soon as they have nothing left to save."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    mailbox, name = open_mailbox(), f"launch-{os.urandom(6).hex()}"
    spare = resources.total("CPU") // allotment.count - 1 if allotment.gpu else 1
    config = {
        "job": ray.put(job),
        "saved": saved,
        "allotment": allotment,
        "feeders": min(max(spare, 1), _MOST_FEEDERS),
        "mailbox": mailbox,
    }
    trainer = _Trainer(
        _work,
        train_loop_config=config,
        torch_config=torch_config(name),
        scaling_config=ScalingConfig(
            num_workers=allotment.count,
            use_gpu=allotment.gpu,
            resources_per_worker=allotment.each,
            # A CPU worker reserves half of its cores, so two packed together would share them.
            placement_strategy="PACK" if allotment.gpu else "SPREAD",
        ),
        run_config=RunConfig(
            name=name,
            storage_path=job.scratch.path,
            storage_filesystem=job.scratch.fs,
            # By default Ray waits for ever for workers that no longer fit.
            failure_config=FailureConfig(controller_failure_limit=1, max_preemption_failures=0),
            worker_runtime_env={"env_vars": allocators.variables()},
        ),
    )
    with ThreadPoolExecutor(1) as pool:
        listening = pool.submit(_listen, mailbox, hear, stop, trainer)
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
    mailbox: Any, hear: Callable[[events.Event], None], stop: Flag, trainer: _Trainer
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
        hear(event)


def _work(config: dict[str, Any]) -> None:
    allotment, mailbox = config["allotment"], config["mailbox"]
    job = ray.get(config["job"])
    resources.use_threads(allotment.threads)
    if not job.scratch.exists():
        raise UserError(f"output: {job.scratch.parent} is not on storage that all the nodes share")
    host = Host(
        allotment.gpu,
        RayMapper(feeders=config["feeders"]),
        lambda event: ray.get(mailbox.put.remote(pickle.dumps(event))),
        mailbox.stopping.remote().future().done,
        Claim(job.scratch).check,
        ray.get_runtime_context().get_node_id(),
    )
    Loop(job, host, config["saved"]).run()
