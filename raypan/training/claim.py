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

from raypan import ownership
from raypan.errors import UserError, first_line
from raypan.ownership import evidence
from raypan.storage import Uri
from raypan.training.output import MODEL

_OWNER, _SCRATCH = ".owner", ".training-"


class TakenOver(UserError):
    pass


@dataclass(frozen=True)
class Claim:
    scratch: Uri  # A hidden folder in the output, which every node can reach.

    @property
    def folder(self) -> Uri:
        return self.scratch.parent

    def check(self) -> None:
        owner = self.folder / _OWNER
        if not owner.exists() or owner.read() != self.scratch.name.encode():
            raise TakenOver(f"{self.folder}: a later job has taken this output over") from None


@contextmanager
def claimed(folder: Uri) -> Iterator[Claim]:
    """It clears away what killed jobs left."""
    claim = Claim(folder / f"{_SCRATCH}{uuid.uuid4().hex[:12]}")
    ownership.check(folder, [_OWNER], evidence.claim(folder))
    with ExitStack() as stack:
        try:
            folder.make()
            _lock(folder, stack)
            # Listed first, so that only the later of two jobs can remove the other's scratch.
            found = {each: each.children() for each in (folder, folder / MODEL)}
            (folder / _OWNER).write(claim.scratch.name.encode())
            claim.scratch.make()
        except OSError as error:
            raise UserError(f"{folder}: cannot be written to: {first_line(error)}") from None
        stack.callback(_release, claim)
        for place, names in found.items():
            with suppress(OSError):
                ownership.remove(place, filter(evidence.TRAINING_WORK.fullmatch, names))
        try:
            yield claim
        except Exception:
            with suppress(OSError):
                claim.check()  # Then that is the cause.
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


def _release(claim: Claim) -> None:
    with suppress(OSError, TakenOver):
        claim.scratch.remove()
        claim.check()
        (claim.folder / _OWNER).remove()
