"""One job at a time in an output folder.

On a disk, a lock that dies with its job turns a second job away. Where there are no locks, as on
S3, the later job takes the folder over, and the earlier one stops before it writes a result.
"""

import fcntl
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from raypan.storage import ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line

OWNER = ".owner"
_JOB = r"\.(job|training)-[0-9a-f]{12}"


class OutputInUse(UserError):
    """Another job has the output folder."""


@dataclass(frozen=True)
class OutputLock:
    """A job's claim to a folder, which can be sent to its workers. Jobs of one name share it."""

    scratch: Uri  # The job's hidden folder in the output, which every node can reach.

    @classmethod
    def for_key(cls, folder: Uri, key: str) -> "OutputLock":
        return cls(folder / f".job-{key[:12]}")

    @property
    def folder(self) -> Uri:
        return self.scratch.parent

    @property
    def name(self) -> str:
        return self.scratch.name

    def is_free(self) -> bool:
        """Return whether no other job has claimed the folder."""
        return owner(self.folder) in (None, self.name)

    def check(self) -> None:
        """Raise if another job has claimed the folder since."""
        if owner(self.folder) != self.name:
            raise OutputInUse(
                f"{self.folder}: another job has taken this output over. Give each job its own"
            ) from None

    @contextmanager
    def held(self, release: Callable[[], None]) -> Iterator[None]:
        """Claim the folder for a while, and call `release` last, while the claim still holds."""
        folder = self.folder
        ownership.check_folder(folder)
        if OWNER in folder.children() and not owner(folder) and OWNER in folder.children():
            raise ownership.OutputConflict(folder / OWNER)
        folder.make()
        with ExitStack() as stack:
            if folder.is_local:
                stack.callback(os.close, descriptor := os.open(folder.path, os.O_RDONLY))
                if not _flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    _flock(descriptor, fcntl.LOCK_SH)  # This waits only until the owner is written.
                    if not self.is_free():
                        raise OutputInUse(
                            f"{folder}: another job is writing there now."
                            " Wait for it to end, or name another output"
                        )
            try:
                (folder / OWNER).write(self.name.encode())
            except OSError as error:
                cause = error.strerror or first_line(error)
                raise UserError(f"{folder}: cannot be written to: {cause}") from None
            if folder.is_local:
                _flock(descriptor, fcntl.LOCK_SH)
            stack.callback(release)
            try:
                yield
            except Exception as error:
                with suppress(OSError):
                    if owner(folder) or not isinstance(error, UserError):
                        self.check()  # Then that is the cause.
                raise


@contextmanager
def locked(folder: Uri) -> Iterator[OutputLock]:
    """Hold a folder alone, with a scratch folder in it, and clear away what killed jobs left."""
    is_new, lock = not folder.exists(), OutputLock.for_key(folder, uuid.uuid4().hex)
    # Listed first, so that only the later of two jobs can remove the other's scratch.
    left = ownership.named(folder, f"{_JOB}|{ownership.DRAFT}")

    def release() -> None:
        with suppress(OSError):
            lock.scratch.remove()
            if owner(folder) == lock.name:
                (folder / OWNER).remove()

    try:
        with lock.held(release):
            with suppress(OSError):
                ownership.remove(folder, left)
            lock.scratch.make()
            yield lock
    finally:
        if is_new:
            with suppress(OSError):
                folder.remove_if_empty()


def _flock(descriptor: int, operation: int) -> bool:
    """Return False if another job holds the lock."""
    with suppress(OSError):  # Some network file systems have no such locks.
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            return False
    return True


def owner(folder: Uri) -> str | None:
    """Return the name of the job that claimed the folder last, if one has."""
    with suppress(FileNotFoundError):
        if 0 < ((folder / OWNER).entry().size or 0) < 100:
            name = (folder / OWNER).read().decode(errors="replace")
            return name if re.fullmatch(_JOB, name) else None
    return None
