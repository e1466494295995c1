"""Google Cloud Storage through its own client, for the requests that pyarrow cannot make."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit


class RangeReader(io.RawIOBase):
    """Reads an object in ranges. pyarrow would hold a request for all of it open."""

    def __init__(self, root: str, path: str, size: int) -> None:
        self._place, self._size, self._position = (root, path), size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        content = read_range(*self._place, start, stop)
        self._position += len(content)
        return content


def read_range(root: str, path: str, start: int, stop: int) -> bytes:
    """Return an object's bytes from `start` to `stop`."""
    if stop <= start:
        return b""
    with _blob(root, path) as blob:
        content = blob.download_as_bytes(None, start, stop - 1, raw_download=True, checksum=None)
    return bytes(content)


def create_if_absent(root: str, path: str, content: bytes) -> bool:
    """Create the object, or return False if it exists."""
    from google.api_core.exceptions import PreconditionFailed

    with _blob(root, path) as blob:
        try:
            blob.upload_from_string(content, if_generation_match=0)
        except PreconditionFailed:
            return False
    return True


def make_folder(root: str, path: str) -> None:
    """Mark a folder. pyarrow looks at the bucket first, which a role for objects alone may not."""
    if "/" in path:
        with _blob(root, f"{path}/") as blob:
            blob.upload_from_string(b"")


@contextmanager
def _blob(root: str, path: str) -> Iterator[Any]:
    """A failure is an `OSError`, as it is in pyarrow."""
    from google.api_core.exceptions import GoogleAPIError, NotFound
    from google.auth.exceptions import GoogleAuthError

    bucket, _, name = path.partition("/")
    try:
        yield _client(root).bucket(bucket).blob(name)
    except (GoogleAPIError, GoogleAuthError) as error:
        kind = FileNotFoundError if isinstance(error, NotFound) else OSError
        raise kind(f"gs://{path}: {error}") from None


@cache
def _client(root: str) -> Any:
    """With the credentials and options that pyarrow takes from the same URI."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.storage import Client

    parts = urlsplit(root)
    options, endpoint = dict(parse_qsl(parts.query)), {}
    if host := options.get("endpoint_override"):
        endpoint["api_endpoint"] = f"{options.get('scheme', 'https')}://{host}"
    credentials = AnonymousCredentials() if parts.username == "anonymous" else None
    return Client(None, credentials, client_options=endpoint)
