"""Progress as plain log lines, which also read well in a job's log."""

import logging
import time
from collections.abc import Sized
from datetime import timedelta

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, what: str, total: int, done: int = 0) -> None:
        self.what, self.total, self.done = what, total, done
        self._first = 0
        self._started = self._shown = time.monotonic()

    def advance(self, count: int, note: str = "") -> None:
        self.done += count
        now = time.monotonic()
        if not self._first:  # The wait for the first result is mostly start-up.
            self._first, self._started = self.done, now
        if now - self._shown < _SECONDS_BETWEEN_LINES and self.done < self.total:
            return
        self._shown = now
        if self._first < self.done < self.total:
            pace = (now - self._started) / (self.done - self._first)
            note += f", {timedelta(seconds=round(pace * (self.total - self.done)))} left"
        log.info(f"{self.what} {self.done:,}/{self.total:,}{note}")

    def advance_by_size(self, item: Sized) -> None:
        self.advance(len(item))
