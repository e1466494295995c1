"""The driver's part in a run: it shows events, rules on failures, and passes on signals."""

import logging
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from dataclasses import replace
from queue import Empty
from typing import Any

import ray
import ray.train

from raypan.cluster import autoscaling, eviction, resources
from raypan.cluster.resources import WorkerSpec
from raypan.training.events import Reporter
from raypan.training.ray_train.ingest import Ingest
from raypan.training.ray_train.launcher import torch_trainer
from raypan.training.ray_train.reporting import POLL_SECONDS, DriverLink
from raypan.training.trainer import TrainingJob
from raypan.utils.errors import OutOfMemory, UserError, first_line

log = logging.getLogger(__name__)

_SECONDS_TO_END = 5


def supervise(job: TrainingJob, wanted: WorkerSpec, reporter: Reporter) -> None:
    """Run the workers until training has finished.

    Ray Train restarts the workers on the nodes that it has. A lost node takes a new `fit`.
    """
    train, spec, retries = job.settings.train, wanted, _Retries(job, reporter)
    # An autoscaler may have taken idle nodes away, and Ray Train waits only a minute for room.
    wanted.check("train.workers", train.wait_seconds)
    is_crowded = wanted.places() < wanted.count
    while True:
        device = f"{spec.threads} CPU thread(s)"
        if spec.gpu:
            device = "a GPU" if train.offload == "none" else f"a GPU and {device}"
        log.info(f"Starting {spec.count} ZeRO-{train.zero_stage} worker(s), each on {device}")
        has_memory = True
        with _noting_signals() as stop, eviction.watching() as is_evicted:
            try:
                _fit(job, spec, reporter, retries.count, stop, is_evicted)
            except OutOfMemory as error:
                job, has_memory = _with_half_the_micro_batch(job, spec.count, error), False
        if stop.is_set():
            log.info("Stopped. The same command goes on from the last checkpoint")
            raise KeyboardInterrupt
        if reporter.finished:
            return
        if has_memory:
            spec = wanted.after_failure(train.wait_seconds, is_crowded)


def _with_half_the_micro_batch(job: TrainingJob, workers: int, error: OutOfMemory) -> TrainingJob:
    """A step's batch and loss stay the same, and its gradients accumulate over more passes."""
    train = job.settings.train
    own = -(-train.batch_size // workers)
    if (size := min(train.micro_batch_size or own, own) // 2) < 1:
        raise UserError(
            f"{error}, even with one example at a time. Try train.gradient_checkpointing=true,"
            " train.offload=optimizer, or train.zero_stage=3 on more GPUs"
        ) from None
    log.warning(f"{error}. Going on from the last checkpoint with train.micro_batch_size={size}")
    train = train.model_copy(update={"micro_batch_size": size})
    return replace(job, settings=job.settings.model_copy(update={"train": train}))


def _fit(
    job: TrainingJob,
    spec: WorkerSpec,
    reporter: Reporter,
    count_failure: Callable[[Iterable[BaseException]], None],
    stop: threading.Event,
    is_evicted: Callable[[], bool],
) -> None:
    nodes = autoscaling.nodes()
    data, is_ending = (job.model, job.sets.train, job.settings), False
    with (
        _background() as (start, result),
        closing(DriverLink.open()) as link,
        closing(Ingest(*data, spec, link)) as ingest,
        torch_trainer(job, spec, ingest, link) as trainer,
    ):
        start(trainer.fit)
        while not (result.done() and link.inbox.empty()):
            if is_evicted():
                stop.set()
            if stop.is_set() and not is_ending:
                is_ending = True
                link.orders.put(False)
            try:
                message = pickle.loads(link.inbox.get(timeout=POLL_SECONDS))
            except Empty:
                continue
            if isinstance(message, list):
                for event in message:
                    reporter.handle(event)
            elif not is_ending:
                count_failure(message.values())
                is_ending = not (resources.all_answer(nodes) and ingest.is_alive())
                link.orders.put(not is_ending)
    if not (error := result.exception()):
        if finished := result.result().return_value:
            reporter.handle(finished)
    elif not isinstance(error, ray.train.TrainingFailedError | ray.exceptions.RayError):
        raise error
    elif not is_ending:
        count_failure([getattr(error, "controller_failure", error)])


@contextmanager
def _background() -> Iterator[tuple[Callable[[Any], None], Future[Any]]]:
    """In the main thread, `fit` would take Ctrl-C over, save nothing, and exit with status 0."""
    result = Future[Any]()

    def run(fit: Callable[[], Any]) -> None:
        result.set_running_or_notify_cancel()
        try:
            result.set_result(fit())
        except BaseException as error:
            result.set_exception(error)

    try:
        yield lambda fit: threading.Thread(target=run, args=[fit], daemon=True).start(), result
    except BaseException as error:
        if result.running():  # It ends once it finds the link closed.
            wait([result], _SECONDS_TO_END if isinstance(error, KeyboardInterrupt) else None)
        raise


class _Retries:
    """`train.retries` counts from the last checkpoint, and a user's mistake gets none."""

    def __init__(self, job: TrainingJob, reporter: Reporter) -> None:
        self._job, self._reporter = job, reporter
        self._failures, self._newest = 0, job.checkpoints.whole()[:1]

    def count(self, errors: Iterable[BaseException]) -> None:
        """Raise unless the job may go on. When one worker fails, others fail for want of it."""
        job, most = self._job, self._job.settings.train.retries
        cause = max(errors, key=lambda each: (isinstance(each, UserError | OSError), _died(each)))
        job.check_lock()
        if isinstance(cause, UserError):
            raise cause
        before, self._newest = self._newest, job.checkpoints.whole()[:1]
        self._failures = self._failures + 1 if self._newest == before else 1
        why = first_line(getattr(cause, "cause", None) or cause)
        what = "a worker died" if _died(cause) else f"a worker failed: {why}"
        self._reporter.handle_failure(what)
        if self._failures > most:
            log.warning(f"{what}, and train.retries={most} allows no more tries")
            if _died(cause):
                raise UserError(f"{what}. The same command goes on from the last checkpoint")
            raise cause
        log.warning(f"{what}. Going on from the last checkpoint: retry {self._failures} of {most}")


def _died(error: BaseException) -> bool:
    lost = ray.exceptions.RayActorError, ray.exceptions.NodeDiedError, ray.train.PreemptionError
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
