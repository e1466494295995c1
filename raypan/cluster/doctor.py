"""`raypan doctor`: checks of the GPU, the Ray cluster, the MLflow store and storage.

A check returns what it found, or raises a `Fault`. It starts nothing, and contacts only what the
user has named.
"""

import multiprocessing
import os
import shutil
import socket
import sqlite3
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from urllib.parse import urlsplit

from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked

_TIMEOUT = 3  # Seconds for a service to answer.
_STORE = "MLFLOW_TRACKING_URI or --tracking-uri"
_LEAST_FREE = 2**30
_S3_FIXES = {
    "NETWORK_CONNECTION": "start the S3 server, or correct AWS_ENDPOINT_URL",
    "NO_SUCH_BUCKET": "create the bucket, or correct its name",
    "": "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a key that may list, read, write and"
    " delete here, or give the machine such a role",
}


class Fault(Exception):
    """Says what a check found wrong, and how to mend it."""

    def __init__(self, found: str, fix: str) -> None:
        super().__init__(found, fix)
        self.found, self.fix = found, fix


@dataclass(frozen=True)
class Finding:
    """Holds the outcome of one check."""

    subject: str
    found: str
    fix: str | None = None  # Only a fault has one.

    def __str__(self) -> str:
        line = f"{'FAULT' if self.fix else 'ok':6}{self.subject:10}{self.found}"
        return f"{line}\n{'':16}Fix: {self.fix}" if self.fix else line


def _reach(uri: str, fix: str) -> None:
    """Try the port first, because client libraries retry a closed one for minutes."""
    parts = urlsplit(uri)
    try:
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        port = None
    if not parts.hostname or not port:
        raise Fault(f"{uri} does not name a host and a port", fix)
    try:
        socket.create_connection((parts.hostname, port), _TIMEOUT).close()
    except OSError as error:
        raise Fault(f"{uri} does not answer: {error.strerror or error}", fix) from None


def examine(
    inputs: Sequence[str], outputs: Sequence[str], tracking_uri: str | None, seconds: float
) -> list[Finding]:
    """Run the checks in parallel, in processes that can be killed if a library hangs."""
    checks: list[tuple[str, Callable[[], str]]] = [
        ("GPU", check_gpu),
        ("cluster", check_cluster),
        ("tracking", partial(check_tracking, tracking_uri)),
        *(("storage", partial(check_readable, each)) for each in inputs),
        *(("storage", partial(check_writable, each)) for each in outputs),
        ("storage", check_temporary),
    ]
    deadline, findings = time.monotonic() + seconds, []
    with multiprocessing.get_context("spawn").Pool(min(len(checks), 16), _silence) as pool:
        running = [(subject, pool.apply_async(_outcome, [check])) for subject, check in checks]
        for subject, outcome in running:
            try:
                found, fix = outcome.get(max(deadline - time.monotonic(), 0))
            except multiprocessing.TimeoutError:
                found = f"no result in {seconds:g} seconds"
                fix = "check its address and any firewall. On a slow machine, raise --timeout"
            findings.append(Finding(subject, masked(found), fix and masked(fix)))
    return findings


def _silence() -> None:
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _outcome(check: Callable[[], str]) -> tuple[str, str | None]:
    try:
        return check(), None
    except Fault as fault:
        return fault.found, fault.fix
    except ImportError as error:
        return first_line(error), "pip install 'raypan[services]', or else the package named here"
    except Exception as error:
        return first_line(error), "mend the setting or the service that this message names"


def check_gpu() -> str:
    import torch

    if torch.cuda.is_available():
        try:
            (torch.ones(1, device="cuda") + 1).item()
        except RuntimeError as error:
            fix = "free the GPU's memory, or install a build of torch that supports this GPU"
            raise Fault(first_line(error), fix) from None
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return ", ".join(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)" for card in cards)
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return "hidden by CUDA_VISIBLE_DEVICES: jobs on this machine use the CPU"
    if not shutil.which("nvidia-smi"):
        return "none: jobs on this machine use the CPU"
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    if listed.returncode:
        said = (listed.stdout + listed.stderr).strip().partition("\n")[0]
        fix = "reload NVIDIA's driver, or start the container with --gpus all"
        raise Fault(f"nvidia-smi fails: {said}", f"{fix}. For the CPU, set CUDA_VISIBLE_DEVICES=-1")
    if not torch.version.cuda:
        fix = f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]}"
        raise Fault(f"there is a GPU, but torch {torch.__version__} is built without CUDA", fix)
    fix = f"install a driver for CUDA {torch.version.cuda}, or a torch for this driver"
    if visible:
        fix = f"check CUDA_VISIBLE_DEVICES={visible}, or {fix}"
    raise Fault(f"there is a GPU, but torch {torch.__version__} cannot use it", fix)


def check_cluster() -> str:
    address, jobs = os.environ.get("RAY_ADDRESS"), os.environ.get("RAY_API_SERVER_ADDRESS")
    if address and address.startswith(("http://", "https://")):
        address, jobs = None, jobs or address
    found = [ask(each) for ask, each in ((_head, address), (_job_server, jobs)) if each]
    return "; ".join(found) or "RAY_ADDRESS is not set: a command starts a Ray of its own"


