"""S3 through boto3, for the requests that pyarrow cannot make."""

import time
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pyarrow.fs import FileType

_SMALL = 2**20
_CONNECTIONS, _TRIES = 64, 5
_MISSING = ("NoSuchKey", "NoSuchBucket")

_lock = Lock()
_refusing: set[str] = set()


def client(root: str, region: str | None) -> Any:
    """With the credentials and options that pyarrow takes from the same URI. Threads share it."""
    with _lock:
        return _client(root, region)


def small_object(root: str, region: str | None, path: str) -> bytes | None:
    """In one GET: pyarrow sends a HEAD first. None leaves the file, and its error, to pyarrow."""
    from botocore.exceptions import BotoCoreError, ClientError

    if root in _refusing:
        return None
    bucket, _, key = path.partition("/")
    try:
        found = client(root, region).get_object(Bucket=bucket, Key=key)
        with found["Body"]:
            return bytes(found["Body"].read()) if found["ContentLength"] <= _SMALL else None
    except (BotoCoreError, ClientError, ValueError) as error:
        if _code(error) not in _MISSING:
            _refusing.add(root)  # Such as a public bucket, which pyarrow reads without a key.
        return None


def create_if_absent(root: str, region: str | None, path: str, content: bytes) -> bool:
    """False if the object exists. Any other failure is an `OSError`."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = path.partition("/")
    for attempt in range(1, _TRIES + 1):
        try:
            client(root, region).put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            break
        except (BotoCoreError, ClientError) as error:
            if _code(error) == "PreconditionFailed":
                return False
            if _code(error) != "ConditionalRequestConflict" or attempt == _TRIES:
                raise OSError(str(error)) from None
            time.sleep(attempt)
    return True


def make_folder(root: str, region: str | None, path: str) -> None:
    """pyarrow looks at the bucket and at each parent first, which a role for one prefix may not."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = path.partition("/")
    try:
        if key:
            client(root, region).put_object(Bucket=bucket, Key=f"{key}/", Body=b"")
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from None


def type_by_listing(root: str, region: str | None, path: str) -> FileType | None:
    """For a key that a role may not ask about, but may list. None if it is a file, or unknown."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = path.partition("/")

    def first_under(prefix: str) -> list[str]:
        found = client(root, region).list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
        return [each["Key"] for each in found.get("Contents", ())]

    kind = None
    with suppress(BotoCoreError, ClientError):
        kind = FileType.Directory if first_under(f"{key}/") else FileType.NotFound
        if kind == FileType.NotFound and first_under(key) == [key]:
            return None
    return kind


def _code(error: Exception) -> str | None:
    return (getattr(error, "response", None) or {}).get("Error", {}).get("Code")


@cache
def _client(root: str, region: str | None) -> Any:
    import boto3
    from botocore.config import Config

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
        config=Config(max_pool_connections=_CONNECTIONS),
    )
