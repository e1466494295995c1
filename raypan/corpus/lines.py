"""Text files: whole, or the lines that start in a range of bytes."""

import codecs
import io
from collections.abc import Iterator
from functools import lru_cache

import pyarrow as pa

from raypan.corpus.records import MAX_RECORD_BYTES, TOO_LARGE
from raypan.errors import BadRecord, UserError
from raypan.stamps import stamp
from raypan.storage import Uri

COMPRESSIONS = (".gz", ".bz2", ".zst")
_BUFFER = 2**20
_COUNTED = 2**25


def is_seekable(uri: Uri, encoding: str) -> bool:
    return not uri.name.endswith(COMPRESSIONS) and codecs.lookup(encoding).name == "utf-8"


def wrong_encoding(encoding: str) -> str:
    return (
        f"this is not {encoding.upper()} text. Name its encoding with --encoding"
        " (in training, data.encoding), such as cp1252 or utf-16"
    )


def read_text(uri: Uri, encoding: str) -> str:
    """A whole file, without its BOM and with its line ends as they are."""
    try:
        with uri.fs.open_input_stream(uri.path) as stream:
            content = io.BufferedReader(stream, _BUFFER).read(MAX_RECORD_BYTES + 1)
    except OSError as error:
        raise BadRecord(f"cannot be read: {error}") from None
    if len(content) > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    return decode(content, encoding)


def decode(content: bytes, encoding: str = "utf-8") -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise BadRecord(wrong_encoding(encoding)) from None


def lines(uri: Uri, encoding: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Lines in UTF-8. One past the size limit is cut just above it, and its rest is skipped."""
    try:
        with io.BufferedReader(_open(uri, encoding, start), _BUFFER) as file:
            position = start - 1 + _skip_line(file, end) if start else 0
            while (end is None or position < end) and (line := file.readline(MAX_RECORD_BYTES + 1)):
                yield line
                position += len(line) + (0 if line.endswith(b"\n") else _skip_line(file, None))
    except UnicodeError:
        raise UserError(f"{uri}: {wrong_encoding(encoding)}") from None
    except OSError as error:
        raise UserError(f"{uri}: cannot be read: {error}") from None


def lines_before(uri: Uri, start: int) -> int:
    """How many lines start before a byte. It reads that far, so only messages use it."""
    if not start:
        return 0
    version, stop = stamp(uri), start - 1
    spans = ((at, min(_COUNTED, stop - at)) for at in range(0, stop, _COUNTED))
    return 1 + sum(_line_ends(uri, version, *span) for span in spans)


@lru_cache(maxsize=2**14)
def _line_ends(uri: Uri, version: str, start: int, size: int) -> int:
    with uri.fs.open_input_file(uri.path) as file:
        return bytes(file.read_at(size, start)).count(b"\n")


def _open(uri: Uri, encoding: str, start: int) -> pa.NativeFile:
    if not start:
        return pa.transcoding_input_stream(uri.fs.open_input_stream(uri.path), encoding, "utf-8")
    file = uri.fs.open_input_file(uri.path)
    file.seek(start - 1)
    return file


def _skip_line(file: io.BufferedReader, end: int | None) -> int:
    skipped = 0
    while (end is None or file.tell() < end) and (block := file.readline(_BUFFER)):
        skipped += len(block)
        if block.endswith(b"\n"):
            break
    return skipped
