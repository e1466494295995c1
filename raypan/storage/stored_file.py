"""A file's content, left on storage because it may be too large for one process to hold."""

import shutil
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import xxhash

from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of


@dataclass(frozen=True)
class StoredFile:
    """Stands in for `bytes` among a model's files, and is cheap to send to a worker."""

    uri: Uri
    checksum: str

    @classmethod
    def at(cls, uri: Uri) -> Self:
        return cls(uri, checksum_of(uri) or "")

    def __bytes__(self) -> bytes:
        return self.uri.read()

    def __len__(self) -> int:
        return self.uri.entry().size or 0


Content = bytes | StoredFile


def checksum(content: Content) -> str:
    return content.checksum if isinstance(content, StoredFile) else f"{key_of(content):016x}"


def checksum_of(file: Uri) -> str | None:
    """Return the `checksum` of a file of any size, or None if it is not a file."""
    digest = xxhash.xxh3_64()
    try:
        if not file.entry().is_file:
            return None
        with file.stream() as content:
            while block := content.read(2**20):
                digest.update(block)
    except FileNotFoundError:
        return None
    return f"{digest.intdigest() >> 1:016x}"


def opened(content: Content) -> pa.NativeFile:
    return content.uri.open() if isinstance(content, StoredFile) else pa.BufferReader(content)


def write(content: Content, file: Uri) -> None:
    with opened(content) as source, file.writing() as sink:
        shutil.copyfileobj(source, sink, 2**24)  # pyarrow's `upload` loses a write error.
