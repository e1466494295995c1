"""The `raypan` command. Results go to standard output, and all else to standard error."""

import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

from raypan.cli.arguments import command, parse
from raypan.utils import redaction
from raypan.utils.environment import library_defaults, tune_allocators
from raypan.utils.errors import UserError


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}"


def show_logs() -> None:
    log, handler = logging.getLogger("raypan"), logging.StreamHandler()
    handler.setFormatter(_Lines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def main(argv: Sequence[str] | None = None) -> int:
    _mend_streams()
    redaction.remember(sys.argv[1:] if argv is None else argv)
    redaction.remember_environment()
    sys.excepthook = _show_traceback
    with redirect_stderr(redaction.MaskedStream(sys.stderr)), library_defaults():
        return _run(argv)


def _mend_streams() -> None:
    """Reopens closed standard streams, or the next file opened would get their descriptor."""
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", errors="backslashreplace"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may be any bytes.


def _show_traceback(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    sys.stderr.write(redaction.masked("".join(traceback.format_exception(kind, error, trace))))


def _run(argv: Sequence[str] | None) -> int:
    arguments = parse(argv)
    show_logs()
    tune_allocators()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a job cleans up.
    try:
        return command(arguments.command).run(arguments) or 0
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted", file=sys.stderr)
        return 130
