"""Progress as plain log lines, which also read well in a job's log."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, what: str, total: int, done: int = 0) -> None:
        self.what, self.total, self.done = what, total, done
        self._first = done
        self._started = self._shown = time.monotonic()

    def advance(self, count: int, note: str = "") -> None:
        self.done += count
        now = time.monotonic()
        if now - self._shown < _SECONDS_BETWEEN_LINES and self.done < self.total:
            return
        self._shown = now
        pace = (now - self._started) / max(self.done - self._first, 1)
        left = timedelta(seconds=round(pace * (self.total - self.done)))
        log.info(f"{self.what} {self.done:,}/{self.total:,}{note}, {left} left")
