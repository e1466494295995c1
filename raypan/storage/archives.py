"""Zip files, whose members are read where they are."""

import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from shutil import copyfileobj
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa

from raypan.storage.listing import Entry
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line

# Prose compresses about threefold. An archive over both limits is damaged or a zip bomb.
MOST_UNPACKED, MOST_RATIO = 256 * 2**20, 200


@dataclass(frozen=True, order=True)
class Member(Uri):
    """A file inside a zip file. Its path is the archive's, followed by its own."""

    archive: Uri = Uri("")  # noqa: RUF009
    inner: str = ""
    version: Entry = Entry("")  # noqa: RUF009

    def exists(self) -> bool:
        return True

    def is_folder(self) -> bool:
        return False

    def entry(self) -> Entry:
        size = _opened(self.archive, self.version).getinfo(self.inner).file_size
        return Entry(self.path, size, self.version.mtime_ns, self.version.ctime_ns)

    def stream(self) -> pa.NativeFile:
        with _as_os_error(self):
            content = _opened(self.archive, self.version).open(self.inner)
        return pa.PythonFile(_Unpacking(self, content), "r")

    def open(self) -> pa.NativeFile:
        """Open a temporary copy, because seeking back in a compressed file is slow."""
        with NamedTemporaryFile(prefix="raypan-") as copy, self.stream() as content:
            copyfileobj(content, copy, 2**20)
            copy.flush()
            return pa.OSFile(copy.name)

    def read(self) -> bytes:
        with self.stream() as content:
            return b"".join(iter(lambda: content.read(2**20), b""))


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def members(archive: Uri) -> dict[str, Uri]:
    """Return a zip file's files, by their sorted paths in it."""
    version = archive.entry()
    try:
        files = [each for each in _opened(archive, version).infolist() if not each.is_dir()]
    except OSError as error:
        raise UserError.of_file(archive, f"is not a zip file that can be read: {error}") from None
    size = sum(each.file_size for each in files)
    if size > max(MOST_UNPACKED, MOST_RATIO * (version.size or 0)):
        raise UserError.of_file(
            archive,
            f"unpacks to {size >> 20:,} MiB, which is over {MOST_RATIO} times its size."
            " If that is right, unpack it first",
        )
    if any(each.flag_bits & 1 for each in files):
        raise UserError.of_file(archive, "has a password. Unpack it first")
    names = [_plain(each.filename) for each in files]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError.of_file(archive, f"holds {twice[0]} twice")
    return {
        name: Member(f"{archive.path}/{name}", archive.root, archive, inner, version)
        for name, inner in sorted(zip(names, (each.filename for each in files), strict=True))
    }


def _plain(name: str) -> str:
    """Some programs on Windows write backslashes."""
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


@lru_cache(maxsize=4)
def _opened(archive: Uri, version: Entry) -> zipfile.ZipFile:
    with _as_os_error(None):
        return zipfile.ZipFile(io.BufferedReader(archive.open()))


@contextmanager
def _as_os_error(member: Uri | None) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        cause = first_line(error)
        raise OSError(f"{member}: the zip file is damaged: {cause}" if member else cause) from None


class _Unpacking(io.RawIOBase):
    """A member's bytes. Damage raises OSError, as for any other file."""

    def __init__(self, member: Uri, content: Any) -> None:
        self._member, self._content = member, content

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _as_os_error(self._member):
            return int(self._content.readinto(buffer))
