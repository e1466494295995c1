"""S3 through boto3, for the requests that pyarrow cannot make."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pyarrow.fs import FileType

_TRIES = 5
_ERRORS = {"PreconditionFailed": FileExistsError, "ConditionalRequestConflict": BlockingIOError}
_lock = Lock()


def create_if_absent(root: str, region: str | None, path: str, content: bytes) -> bool:
    """Create the object, or return False if it exists."""
    for attempt in range(1, _TRIES + 1):
        try:
            with _object(root, region, path) as (client, bucket, key):
                client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            break
        except FileExistsError:
            return False
        except BlockingIOError:
            if attempt == _TRIES:
                raise
            time.sleep(attempt)
    return True


def make_folder(root: str, region: str | None, path: str) -> None:
    """Mark a folder. pyarrow looks at its parents first, which a role for one prefix may not."""
    with _object(root, region, path) as (client, bucket, key):
        if key:
            client.put_object(Bucket=bucket, Key=f"{key}/", Body=b"")


def type_by_listing(root: str, region: str | None, path: str) -> FileType | None:
    """Return the type of a key that a role may only list, or None if it is a file or unknown."""
    kind = None
    with suppress(OSError), _object(root, region, path) as (client, bucket, key):

        def first_under(prefix: str) -> list[str]:
            found = client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
            return [each["Key"] for each in found.get("Contents", ())]

        kind = FileType.Directory if first_under(f"{key}/") else FileType.NotFound
        if kind == FileType.NotFound and first_under(key) == [key]:
            return None
    return kind


@contextmanager
def _object(root: str, region: str | None, path: str) -> Iterator[tuple[Any, str, str]]:
    """Yield a client, the bucket and the key. A failure is an `OSError`, as it is in pyarrow."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = path.partition("/")
    try:
        with _lock:
            client = _client(root, region)
        yield client, bucket, key
    except (BotoCoreError, ClientError) as error:
        code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
        raise _ERRORS.get(code, OSError)(str(error)) from None


@cache
def _client(root: str, region: str | None) -> Any:
    """Use the credentials and options that pyarrow takes from the same URI."""
    import boto3

    parts = urlsplit(root)
    options = dict(parse_qsl(parts.query))
    endpoint = options.get("endpoint_override")
    if endpoint and "://" not in endpoint:
        endpoint = f"{options.get('scheme', 'https')}://{endpoint}"
    return boto3.Session().client(
        "s3",
        region_name=region or None,
        endpoint_url=endpoint,
        aws_access_key_id=parts.username and unquote(parts.username),
        aws_secret_access_key=parts.password and unquote(parts.password),
    )
