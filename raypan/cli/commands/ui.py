"""`raypan ui`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import NoReturn

from raypan.cli import flags
from raypan.utils.errors import UserError

PURPOSE = "serve MLflow's pages on this machine"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tracking(parser)
    parser.add_argument("--port", type=flags.count, default=5000)


def run(arguments: Namespace) -> NoReturn:
    """This process becomes MLflow's server, on loopback."""
    from raypan.tracking import location
    from raypan.utils.redaction import redacted

    uri, port = location.existing(arguments.tracking_uri), arguments.port
    if uri.lower().startswith(("http://", "https://", "databricks", "arn:")):
        raise UserError(f"{redacted(uri)} is a server already: open it in a browser")
    print(f"Open http://127.0.0.1:{port}/#{_first_page(uri)}", flush=True)
    flags = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    flags += ["--registry-store-uri", location.registry_of(uri) or uri]
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, *flags]
    os.execve(sys.executable, command, environment)


def _first_page(uri: str) -> str:
    """The runs of the newest experiment. Left alone, MLflow opens its view for language models."""
    from raypan.tracking.client import exclusive

    with exclusive(uri) as client:
        newest = client.search_experiments(max_results=1, order_by=["last_update_time DESC"])
    page = f"/experiments/{newest[0].experiment_id}/runs" if newest else "/experiments"
    return f"{page}?workflowType=machine_learning"
