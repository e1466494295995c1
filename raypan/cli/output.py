"""How a command gives its answer: as text, as JSON, and as an HTML page."""

import json
import logging
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from raypan.corpus import own_files
from raypan.storage import ownership
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils import redaction
from raypan.utils.errors import UserError, first_line

log = logging.getLogger(__name__)

_INPUTS = "input", "texts", "answers", "against", "text", "known", "document", "reference"


def page_file(arguments: Namespace) -> Uri | None:
    """The file of `--html`, after checking that it replaces no input and no foreign file."""
    if not arguments.html:
        return None
    given = (vars(arguments).get(name) for name in _INPUTS)
    names = [
        name for each in given if each for name in (each if isinstance(each, list) else [each])
    ]
    file = Uri.of(arguments.html)
    is_free = file.entry().size == 0 or own_files.is_page(file)
    try:
        ownership.check(file.parent, [file.name], [file.name], list(map(Uri.of, names)))
        if not is_free and file.exists():
            raise ownership.OutputConflict(file, "exists, and is not a page that raypan made")
    except ownership.OutputConflict as error:
        raise UserError(f"--html {error.args[0]}") from None
    return file


def write(file: Uri, page: str) -> None:
    try:
        file.write(page.encode())
    except OSError as error:
        raise UserError(f"--html {file}: cannot be written: {first_line(error)}") from None
    log.info(f"Page: {file}")


def command_line(arguments: Namespace) -> str:
    """Return the command as a shell would take it, without its secrets."""
    return shlex.join(["raypan", *(printable(redaction.masked(each)) for each in arguments.argv)])


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Keep the terminal from repeating a warning, such as one that the answer holds as well."""
    said, terminal = set[str](), logging.getLogger("raypan").handlers[0]

    def is_new(record: logging.LogRecord) -> bool:
        message = redaction.masked(record.getMessage())
        was_said = record.levelno >= logging.WARNING and message in said
        said.add(message)
        return not was_said

    terminal.addFilter(is_new)
    try:
        yield
    finally:
        terminal.removeFilter(is_new)


def show(arguments: Namespace, result: Any, in_words: Callable[[Any], str]) -> None:
    for warning in result.warnings:
        log.warning(warning)
    print(json.dumps(asdict(result)) if arguments.json else in_words(result))
