"""What raypan needs and Ray has no public means for. Each reaches into Ray's private modules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray._private import ray_constants, utils, worker

from raypan.storage.listing import printable
from raypan.utils.redaction import masked


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keep a Ray that this process starts on loopback.

    Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER when it is imported, before anybody knows whether
    the process will start a cluster or join one.
    """
    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def safe_command_line() -> Iterator[None]:
    """Give Ray the command line without secrets, since it logs it, and as the UTF-8 it needs."""
    shown = printable(masked(utils.get_entrypoint_name()))
    with _replaced(utils, "get_entrypoint_name", lambda: shown):
        yield


@contextmanager
def no_cleaner_without_dashboard() -> Iterator[None]:
    """Leave out Ray Train's placement group cleaner on a cluster that has no dashboard.

    The cleaner watches the controller through the dashboard. Without one it can do nothing but warn
    every second. Ray frees the workers' reservation anyway when the driver ends.
    """
    from ray.train.v2._internal.execution.callback import ControllerCallback
    from ray.train.v2.api import data_parallel_trainer

    if worker.get_dashboard_url():
        yield
    else:
        with _replaced(data_parallel_trainer, "PlacementGroupCleanerCallback", ControllerCallback):
            yield


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
