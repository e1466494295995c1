"""`raypan ui`."""

import logging
import os
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from raypan.cli import flags
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

PURPOSE = "serve MLflow's pages on this machine"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tracking(parser)
    parser.add_argument("--port", type=flags.count, default=5000)


def run(arguments: Namespace) -> int:
    """Run MLflow's server on loopback, and print its address once it answers."""
    from raypan.tracking import location
    from raypan.utils.redaction import redacted

    uri, port = location.existing(arguments.tracking_uri), arguments.port
    if uri.lower().startswith(("http://", "https://", "databricks", "arn:")):
        raise UserError(f"{redacted(uri)} is a server already: open it in a browser")
    _check_free(port)
    log.info("Starting MLflow's server")
    page = _first_page(uri)
    options = "--host=127.0.0.1", f"--port={port}", "--workers=1", "--no-serve-artifacts"
    # A URI may hold a password, which a command line would show to every user of the machine.
    stores = {
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_REGISTRY_STORE_URI": location.registry_of(uri),
    }
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ, **stores}
    command = sys.executable, "-m", "mlflow", "server", *options
    with subprocess.Popen(command, env=environment, stdout=sys.__stderr__) as server:
        try:
            while not _answers(port):
                if server.poll() is not None:
                    raise UserError("MLflow's server did not start: its log is above")
                time.sleep(0.25)
            print(f"Open http://127.0.0.1:{port}/#{page}", flush=True)
            return server.wait()
        finally:
            server.terminate()


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "no such port"
        raise UserError(f"--port {port}: {cause}. Choose another") from None


def _answers(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("GET", "/api/2.0/mlflow/experiments/search?max_results=1")
        return bool(connection.getresponse().read())
    return False


def _first_page(uri: str) -> str:
    """Return the page of the newest experiment's runs. MLflow's own choice is its GenAI view."""
    from raypan.tracking.client import exclusive

    with exclusive(uri) as client:
        newest = client.search_experiments(max_results=1, order_by=["last_update_time DESC"])
    page = f"/experiments/{newest[0].experiment_id}/runs" if newest else "/experiments"
    return f"{page}?workflowType=machine_learning"
