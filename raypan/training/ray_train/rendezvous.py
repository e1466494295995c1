"""How the workers find each other."""

import os
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

_TIMEOUT_SECONDS = 4 * 3600  # One worker may wait for another's share of a long validation.


def torch_config(folder: str) -> Any:
    """torch's own meeting point listens on every address. On loopback, a file takes its place."""
    addresses = (node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"])
    if all(each.startswith("127.") or each in ("::1", "localhost") for each in addresses):
        return _FileConfig(timeout_s=_TIMEOUT_SECONDS, folder=folder)
    return TorchConfig(timeout_s=_TIMEOUT_SECONDS)


@dataclass
class _FileConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _FileConfig) -> None:
        worker_group.execute(_join, f"file://{backend_config.folder}/{uuid.uuid4().hex}")


def _join(file: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(context.get_local_rank()), NODE_RANK="0")
    os.environ.update(WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    backend, timeout = "nccl" if ray.get_gpu_ids() else "gloo", timedelta(seconds=_TIMEOUT_SECONDS)
    dist.init_process_group(backend, file, timeout, size, rank)
