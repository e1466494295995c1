"""Collects the warnings that raypan logs while it answers a question."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from raypan.utils import redaction


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread:
            self.messages.append(redaction.masked(record.getMessage()))
        if logging.lastResort and self._stands_in(record.name):
            logging.lastResort.handle(record)

    def _stands_in(self, name: str) -> bool:
        """Whether it must print a warning, as Python would if there were no collectors."""
        log: logging.Logger | None = logging.getLogger(name)
        handlers: list[logging.Handler] = []
        while log:
            handlers += log.handlers
            log = log.parent if log.propagate else None
        return handlers[:1] == [self] and all(isinstance(each, _Collector) for each in handlers)


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Yield a list that receives this thread's warnings. They are still logged as usual."""
    log, collector = logging.getLogger("raypan"), _Collector()
    log.addHandler(collector)
    try:
        yield collector.messages
    finally:
        log.removeHandler(collector)
