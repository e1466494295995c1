"""What a folder holds. On a disk that may be links, pipes, and names that are not UTF-8."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pyarrow.fs import FileInfo


@dataclass(frozen=True, slots=True)
class Entry:
    """A file. With a `fault`, it is something unreadable, such as a broken link."""

    path: str
    size: int | None = None
    mtime_ns: int | None = None
    ctime_ns: int | None = None  # Only a disk has it.
    fault: str | None = None  # Worded to follow the name.

    @property
    def is_file(self) -> bool:
        return self.fault is None

    def is_same(self, other: "Entry") -> bool:
        """Compare two entries, to the second on a store, which may give times no finer."""
        step = 10**9 if self.ctime_ns is None else 1
        ours, theirs = (replace(e, mtime_ns=(e.mtime_ns or 0) // step) for e in (self, other))
        return ours == theirs


def printable(name: str) -> str:
    """Return a file's name as text: a byte that is not UTF-8 is spelt out, as in `caf\\xe9`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def in_store(info: FileInfo) -> Entry:
    return Entry(info.path, info.size, info.mtime_ns, None, None if info.is_file else "is missing")


def on_disk(path: str) -> Entry:
    try:
        return _entry(path, os.stat(path))
    except OSError as error:
        return _unreachable(path, error)


def walk(folder: str, recursive: bool, above: frozenset[object] = frozenset()) -> Iterator[Entry]:
    """Yield a folder's entries. It follows links, but not back into a folder above."""
    try:
        own, names = os.stat(folder), os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        if not above:
            raise
        yield _unreachable(folder, error)
        return
    if (own.st_dev, own.st_ino) in above:
        yield Entry(folder, fault="is a link back to a folder that holds it")
        return
    for path in (os.path.join(folder, name) for name in names):
        try:
            found = os.stat(path)
        except OSError as error:
            with suppress(FileNotFoundError):  # It has gone since the folder was listed.
                if error.errno != errno.ENOENT or os.lstat(path):
                    yield _unreachable(path, error)
            continue
        if not stat.S_ISDIR(found.st_mode):
            yield _entry(path, found)
        elif recursive:
            yield from walk(path, True, above | {(own.st_dev, own.st_ino)})


def _entry(path: str, found: os.stat_result) -> Entry:
    if not stat.S_ISREG(found.st_mode):
        kind = "a folder" if stat.S_ISDIR(found.st_mode) else "a pipe or a device"
        return Entry(path, fault=f"is {kind}")
    return Entry(path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _unreachable(path: str, error: OSError) -> Entry:
    if error.errno in (errno.ENOENT, errno.ELOOP) and os.path.islink(path):
        return Entry(path, fault="is a link that leads nowhere")
    return Entry(path, fault=f"cannot be opened: {error.strerror}")
