"""Commands in processes of their own, which get SIGKILL just before a chosen change to the disk."""

import os
import signal
import sys
from multiprocessing import get_context

_CHANGES = ("os.rename", "os.link", "os.remove")
_CONTEXT = get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "raypan.scoring.nightly.job",
        "raypan.tasks.verification.models.tetragram",
        "mlflow.store.tracking.sqlalchemy_store",
    ]
)


def start(arguments, watched="\0", change=0):
    """It dies at its `change`-th change to a path that has `watched` in it."""
    arguments = list(map(str, arguments))
    process = _CONTEXT.Process(
        target=_run, args=(arguments, dict(os.environ), str(watched), change)
    )
    process.start()
    return process


def status(process):
    process.join(300)
    return process.exitcode


def dies(arguments, watched, change):
    """False once the command has fewer changes than that, and succeeds."""
    code = status(start(arguments, watched, change))
    assert code in (0, -signal.SIGKILL)
    return code != 0


def _run(arguments, environment, watched, change):
    from raypan.cli import main

    left = change

    def hook(event, details):
        nonlocal left
        if event in _CHANGES and watched in str(details) and os.path.lexists(details[0]):
            left -= 1
            if left == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    os.environ.update(environment)
    sys.addaudithook(hook)
    sys.exit(main(arguments))
