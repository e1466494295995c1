"""One job at a time in an output folder.

On a disk, a lock that dies with its job turns a second job away. Where there are no locks, as on
S3, the later job takes the folder over, and the earlier one stops before it writes a result.
"""

import fcntl
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from raypan.storage import owned_files, ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

OWNER = ".owner"
_JOB = re.compile(r"\.(job|training)-[0-9a-f]{12}")


class OutputInUse(UserError):
    """Another job has the output folder."""


@dataclass(frozen=True)
class OutputLock:
    """A job's claim to a folder. It can be sent to the job's workers."""

    scratch: Uri  # A hidden folder in the output, which every node can reach.

    @property
    def folder(self) -> Uri:
        return self.scratch.parent

    def check(self) -> None:
        """Raise if another job has claimed the folder since."""
        if _owner(self.folder) != self.scratch.name:
            raise OutputInUse(
                f"{self.folder}: another job has taken this output over. Give each job its own"
            ) from None


@contextmanager
def locked(folder: Uri) -> Iterator[OutputLock]:
    """Hold a folder alone, with a scratch folder in it, and clear away what killed jobs left."""
    is_new, lock = not folder.exists(), OutputLock(folder / f".job-{uuid.uuid4().hex[:12]}")
    try:
        # Listed first, so that only the later of two jobs can remove the other's scratch.
        left = list(filter(_JOB.fullmatch, folder.children()))
        with _claimed(lock):
            with suppress(OSError):
                ownership.remove(folder, [*left, *owned_files.drafts(folder)])
            lock.scratch.make()
            yield lock
    finally:
        with suppress(OSError):
            lock.scratch.remove()
            if _owner(folder) == lock.scratch.name:
                (folder / OWNER).remove()
            if is_new:
                folder.remove_if_empty()


@contextmanager
def shared(folder: Uri, key: str) -> Iterator[OutputLock]:
    """Hold a folder together with any job of the same key. Its `owner_file` stays afterwards."""
    with _claimed(lock := OutputLock(folder / f".job-{key[:12]}")):
        yield lock


def owner_file(folder: Uri) -> list[str]:
    """Return the name of the file that says who holds the folder, if raypan wrote one."""
    return [OWNER] if _owner(folder) else []


@contextmanager
def _claimed(lock: OutputLock) -> Iterator[None]:
    folder, name = lock.folder, lock.scratch.name
    ownership.check_folder(folder)
    if OWNER in folder.children() and not _owner(folder) and OWNER in folder.children():
        raise ownership.OutputConflict(folder / OWNER)
    folder.make()
    with ExitStack() as stack:
        if folder.is_local:
            stack.callback(os.close, descriptor := os.open(folder.path, os.O_RDONLY))
            if not _flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
                _flock(descriptor, fcntl.LOCK_SH)  # This waits only until the owner is written.
                if _owner(folder) not in (None, name):
                    raise OutputInUse(
                        f"{folder}: another job is writing there now."
                        " Wait for it to end, or name another output"
                    )
        (folder / OWNER).write(name.encode())
        if folder.is_local:
            _flock(descriptor, fcntl.LOCK_SH)
        try:
            yield
        except Exception:
            with suppress(OSError):
                lock.check()  # Then that is the cause.
            raise


def _flock(descriptor: int, operation: int) -> bool:
    """Return False if another job holds the lock."""
    with suppress(OSError):  # Some network file systems have no such locks.
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            return False
    return True


def _owner(folder: Uri) -> str | None:
    with suppress(FileNotFoundError):
        if 0 < ((folder / OWNER).entry().size or 0) < 100:
            name = (folder / OWNER).read().decode(errors="replace")
            return name if _JOB.fullmatch(name) else None
    return None
