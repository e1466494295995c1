"""Creating a file only if it is absent, atomically, on a disk or on S3."""

import os
import time
import uuid
from urllib.parse import urlsplit

from raypan.utils.errors import UserError, first_line
from raypan.utils.storage import s3
from raypan.utils.storage.uri import Uri

_TRIES = 5


def check_supported(place: Uri) -> None:
    if not place.is_local and urlsplit(place.root).scheme != "s3":
        raise UserError(f"{place}: a nightly output must be on a disk or on S3")


def create_if_absent(file: Uri, content: bytes) -> bool:
    """False if another writer was first. The file appears whole."""
    return _linked(file, content) if file.is_local else _put(file, content)


def _linked(file: Uri, content: bytes) -> bool:
    draft = file.parent / f".{uuid.uuid4().hex}"
    draft.write(content)
    try:
        with file.minding_space():
            os.link(draft.path, file.path)
    except FileExistsError:
        return file.read() == content  # NFS also raises this when it retries a successful link.
    finally:
        draft.remove()
    return True


def _put(file: Uri, content: bytes) -> bool:
    """pyarrow has no conditional PUT."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = file.path.partition("/")
    for attempt in range(1, _TRIES + 1):
        try:
            client = s3.client(file.root, file.fs.region)
            client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            break
        except (BotoCoreError, ClientError) as error:
            code = s3.error_code(error)
            if code == "PreconditionFailed":
                return file.read() == content  # A retry may have hit its own first write.
            if code != "ConditionalRequestConflict" or attempt == _TRIES:
                raise UserError(f"{file}: cannot be written: {first_line(error)}") from None
            time.sleep(attempt)
    return True
