"""How the workers find each other."""

import os
import uuid
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

from raypan.cluster import autoscaling
from raypan.training.distributed import TIMEOUTS


def torch_config(folder: str, gpu: bool) -> Any:
    """Return Ray Train's settings for the process group.

    torch's own meeting point listens on every address. On loopback, a file takes its place.
    """
    addresses = (node["NodeManagerAddress"] for node in autoscaling.nodes())
    if all(each.startswith("127.") or each in ("::1", "localhost") for each in addresses):
        return _FileConfig(folder=folder)
    return TorchConfig(timeout_s=TIMEOUTS["nccl" if gpu else "gloo"].seconds)


@dataclass
class _FileConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _FileConfig) -> None:
        cards = [str(card) for own in worker_group.execute(_gpu_ids) for card in own]
        # NCCL refuses two workers on one card.
        backend = "nccl" if len(set(cards)) == len(cards) > 0 else "gloo"
        worker_group.execute(_join, backend, f"file://{backend_config.folder}/{uuid.uuid4().hex}")


def _gpu_ids() -> Any:
    return ray.get_gpu_ids()


def _join(backend: str, file: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(context.get_local_rank()), NODE_RANK="0")
    os.environ.update(WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    dist.init_process_group(backend, file, TIMEOUTS[backend], size, rank)
