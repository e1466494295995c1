"""The cluster of one command: the one that RAY_ADDRESS names, or else its own."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import ray

from raypan.cluster import isolation, workarounds
from raypan.storage.listing import printable
from raypan.utils.environment import variables
from raypan.utils.errors import UserError, first_line

log = logging.getLogger(__name__)

# Workers' errors come back as exceptions, and their chatter stays in Ray's own log files.
_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}

_private = threading.Event()


@contextmanager
def connected() -> Iterator[None]:
    """Connect to Ray for the length of the block, unless the program is connected already."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            on_sigterm = signal.getsignal(signal.SIGTERM)
            _check_folder()
            stack.enter_context(workarounds.safe_command_line())
            if address := os.environ.get("RAY_ADDRESS"):
                _join(address)
            else:
                _start(stack)
            stack.callback(ray.shutdown)
            if threading.current_thread() is threading.main_thread():
                # Ray's own handler prints a crash dump, and lets no job clean up.
                signal.signal(signal.SIGTERM, on_sigterm or signal.SIG_DFL)
        yield


def is_private() -> bool:
    """Return whether this process started the cluster, which then has one machine for good."""
    return _private.is_set()


def _check_folder() -> None:
    if (here := printable(os.getcwd())) != os.getcwd():
        raise UserError(f"{here}: Ray cannot start in a folder whose name is not UTF-8")


def _join(address: str) -> None:
    try:
        ray.init(**_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"RAY_ADDRESS={address}: cannot join it: {first_line(error)}") from None


def _start(stack: ExitStack) -> None:
    log.info("Starting Ray on this machine")
    home, folder = stack.enter_context(isolation.folders())
    stack.enter_context(variables(isolation.environment()))
    stack.enter_context(workarounds.on_loopback())
    with variables({"HOME": str(home), "RAY_TMPDIR": str(folder)}):
        try:
            ray.init("local", include_dashboard=False, **_QUIET)
        except Exception as error:  # Ray's timeout is a plain `Exception`.
            _end_children(folder)
            raise isolation.start_failure(first_line(error), folder / "ray") from None
    _private.set()
    stack.callback(_private.clear)


def _end_children(folder: Path) -> None:
    """Kill what a failed start left running. Each such process names the cluster's folder."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(f"{folder}/" in word for word in child.cmdline()):
                child.kill()