def _head(address: str) -> str:
    import ray
    from ray._private.services import canonicalize_bootstrap_address

    fix = "set RAY_ADDRESS to the head's HOST:6379, or unset it to run on this machine"
    if "://" in address:
        raise Fault(f"RAY_ADDRESS={address}: raypan does not run through Ray Client", fix)
    if address == "local":
        return "RAY_ADDRESS=local: a command starts a Ray of its own"
    try:
        address = canonicalize_bootstrap_address(address) if address == "auto" else address
    except ConnectionError:
        raise Fault("RAY_ADDRESS=auto, but no Ray runs on this machine", fix) from None
    _reach(f"tcp://{address}", fix)
    try:
        head = ray._raylet.GcsClient(address=address)
        nodes = head.get_all_node_info(timeout=_TIMEOUT).values()
    except ray.exceptions.AuthenticationError:
        raise _token_fault(address) from None
    except ray.exceptions.RayError as error:
        raise Fault(f"{address} is no Ray head: {first_line(error)}", fix) from None
    alive = [node.resources_total for node in nodes if node.state == node.ALIVE]
    return f"Ray at {address} has {_size(alive)}"


def _token_fault(address: str) -> Fault:
    fix = "set RAY_AUTH_TOKEN to what `ray get-auth-token` prints on the head node"
    return Fault(f"Ray at {address} refuses this token, or the lack of one", fix)


def _size(nodes: Sequence[Mapping[str, float]]) -> str:
    cpus, gpus = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
    if not cpus:
        raise Fault("no node has a CPU to read the input on", "start a node with --num-cpus=1")
    return f"{len(nodes)} node(s), {cpus:g} CPUs and {gpus:g} GPUs"


def _job_server(address: str) -> str:
    import ray
    from ray.job_submission import JobSubmissionClient

    fix = "name the head's dashboard, http://HOST:8265. On Kubernetes, forward that port first"
    _reach(address, fix)
    try:
        JobSubmissionClient(address)
    except ray.exceptions.AuthenticationError:
        raise _token_fault(address) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise Fault(f"{address} takes no jobs: {first_line(error)}", fix) from None
    return f"Ray at {address} takes jobs"


def check_tracking(given: str | None) -> str:
    """Check the MLflow store, and open a database without the client that would migrate it."""
    uri = location.resolve(given)
    if file := location.sqlite_file(uri):
        return _sqlite_store(file)
    if uri.startswith(("postgresql", "mysql", "mssql")):
        return _database_store(uri)
    return _tracking_server(uri)


def _sqlite_store(file: Path) -> str:
    check_writable(str(file.parent))
    if not file.exists():
        return f"the first job will create {file}"
    if not os.access(file, os.R_OK | os.W_OK):
        raise Fault(f"{file} cannot be written to", f"change its permissions, or {_STORE}")
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", _TIMEOUT, uri=True)) as db:
            (runs,) = db.execute("SELECT count(*) FROM runs").fetchone()
    except sqlite3.Error as error:
        raise Fault(f"{file} is no MLflow store: {error}", f"move it, or change {_STORE}") from None
    return f"{file} holds {runs:,} run(s)"


def _database_store(uri: str) -> str:
    import sqlalchemy

    try:
        sqlalchemy.create_engine(uri).connect().close()
    except sqlalchemy.exc.SQLAlchemyError as error:
        fix = f"start the database, or correct the address and password in {_STORE}"
        raise Fault(f"{uri}: {first_line(error)}", fix) from None
    return f"{uri} accepts connections"


def _tracking_server(uri: str) -> str:
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_TIMEOUT)
    from mlflow import MlflowException

    from raypan.tracking.client import connect

    try:
        connect(uri).search_experiments(max_results=1)
    except MlflowException as error:
        if "Host header" in str(error):
            fix = "add this host and port to `mlflow server --allowed-hosts`"
            raise Fault(f"MLflow at {uri} refuses to be called by this name", fix) from None
        if error.get_http_status_code() in (401, 403):
            fix = "set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD"
            raise Fault(f"MLflow at {uri} refuses these credentials", fix) from None
        fix = f"start `mlflow server` there, or correct {_STORE}"
        raise Fault(f"no MLflow server answers at {uri}", fix) from None
    return f"MLflow answers at {uri}"


def check_readable(where: str) -> str:
    with _opened(where) as place:
        if not place.exists():
            raise Fault(f"{place}: no such file or folder", "correct the path, or mount its disk")
        if place.is_folder():
            return f"{place} can be read, and holds {len(place.files()):,} file(s)"
        place.open().close()
        return f"{place} can be read"


def check_writable(where: str) -> str:
    with _opened(where) as place:
        if place.is_local:
            return _on_disk(place, "free some space, or write elsewhere")
        probe = place / f".doctor-{uuid.uuid4().hex}"
        probe.write(b"")
        try:
            probe.read()
            place.children()
        finally:
            probe.remove()
        return f"{place} can be written to"


def check_temporary() -> str:
    """Check the folder for Ray's logs and spilled objects, and for checkpoints on their way."""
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
            fix = next(advice for code, advice in _S3_FIXES.items() if code in str(error))
        raise Fault(f"{where}: {first_line(error)}", fix) from None
