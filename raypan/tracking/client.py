"""A connection to an MLflow store."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from raypan.tracking.location import registry_of, sqlite_file
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked, redacted

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)

# Without it, MLflow's pages open on their view for language-model traces.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
FINGERPRINT = "raypan.model"  # A tag of each logged model, and of each registered version.


class Unreachable(UserError):
    """The store did not answer, as opposed to refusing the request."""


def connect(uri: str) -> MlflowClient:
    return MlflowClient(uri, registry_of(uri))


@contextmanager
def exclusive(uri: str) -> Iterator[MlflowClient]:
    """A client. For a SQLite store it holds a file lock, so that jobs do not race to create it."""
    files = {sqlite_file(each) for each in (uri, registry_of(uri) or uri)}
    try:
        with ExitStack() as locks:
            for file in sorted(filter(None, files)):
                locks.enter_context(FileLock(f"{file}.lock"))
            yield connect(uri)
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


def logged_models(client: MlflowClient, run: Run) -> Iterator[LoggedModel]:
    for output in run.outputs.model_outputs if run.outputs else ():
        with _ignore_missing():
            yield client.get_logged_model(output.model_id)


def logged_model(client: MlflowClient, run: str, fingerprint: str) -> LoggedModel | None:
    """None if this store has no such run, or the run logged no such model."""
    with _ignore_missing():
        for model in logged_models(client, client.get_run(run)):
            if model.tags.get(FINGERPRINT) == fingerprint:
                return model
    return None


@contextmanager
def _ignore_missing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.get_http_status_code() >= 500:
            raise


@contextmanager
def ignore_existing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
