"""A connection to an MLflow store."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from raypan.tracking.location import sqlite_file
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked, redacted

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# MLflow's own retries take minutes to report a mistyped address.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")

# Without it, MLflow's pages open on their view for language-model traces.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


class Unreachable(UserError):
    """The store did not answer, as opposed to refusing the request."""


@contextmanager
def exclusive(uri: str) -> Iterator[MlflowClient]:
    """A client. For a SQLite store it holds a file lock, so that jobs do not race to create it."""
    file = sqlite_file(uri)
    try:
        with FileLock(f"{file}.lock") if file else nullcontext():
            yield MlflowClient(uri, uri)
    except (MlflowException, SQLAlchemyError) as error:
        is_refusal = isinstance(error, MlflowException) and error.get_http_status_code() < 500
        message = f"MLflow at {redacted(uri)}: {masked(first_line(error))[:300]}"
        raise (UserError if is_refusal else Unreachable)(message) from None


def experiment_id(client: MlflowClient, name: str) -> str:
    """A deleted experiment blocks its name, so it is restored."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        file = sqlite_file(client.tracking_uri)
        artifacts = (file.parent / "mlartifacts").as_uri() if file else None
        with ignore_existing():
            client.create_experiment(name, artifacts, _KIND)
        experiment = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


@contextmanager
def ignore_existing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
