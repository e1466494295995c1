"""`python -m raypan.cluster.eviction` has training on this node save, and waits until it has.

Kubernetes runs it before it ends a pod, because the pod's SIGTERM reaches only `ray start`. Both
sides hold locks in the folder that RAYPAN_EVICTION names, so a killed process leaves nothing set.
"""

import fcntl
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

FOLDER = "RAYPAN_EVICTION"


@contextmanager
def watching() -> Iterator[Callable[[], bool]]:
    """Yield a test of whether this node is being evicted. An eviction waits for the block."""
    if not os.environ.get(FOLDER):
        yield lambda: False
        return
    with _opened("training") as training, _opened("evicting") as evicting:
        fcntl.flock(training, fcntl.LOCK_SH)
        yield lambda: _is_locked(evicting)


def evict() -> None:
    with _opened("training") as training, _opened("evicting") as evicting:
        fcntl.flock(evicting, fcntl.LOCK_EX)
        fcntl.flock(training, fcntl.LOCK_EX)


def _opened(name: str) -> TextIO:
    (folder := Path(os.environ[FOLDER])).mkdir(parents=True, exist_ok=True)
    return (folder / name).open("a")


def _is_locked(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


if __name__ == "__main__":
    ArgumentParser("python -m raypan.cluster.eviction", description=__doc__).parse_args()
    if not os.environ.get(FOLDER):
        sys.exit(f"Error: set {FOLDER} to a local folder, for this command and for Ray")
    evict()
