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
from raypan.utils.errors import UserError, disk_full, one_line


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = one_line(record.getMessage())
        return f"Warning: {message}" if record.levelno >= logging.WARNING else message


def show_logs() -> None:
    log, handler = logging.getLogger("raypan"), logging.StreamHandler()
    handler.setFormatter(_Lines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def main(argv: Sequence[str] | None = None) -> int:
    _mend_streams()
    argv = sys.argv[1:] if argv is None else argv
    redaction.remember(argv)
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
    text = redaction.masked("".join(traceback.format_exception(kind, error, trace)))
    sys.stderr.write("\n".join(map(one_line, text.split("\n"))))


def _run(argv: Sequence[str]) -> int:
    arguments = parse(argv)
    arguments.argv = argv
    show_logs()
    tune_allocators()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a job cleans up.
    try:
        status = command(arguments.command).run(arguments) or 0
        sys.stdout.flush()  # It may be a file on a full disk.
        return status
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {one_line(disk_full(error) or str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted", file=sys.stderr)
        return 130
