"""The two things that a session needs and Ray has no public means for. Both reach into Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray._private import ray_constants, utils

from raypan.storage.listing import printable


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER once, when it is imported.

    By then nobody knows yet whether the process will start a cluster or join one.
    """
    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def any_command_line() -> Iterator[None]:
    """Ray records the process's command line, and fails unless it is UTF-8."""
    given = utils.get_entrypoint_name()
    if printable(given) == given:
        yield
        return
    with _replaced(utils, "get_entrypoint_name", lambda: printable(given)):
        yield


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
