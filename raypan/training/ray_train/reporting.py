"""From the workers to the driver: progress by `ray.train.report`, and warnings beside it."""

import logging
import pickle
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event as Flag
from typing import Any

import ray
import ray.train
from ray.train.collective import broadcast_from_rank_zero
from ray.util.queue import Queue

from raypan.training import events

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class DriverLink(ray.train.UserCallback):
    """Passes reports and errors on from Ray Train's controller, where an exception ends the run."""

    inbox: Any  # The driver's: lists of events, or the workers' errors by rank.
    orders: Any  # The driver's answer to errors, whether to go on. Unasked, False means stop.

    @classmethod
    def open(cls) -> "DriverLink":
        """Open a link on the driver's node, so that losing another node does not take it."""
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        return cls(*(Queue(actor_options={"num_cpus": 0, "label_selector": here}) for _ in "io"))

    def close(self) -> None:
        for queue in self.inbox, self.orders:
            queue.shutdown(force=True)

    def send(self, message: object) -> None:
        """Send the driver a message, pickled so that the queue's actor imports nothing heavy."""
        self.inbox.put(ray.cloudpickle.dumps(message))

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        self.inbox.put(metrics[0]["events"])
        if metrics[0]["abort"]:
            raise RuntimeError("the run was stopped")

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        self.send(worker_exceptions)
        if not self.orders.get():
            raise RuntimeError("the driver does not want these workers restarted")


class WarningForwarder(logging.Handler):
    """Sends this process's warnings to the driver, each of them once."""

    def __init__(self, link: DriverLink) -> None:
        super().__init__(logging.WARNING)
        self._link, self._sent = link, set[str]()
        logging.getLogger("raypan").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._sent:
            self._sent.add(message)
            self._link.send([events.Warned(message)])


class BackgroundReporter:
    """Calls `ray.train.report` in a thread, since that waits for all workers and the controller.

    Each report has the first worker's events since the last, and its newest curves for Ray.
    """

    finished: events.Finished | None = None
    wants_stop = False

    def __init__(self, link: DriverLink) -> None:
        self._link, self._closing, self._notice = link, Flag(), Flag()
        self._preemption: ray.train.PreemptionInfo | None = None
        self._pending = deque[events.Event]()
        self._last: events.Event | None = None
        self._thread = ThreadPoolExecutor(1).submit(self._run)

    def report(self, event: events.Event) -> None:
        if self._thread.done():
            self._thread.result()
        if isinstance(event, events.Finished):
            self.finished = event
        else:
            self._last = event
            self._pending.append(event)

    def wants_checkpoint(self) -> bool:
        """Return True once for each notice that a worker's node will be taken away."""
        if is_due := self._notice.is_set():
            self._notice.clear()
        return is_due

    def close(self) -> None:
        self._closing.set()
        self._thread.result()

    def _run(self) -> None:
        is_first, is_last = ray.train.get_context().get_world_rank() == 0, False
        while not is_last:
            is_last = is_first and self._closing.wait(POLL_SECONDS)
            preemption = ray.train.get_preemption_info()  # Every worker must ask.
            if is_first and preemption != self._preemption:
                self._preemption = preemption
                self._notice.set()
                log.warning("Ray says that a node is about to be preempted. Saving a checkpoint")
            abort = is_first and not is_last and self._should_abort()
            batch = [self._pending.popleft() for _ in range(len(self._pending))]
            is_due, is_last = broadcast_from_rank_zero((bool(batch) or abort, is_last))
            if is_due:
                steps = [each for each in batch if isinstance(each, events.Stepped)]
                curves = {"step": steps[-1].step, **steps[-1].curves} if steps else {}
                ray.train.report({**curves, "events": pickle.dumps(batch), "abort": abort})

    def _should_abort(self) -> bool:
        try:
            self.wants_stop |= not self._link.orders.empty()
        except ray.exceptions.RayActorError:  # The driver has given the run up.
            return True
        return self.wants_stop and events.leaves_nothing_to_save(self._last)
