"""MLflow's own pages, on loopback."""

import os
import sys
from typing import NoReturn

from raypan.tracking import location
from raypan.utils.errors import UserError
from raypan.utils.redaction import redacted


def serve(tracking_uri: str | None, port: int) -> NoReturn:
    """This process becomes the server."""
    uri = location.resolve(tracking_uri)
    if uri.startswith(("http://", "https://")):
        raise UserError(f"{redacted(uri)} is a server already: open it in a browser")
    if (file := location.sqlite_file(uri)) and not file.exists():
        raise UserError(f"there is no MLflow store at {file}. Name one with --tracking-uri")
    print(f"Open http://127.0.0.1:{port}", flush=True)
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, *options]
    os.execve(sys.executable, command, environment)
