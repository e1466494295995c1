"""A connection to an MLflow store."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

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


def is_refusal(error: BaseException) -> bool:
    """Return whether the store answered with a no, and is neither down nor overloaded."""
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 500
    return status < 500 and status != HTTPStatus.TOO_MANY_REQUESTS


def connect(uri: str) -> MlflowClient:
    return MlflowClient(uri, registry_of(uri))


@contextmanager
def exclusive(uri: str) -> Iterator[MlflowClient]:
    """Yield a client whose errors become `UserError`s.

    For a SQLite store it holds a file lock, so that jobs do not race to create it.
    """
    stores = dict.fromkeys([uri, registry_of(uri)])
    try:
        with ExitStack() as locks:
            for file in sorted(filter(None, map(sqlite_file, stores))):
                locks.enter_context(FileLock(f"{file}.lock"))
            yield connect(uri)
    except (MlflowException, SQLAlchemyError) as error:
        message = (
            f"MLflow at {' and '.join(map(redacted, stores))}: {masked(first_line(error))[:300]}"
        )
        raise (UserError if is_refusal(error) else Unreachable)(message) from None


def experiment_id(client: MlflowClient, name: str) -> str:
    """Find or create an experiment. A deleted one blocks its name, so it is restored."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        file = sqlite_file(client.tracking_uri)
        artifacts = (file.parent / "mlartifacts").as_uri() if file else None
        with ignore_existing():
            client.create_experiment(name, artifacts, _KIND)
        experiment = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage == "deleted":
        try:
            client.restore_experiment(experiment.experiment_id)
        except MlflowException as error:
            if not is_refusal(error):
                raise
            raise UserError(
                f"MLflow's experiment {name} is deleted, and this user may not restore it."
                " Name another with tracking.experiment or --experiment"
            ) from None
    return str(experiment.experiment_id)


def reopen_run(client: MlflowClient, run: str) -> None:
    """Mark a run as running. Only a deleted one is restored, which takes the right to delete."""
    if client.get_run(run).info.lifecycle_stage == "deleted":
        client.restore_run(run)
    client.update_run(run, "RUNNING")


def logged_models(client: MlflowClient, run: Run) -> Iterator[LoggedModel]:
    for output in run.outputs.model_outputs if run.outputs else ():
        with ignore_refusal():
            yield client.get_logged_model(output.model_id)


def logged_model(client: MlflowClient, run: str, fingerprint: str) -> LoggedModel | None:
    """Return the model that a run logged, or None if the store shows no such run or model."""
    with ignore_refusal():
        for model in logged_models(client, client.get_run(run)):
            if model.tags.get(FINGERPRINT) == fingerprint:
                return model
    return None


def logged_beside(client: MlflowClient, run: str, fingerprint: str) -> LoggedModel | None:
    """Return the model as any run of this run's experiment logged it, such as `register`'s."""
    with ignore_refusal():
        experiment = client.get_run(run).info.experiment_id
        found = client.search_logged_models([experiment], f"tags.`{FINGERPRINT}` = '{fingerprint}'")
        return next((model for model in found if model.status == "READY"), None)
    return None


@contextmanager
def ignore_refusal() -> Iterator[None]:
    """Skip a block that asks for what is missing, or hidden from this user."""
    try:
        yield
    except MlflowException as error:
        if not is_refusal(error):
            raise


@contextmanager
def ignore_existing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
            raise
