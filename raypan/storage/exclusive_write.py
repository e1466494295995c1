"""Creating a file only if it is absent, atomically, on a disk, on S3 or on Google Cloud Storage."""

import os
import uuid

from raypan.storage import gcs, s3
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line


def check_supported(place: Uri) -> None:
    if place.store not in ("", "s3", "gs"):
        raise UserError(f"{place}: a nightly output must be on a disk, on s3:// or on gs://")


def create_if_absent(file: Uri, content: bytes) -> bool:
    """Create the file whole, or return False if another writer was first."""
    is_made = _linked(file, content) if file.is_local else _put(file, content)
    return is_made or file.read() == content  # A retry, on NFS too, may meet its own first write.


def _linked(file: Uri, content: bytes) -> bool:
    draft = file.parent / f".{uuid.uuid4().hex}.draft"
    draft.write(content)
    try:
        with file.minding_space():
            os.link(draft.path, file.path)
    except FileExistsError:
        return False
    finally:
        draft.remove()
    return True


def _put(file: Uri, content: bytes) -> bool:
    try:
        if file.store == "s3":
            return s3.create_if_absent(file.root, file.fs.region, file.path, content)
        # Some imitations of Google's store ignore the condition.
        return not file.exists() and gcs.create_if_absent(file.root, file.path, content)
    except OSError as error:
        raise UserError(f"{file}: cannot be written: {first_line(error)}") from None
