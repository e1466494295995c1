"""Keeps training going when workers die, and has it save when the job is told to stop."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import ray.train

from raypan.cluster.resources import WorkerSpec
from raypan.training.events import Reporter
from raypan.training.output.lock import OutputLock
from raypan.training.ray_train.launcher import launch
from raypan.training.trainer import TrainingJob
from raypan.utils.errors import UserError, first_line

log = logging.getLogger(__name__)


def supervise(job: TrainingJob, wanted: WorkerSpec, reporter: Reporter) -> None:
    """Returns once training has finished."""
    train, worker_spec, failures = job.settings.train, wanted, 0
    is_crowded, saved = wanted.places() < wanted.count, job.checkpoints.latest()
    while True:
        device = "a GPU" if worker_spec.gpu else f"{worker_spec.threads} CPU thread(s)"
        log.info(
            f"Starting {worker_spec.count} ZeRO-{train.zero_stage} worker(s), each on {device}"
        )
        cause: BaseException = RuntimeError("the workers ended early")
        with _noting_signals() as stop:
            try:
                launch(job, saved, worker_spec, reporter.handle, stop)
            except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
                cause = _cause(error)
        if stop.is_set():
            log.info("Stopped. The same command goes on from the last checkpoint")
            raise KeyboardInterrupt
        if reporter.finished:
            return
        OutputLock(job.scratch).check()
        if isinstance(cause, UserError):
            raise cause
        before, saved = saved, job.checkpoints.latest()
        failures = failures + 1 if saved == before else 1
        what = "a worker died" if _is_death(cause) else f"a worker failed: {first_line(cause)}"
        reporter.handle_failure(what)
        if failures > train.retries:
            log.warning(f"{what}, and train.retries={train.retries} allows no more tries")
            if _is_death(cause):
                raise UserError(f"{what}. The same command goes on from the last checkpoint")
            raise cause
        step = saved.state["step"] if saved else 0
        log.warning(f"{what}. Going on from step {step:,}: retry {failures} of {train.retries}")
        worker_spec = wanted.after_failure(train.wait_seconds, is_crowded)


def _cause(error: Exception) -> BaseException:
    """When one worker fails or dies, the others fail for want of it."""
    causes: list[BaseException] = list(getattr(error, "worker_failures", {}).values())
    causes = causes or [getattr(error, "controller_failure", error)]
    return max(causes, key=lambda each: (isinstance(each, UserError | OSError), _is_death(each)))


def _is_death(error: BaseException) -> bool:
    lost = ray.exceptions.RayActorError, ray.exceptions.NodeDiedError
    # gloo tells the other workers of a lost node before Ray does.
    is_cut_off = isinstance(error, RuntimeError) and "by peer" in str(error)
    return is_cut_off or isinstance(error, lost) or hasattr(error, "health_check_failure")


@contextmanager
def _noting_signals() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the flag. Only a second Ctrl-C interrupts."""
    stop = threading.Event()

    def note(number: int, frame: Any) -> None:
        if not stop.is_set():
            stop.set()
            log.info("Stopping, once the step in progress is saved")
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
