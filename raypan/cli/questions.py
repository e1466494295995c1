"""What the commands `compare`, `group` and `segment` share."""

import json
import logging
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from raypan.analysis import questions
from raypan.analysis.inputs import Inputs
from raypan.analysis.questions import LoadedModel, Question
from raypan.cli import options
from raypan.config.recipes import parse_overrides
from raypan.storage.listing import printable
from raypan.tracking.loader import load_model
from raypan.utils import redaction

log = logging.getLogger(__name__)


@contextmanager
def asking(arguments: Namespace) -> Iterator[Question]:
    """Yield the question of this command line, which is recorded without its secrets."""
    words = (printable(redaction.masked(each)) for each in arguments.argv)
    inputs = Inputs(options.encoding(arguments), parse_overrides(vars(arguments).get("column", [])))
    with _each_warning_once(), questions.asking(shlex.join(["raypan", *words]), inputs) as question:
        yield question


def model(arguments: Namespace) -> LoadedModel:
    """Load the model that `-m` names."""
    is_trusted = vars(arguments).get("trust_remote_code", False)  # `segment` has no such flag.
    return LoadedModel(*load_model(arguments.model, arguments.tracking_uri, is_trusted))


def show(arguments: Namespace, result: Any, in_words: Callable[[Any], str]) -> None:
    """Log an answer's warnings, and print it in words or as JSON."""
    for warning in result.warnings:
        log.warning(warning)
    print(json.dumps(asdict(result)) if arguments.json else in_words(result))


@contextmanager
def _each_warning_once() -> Iterator[None]:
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
