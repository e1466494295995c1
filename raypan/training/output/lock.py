"""One job at a time in an output folder.

On a disk, a lock that dies with its job turns a second job away. Where there are no locks, as on
S3, the later job takes the folder over, and the earlier one stops before it writes again.
"""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from raypan.storage import owned_files, ownership
from raypan.storage.uri import Uri
from raypan.training.output.results import MODEL
from raypan.utils.errors import UserError, first_line

_OWNER, _SCRATCH = ".owner", ".training-"


class TakenOver(UserError):
    pass


@dataclass(frozen=True)
class OutputLock:
    scratch: Uri  # A hidden folder in the output, which every node can reach.

    @property
    def folder(self) -> Uri:
        return self.scratch.parent

    def check(self) -> None:
        owner = self.folder / _OWNER
        if not owner.exists() or owner.read() != self.scratch.name.encode():
            raise TakenOver(f"{self.folder}: a later job has taken this output over") from None


@contextmanager
def locked(folder: Uri) -> Iterator[OutputLock]:
    """It clears away what killed jobs left."""
    lock = OutputLock(folder / f"{_SCRATCH}{uuid.uuid4().hex[:12]}")
    ownership.check(folder, [_OWNER], owned_files.lock(folder))
    with ExitStack() as stack:
        try:
            folder.make()
            _lock(folder, stack)
            # Listed first, so that only the later of two jobs can remove the other's scratch.
            found = {each: each.children() for each in (folder, folder / MODEL)}
            (folder / _OWNER).write(lock.scratch.name.encode())
            lock.scratch.make()
        except OSError as error:
            raise UserError(f"{folder}: cannot be written to: {first_line(error)}") from None
        stack.callback(_release, lock)
        for place, names in found.items():
            with suppress(OSError):
                ownership.remove(place, filter(owned_files.TRAINING_WORK.fullmatch, names))
        try:
            yield lock
        except Exception:
            with suppress(OSError):
                lock.check()  # Then that is the cause.
            raise


def _lock(folder: Uri, stack: ExitStack) -> None:
    if folder.is_local:
        descriptor = os.open(folder.path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        with suppress(OSError):  # Some network file systems have no such locks.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"{folder}: another job is training into it now") from None


def _release(lock: OutputLock) -> None:
    with suppress(OSError, TakenOver):
        lock.scratch.remove()
        lock.check()
        (lock.folder / _OWNER).remove()
