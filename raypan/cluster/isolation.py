"""The environment of a Ray that raypan starts: on loopback, behind a token, and calling nobody."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from raypan.utils.environment import offline_variables

_LONGEST_TEMPORARY_PATH = 20  # Ray's sockets are far below it, and may have 107 bytes.
_BOOTSTRAP = "ray_bootstrap_config.yaml"
_STARTING = "RAY_worker_maximum_startup_concurrency"
_TOKEN = secrets.token_hex(32)  # One for the process, since Ray reads it only once.


def environment() -> dict[str, str]:
    """For the cluster's processes, and for its clients."""
    loopback = "lo0" if os.uname().sysname == "Darwin" else "lo"
    # To CUDA, -1 hides every card. Ray would take it for one card's name, and send work there.
    hides_gpus = os.environ.get("CUDA_VISIBLE_DEVICES") == "-1"
    return {
        **offline_variables(),
        **({"CUDA_VISIBLE_DEVICES": ""} if hides_gpus else {}),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        # Ray warns of a fault at four times as many processes. A laptop's training needs about 20.
        _STARTING: os.environ.get(_STARTING, str(max(os.cpu_count() or 1, 8))),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
    }


@contextmanager
def folders() -> Iterator[tuple[Path, Path]]:
    """A home for the cluster, and a folder for its logs and sockets.

    A head node asks cloud metadata addresses where it is, unless its home has a bootstrap file.
    This home has one, and links to everything in the user's.
    """
    base = gettempdir() if len(gettempdir()) <= _LONGEST_TEMPORARY_PATH else "/tmp"
    with TemporaryDirectory(prefix="rp", dir=base, ignore_cleanup_errors=True) as root:
        home = Path(root, "home")
        home.mkdir()
        (home / _BOOTSTRAP).write_text("{}\n")
        for entry in Path.home().glob("*"):
            if entry.name not in (_BOOTSTRAP, ".ray"):
                (home / entry.name).symlink_to(entry)
        yield home, Path(root)
