"""The HTML page that a command writes for `--html`."""

import logging
from argparse import Namespace

from raypan.corpus import own_files
from raypan.storage import ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line

log = logging.getLogger(__name__)

_INPUTS = "input", "texts", "answers", "against", "text", "known", "document", "reference"


def page_file(arguments: Namespace) -> Uri | None:
    """Return the file of `--html`, which must replace no input and no foreign file."""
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
    """Write a page, and say where it is."""
    try:
        file.write(page.encode())
    except OSError as error:
        raise UserError(f"--html {file}: cannot be written: {first_line(error)}") from None
    log.info(f"Page: {file}")
