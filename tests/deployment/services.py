"""PostgreSQL, and an MLflow server on it and on S3."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from tests import programs, s3
from tests.deployment import POSTGRESQL
from tests.nodes import SWITCH

_NOT_ROOT = "unshare", "--map-user=1000", "--map-group=1000"  # PostgreSQL refuses to run as root.


@contextmanager
def postgresql(folder):
    """Yields the variables that lead MLflow to it."""
    tools, password = programs.installed(POSTGRESQL) / "bin", secrets.token_hex(16)
    (folder / "password").write_text(password)
    options = "--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"
    create = [*_NOT_ROOT, tools / "initdb", *options, "--encoding=UTF8", "data"]
    subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    command = [*_NOT_ROOT, tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
    log = folder / "postgresql.log"

    def ready():
        return not subprocess.run([tools / "pg_isready", "--quiet", "--host=127.0.0.1"]).returncode

    with programs.running(command, log, ready, cwd=folder):
        uri = "postgresql+psycopg2://mlflow@127.0.0.1/postgres"
        yield {"MLFLOW_BACKEND_STORE_URI": uri, "PGPASSWORD": password}


@contextmanager
def mlflow_server(folder, database, storage):
    """Yields the tracking URI."""
    uri = f"http://{SWITCH}:5000"
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--workers=1"),
        *(f"--host={SWITCH}", f"--allowed-hosts={SWITCH}:5000"),
        f"--artifacts-destination=s3://{s3.BUCKET}/mlflow",
    ]
    own = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def ready():
        with suppress(OSError), urlopen(f"{uri}/health", timeout=5):
            return True

    options = {"cwd": folder, "env": os.environ | database | storage | own}
    with programs.running(command, folder / "mlflow.log", ready, **options):
        yield uri
