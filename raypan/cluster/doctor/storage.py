"""The places that jobs read and write."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile, gettempdir

from raypan.cluster.doctor.finding import Fault
from raypan.utils.errors import UserError, first_line
from raypan.utils.storage.uri import Uri

_LEAST_FREE = 2**30
_S3 = {
    "NETWORK_CONNECTION": "start the S3 server, or correct AWS_ENDPOINT_URL",
    "NO_SUCH_BUCKET": "create the bucket, or correct its name",
    "": "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a key that may use this bucket."
    " For an instance's own role, set AWS_EC2_METADATA_DISABLED=false",
}


def readable(where: str) -> str:
    with _opened(where) as place:
        if not place.exists():
            raise Fault(f"{place}: no such file or folder", "correct the path, or mount its disk")
        if place.is_folder():
            return f"{place} can be read, and holds {len(place.files()):,} file(s)"
        place.open().close()
        return f"{place} can be read"


def writable(where: str) -> str:
    with _opened(where) as place:
        if place.is_local:
            return _on_disk(place, "free some space, or write elsewhere")
        probe = place / f".doctor-{uuid.uuid4().hex}"
        probe.write(b"")
        probe.remove()
        return f"{place} can be written to"


def temporary() -> str:
    """Ray's logs and spilled objects go here, and a checkpoint on its way to the output."""
    with _opened(gettempdir()) as place:
        return f"temporary folder {_on_disk(place, 'set TMPDIR to a larger disk')}"


def _on_disk(place: Uri, if_full: str) -> str:
    nearest = place
    while not nearest.exists():
        nearest = nearest.parent
    if not nearest.is_folder():
        raise Fault(f"{nearest} is a file, not a folder", "name a folder")
    TemporaryFile(dir=nearest.path).close()
    free = shutil.disk_usage(nearest.path).free
    if free < _LEAST_FREE:
        raise Fault(f"{place} has only {free / 2**20:.0f} MiB free", if_full)
    return f"{place} can be written to, with {free / 2**30:,.0f} GiB free"


@contextmanager
def _opened(where: str) -> Iterator[Uri]:
    try:
        yield Uri.of(where)
    except (OSError, UserError) as error:
        fix = "correct the path, or its permissions and credentials"
        if where.startswith("s3://"):
            fix = next(advice for code, advice in _S3.items() if code in str(error))
        raise Fault(f"{where}: {first_line(error)}", fix) from None
