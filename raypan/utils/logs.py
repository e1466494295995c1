"""Keeps a user's ids and file names from forging lines of raypan's log, wherever it is sent."""

import logging

from raypan.utils.errors import one_line


class Escaper(logging.Handler):
    """Spells out a record's control characters before any other handler sees it."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = one_line(record.getMessage()), None
        is_alone = logging.getLogger("raypan").handlers == [self] and not logging.root.handlers
        if is_alone and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)  # As Python does for a logger without handlers.
