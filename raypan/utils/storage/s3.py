"""S3 through boto3, for the requests that pyarrow cannot make."""

from functools import cache
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_SMALL = 2**20
_CONNECTIONS = 64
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
        if error_code(error) not in _MISSING:
            _refusing.add(root)  # Such as a public bucket, which pyarrow reads without a key.
        return None


def error_code(error: Exception) -> str | None:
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
