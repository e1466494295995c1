"""Runs the checks side by side, in processes that can be ended when a library hangs."""

import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from raypan.cluster.doctor import cluster, gpu, storage, tracking
from raypan.cluster.doctor.finding import Fault, Finding
from raypan.utils import redaction
from raypan.utils.errors import first_line


def examine(
    inputs: Sequence[str], outputs: Sequence[str], tracking_uri: str | None, seconds: float
) -> list[Finding]:
    checks: list[tuple[str, Callable[[], str]]] = [
        ("GPU", gpu.check),
        ("cluster", cluster.check),
        ("tracking", partial(tracking.check, tracking_uri)),
        *(("storage", partial(storage.readable, each)) for each in inputs),
        *(("storage", partial(storage.writable, each)) for each in outputs),
        ("storage", storage.temporary),
    ]
    deadline, findings = time.monotonic() + seconds, []
    with multiprocessing.get_context("spawn").Pool(min(len(checks), 16), _silence) as pool:
        running = [(subject, pool.apply_async(_outcome, [check])) for subject, check in checks]
        for subject, outcome in running:
            try:
                found, fix = outcome.get(max(deadline - time.monotonic(), 0))
            except multiprocessing.TimeoutError:
                found = f"no result in {seconds:g} seconds"
                fix = "check its address and any firewall. On a slow machine, raise --timeout"
            findings.append(
                Finding(subject, redaction.masked(found), fix and redaction.masked(fix))
            )
    return findings


def _silence() -> None:
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _outcome(check: Callable[[], str]) -> tuple[str, str | None]:
    try:
        return check(), None
    except Fault as fault:
        return fault.found, fault.fix
    except ImportError as error:
        return first_line(error), "pip install 'raypan[services]', or else the package named here"
    except Exception as error:
        return first_line(error), "mend the setting or the service that this message names"
