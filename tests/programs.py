"""Other people's programs for the tests: installed once from conda-forge, and run as children."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from filelock import FileLock

from raypan.cluster import local

CHECKOUT = Path(__file__).parents[1]
_CACHE = CHECKOUT / ".programs"
_SECONDS_TO_START = 240


def installed(package):
    """The folder that holds a package and what it needs. Without micromamba, the test skips."""
    prefix = _CACHE / package.replace("=", "-")
    _CACHE.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"needs micromamba on the PATH, to install {package} from conda-forge")
            shutil.rmtree(prefix, ignore_errors=True)
            create = "micromamba", "create", "--yes", "--quiet", "--prefix", prefix
            subprocess.run(
                [*create, "--override-channels", "-c", "conda-forge", package], check=True
            )
            (prefix / "installed").touch()
    return prefix


@contextmanager
def running(command, log, ready, **options):
    """A server, from when `ready()` is true. It is stopped with all its descendants."""
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not ready():
            alive = server.poll() is None and time.monotonic() < deadline
            assert alive, f"{log} ends:\n{log.read_text()[-3000:]}"
            time.sleep(0.2)
        yield server
    finally:
        local.stop(server)


@contextmanager
def serving(handler):
    """The host and port of an HTTP server in this process, on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
