"""How the workers find each other."""

import ipaddress
from dataclasses import dataclass
from typing import Any

import ray
from ray.train.torch import TorchConfig, config

_TIMEOUT_SECONDS = 4 * 3600  # One worker may wait for another's share of a long validation.


def torch_config(name: str) -> Any:
    """torch's own meeting point listens on every address. On loopback, a file takes its place."""
    addresses = (node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"])
    if all(map(_is_loopback, addresses)):
        return _InFile(timeout_s=_TIMEOUT_SECONDS, name=name)
    return TorchConfig(timeout_s=_TIMEOUT_SECONDS)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


@dataclass
class _InFile(TorchConfig):
    name: str = ""

    @property
    def backend_cls(self) -> type:
        return _InFileBackend


class _InFileBackend(config._TorchBackend):
    def on_start(self, worker_group: Any, backend_config: _InFile) -> None:
        worker_group.execute(config._set_torch_distributed_env_vars)
        folder = ray._private.worker._global_node.get_session_dir_path()
        options = {
            "backend": "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo",
            "world_size": len(worker_group),
            "init_method": f"file://{folder}/{backend_config.name}",
            "timeout_s": backend_config.timeout_s,
        }
        start, ranks = worker_group.execute_single_async, range(len(worker_group))
        join = config._setup_torch_process_group
        ray.get([start(rank, join, world_rank=rank, **options) for rank in ranks])
