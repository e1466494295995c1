"""Text files: whole, or the lines that start in a range of bytes."""

import codecs
import io
import math
import posixpath
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa

from raypan.storage.archives import Member
from raypan.storage.stamps import stamp
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

MAX_RECORD_BYTES = 64 * 2**20
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
LONGEST_SKIPPED = 256 * 2**20  # Past this, finding where a line ends is not worth the wait.
_BUFFER = 2**20
_COUNTED = 2**25
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def is_seekable(uri: Uri, encoding: str) -> bool:
    is_packed = isinstance(uri, Member) or unpacked_name(uri.name) != uri.name
    return not is_packed and codecs.lookup(encoding).name == "utf-8"


def unpacked_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(tuple(_CODECS)) else name


def stem(path: str) -> str:
    """Return a file's name without its folder, its compression or its extension."""
    return posixpath.splitext(posixpath.basename(unpacked_name(path)))[0]


@contextmanager
def reading(uri: Uri, encoding: str = "utf-8") -> Iterator[None]:
    """Turn a failure to read or decode a file into a `UserError` that names it."""
    try:
        yield
    except UnicodeError:
        raise UserError.of_file(uri, _wrong_encoding(encoding)) from None
    except OSError as error:
        raise UserError.of_file(uri, f"cannot be read: {error}") from None


def unpacked(uri: Uri) -> pa.NativeFile:
    """Open a file and decompress it."""
    codec = _CODECS.get(uri.name[len(unpacked_name(uri.name)) :].lower())
    stream = uri.stream()
    return pa.CompressedInputStream(stream, codec) if codec else stream


def first_bytes(uri: Uri, most: int) -> bytes:
    """Return up to `most` decompressed bytes, without reserving memory for that many."""
    blocks = []
    with unpacked(uri) as stream:
        while most > 0 and (block := stream.read(min(most, _BUFFER))):
            blocks.append(block)
            most -= len(block)
    return b"".join(blocks)


def beginning(uri: Uri, encoding: str) -> str:
    """Return enough of a text file to tell what it holds."""
    with reading(uri, encoding):
        start = first_bytes(uri, 2**12)
        return codecs.getincrementaldecoder(encoding)().decode(start).removeprefix("\ufeff")


def are_alike(first: Uri, second: Uri) -> bool:
    """Tell whether two files decompress to the same bytes. An unreadable one matches none."""
    with suppress(OSError), unpacked(first) as one, unpacked(second) as other:
        while (block := one.read(_BUFFER)) == other.read(_BUFFER):
            if not block:
                return True
    return False


def _wrong_encoding(encoding: str) -> str:
    return (
        f"this is not {encoding.upper()} text. Save it as UTF-8, or name the encoding of all the"
        " input's files with --encoding (in training, data.encoding), such as cp1252 or utf-16-le"
    )


def read_text(uri: Uri, encoding: str) -> str:
    """Read a whole file, without its BOM and with its line ends as they are."""
    try:
        content = first_bytes(uri, MAX_RECORD_BYTES + 1)
    except OSError as error:
        raise BadRecord(f"cannot be read: {error}") from None
    if len(content) > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    return decode_file(content, encoding)


def read_json(uri: Uri) -> Any:
    """Parse a small JSON file, which may be compressed."""
    return uri.read_json(first_bytes(uri, sys.maxsize))


def decode(content: bytes, encoding: str = "utf-8") -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise BadRecord(_wrong_encoding(encoding)) from None


def decode_file(content: bytes, encoding: str) -> str:
    """Decode a whole file in `encoding`, unless its byte-order mark declares another."""
    encoding = _declared(content) or encoding
    try:
        return codecs.getincrementaldecoder(encoding)().decode(content, True).removeprefix("\ufeff")
    except UnicodeError:
        raise BadRecord(_wrong_encoding(encoding)) from None


def encoding_of(uri: Uri, encoding: str) -> str:
    """Return the encoding that a file's byte-order mark declares, or else `encoding`."""
    with reading(uri):
        return _declared(first_bytes(uri, len(codecs.BOM_UTF32))) or encoding


def _declared(content: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)


def lines(uri: Uri, encoding: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yield the lines as UTF-8. One past the size limit is cut just above it."""
    with reading(uri, encoding), io.BufferedReader(_open(uri, encoding, start), _BUFFER) as file:
        position = start - 1 + _skip_line(file, (end or math.inf) - start + 1) if start else 0
        while (end is None or position < end) and (line := file.readline(MAX_RECORD_BYTES + 1)):
            yield line
            position += len(line)
            if not line.endswith(b"\n"):
                position += (skipped := _skip_line(file, LONGEST_SKIPPED))
                if skipped >= LONGEST_SKIPPED:
                    cause = f"has a line of over {LONGEST_SKIPPED >> 20} MiB: {TOO_LARGE}"
                    raise UserError.of_file(uri, cause)


def lines_before(uri: Uri, start: int) -> int:
    """Count the lines that start before a byte. It reads that far, so only messages use it."""
    if not start:
        return 0
    version, stop = stamp(uri), start - 1
    spans = ((at, min(_COUNTED, stop - at)) for at in range(0, stop, _COUNTED))
    return 1 + sum(_line_ends(uri, version, *span) for span in spans)


@lru_cache(maxsize=2**14)
def _line_ends(uri: Uri, version: str, start: int, size: int) -> int:
    with uri.open() as file:
        return bytes(file.read_at(size, start)).count(b"\n")


def _open(uri: Uri, encoding: str, start: int) -> pa.NativeFile:
    if not start:
        return pa.transcoding_input_stream(unpacked(uri), encoding, "utf-8")
    file = uri.open()
    file.seek(start - 1)
    return file


def _skip_line(file: io.BufferedReader, most: float) -> int:
    skipped = 0
    while skipped < most and (block := file.readline(_BUFFER)):
        skipped += len(block)
        if block.endswith(b"\n"):
            break
    return skipped
