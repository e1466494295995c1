"""The environment of a Ray that raypan starts: on loopback, behind a token, and calling nobody."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir, mkdtemp

from raypan.utils.environment import offline_variables
from raypan.utils.errors import UserError

LOGS = "session_latest/logs"  # Inside the folder that Ray is given.

_LONGEST_TEMPORARY_PATH = 20  # Ray's sockets are far below it, and may have 107 bytes.
_BOOTSTRAP = "ray_bootstrap_config.yaml"
_STARTING = "RAY_worker_maximum_startup_concurrency"
_TOKEN = secrets.token_hex(32)  # One for the process, since Ray reads it only once.


def environment() -> dict[str, str]:
    """Return the variables for the cluster's processes, and for its clients."""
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
    """Yield a home for the cluster, and a folder for its logs and sockets.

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


def keep_logs(folder: Path) -> Path:
    """Copy a cluster's logs out of its folder, which is about to be deleted, and return where."""
    kept = Path(mkdtemp(prefix="raypan-ray-logs-"))
    for file in *folder.glob("*.log"), *folder.glob(f"{LOGS}/*"):
        with suppress(OSError):  # A subfolder, or a full disk.
            shutil.copy(file, kept)
    return kept


def start_failure(cause: str, folder: Path) -> UserError:
    """Return the error for a cluster that did not start, and keep its logs."""
    return UserError(
        f"Ray did not start: {cause}",
        f"If the machine is busy, try again when it is less so. Logs: {keep_logs(folder)}",
    )
