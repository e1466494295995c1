"""Google Cloud Storage through its own client, for the request that pyarrow cannot make."""

from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit


def create_if_absent(root: str, path: str, content: bytes) -> bool:
    """False if the object exists. Any other failure is an `OSError`."""
    from google.api_core.exceptions import GoogleAPIError, PreconditionFailed
    from google.auth.exceptions import GoogleAuthError

    bucket, _, name = path.partition("/")
    try:
        _client(root).bucket(bucket).blob(name).upload_from_string(content, if_generation_match=0)
    except PreconditionFailed:
        return False
    except (GoogleAPIError, GoogleAuthError) as error:
        raise OSError(str(error)) from None
    return True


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
