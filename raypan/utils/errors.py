"""Errors that a user can fix."""

import difflib
import errno
import os
import re
from collections.abc import Iterable
from typing import Self

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A terminal acts on these: control characters, line ends, and changes of writing direction.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class UserError(Exception):
    """A message for the user: where the mistake is, and its cause. Each argument is one line."""

    reason: str | None = None  # If it is about a whole file: the cause, worded to follow its name.

    @classmethod
    def of_file(cls, file: object, reason: str, *more: str) -> Self:
        """Return the error "FILE: reason", which keeps the reason for a list of unread files."""
        error = cls(f"{file}: {reason}", *more)
        error.reason = reason
        return error

    def __str__(self) -> str:
        return "\n".join(one_line(str(line)) for line in self.args)


class BadRecord(UserError):
    """One record cannot be read. The caller adds its file and line."""


class NoLabels(UserError):
    """The input has no labels at all."""


class OutOfMemory(UserError):
    """A training worker's device has too little."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the sentence that follows "unknown X"."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(names)}."


def one_line(text: str) -> str:
    """Spell out control characters, as in `\\n`, so that a name cannot forge a line of a log."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def disk_full(error: OSError) -> str | None:
    """Return what to tell the user, if the error says that there is no room to write."""
    if error.errno is None or error.errno not in _FULL:
        return None
    cause = os.strerror(error.errno)
    return f"the disk is full ({cause}). Make room, and run the same command again"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
