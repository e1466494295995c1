"""Errors that a user can fix."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A message for the user: where the mistake is, and its cause."""


class BadRecord(UserError):
    """One record cannot be read. The caller adds its file and line."""


class NoLabels(UserError):
    """The input has no labels at all."""


class OutOfMemory(UserError):
    """A training worker's device has too little."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown X"."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(names)}."


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
