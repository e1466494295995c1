"""MLflow's model registry: registering and downloading versions, and moving aliases."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion

from raypan.config.settings import is_reserved_alias
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.tracking.client import (
    FINGERPRINT,
    exclusive,
    ignore_existing,
    ignore_refusal,
    logged_model,
    logged_models,
)
from raypan.tracking.location import check_registrable, registry_of, uses_unity_catalog
from raypan.tracking.run import Run
from raypan.utils.environment import variables
from raypan.utils.errors import UserError, disk_full, first_line
from raypan.utils.redaction import masked

log = logging.getLogger(__name__)

_ARTIFACT = "model"
_STATUS = "raypan.status"
_MOST_REMEMBERED = 100
_PAGE = 100


def register(
    run: Run,
    predictor: Predictor,
    name: str,
    alias: str | None,
    status: str,
    measures: Mapping[str, float] | None = None,
) -> str | None:
    """Log the model in its run as a version of `name`, and return its URI.

    After a failure it warns and returns None. The run gets the `measures` either way.
    """
    try:
        return f"models:/{name}/{add_version(run, predictor, name, status, measures or {}, alias)}"
    except UserError as error:
        log.warning(f"the model is written, but {error}. The same command registers it")
        return None


def add_version(
    run: Run,
    predictor: Predictor,
    name: str,
    status: str,
    measures: Mapping[str, float],
    alias: str | None = None,
) -> str:
    """Log the model in its run as a version of `name`, and return the version's number."""
    cause, tags, model_id = "MLflow takes no results", {_STATUS: status}, None
    try:
        check_registrable(run.uri, name, alias)
        if run.flush():
            tags[FINGERPRINT] = predictor.fingerprint()
            model = logged_model(run.client, run.id, tags[FINGERPRINT])
            model = model or _log(run, predictor, tags)
            version, model_id = _register(run, model, name, alias, tags), model.model_id
            return version
    except Exception as error:  # Each store and artifact store has errors of its own.
        cause = masked(first_line(error))
    finally:
        run.metrics(measures, model_id=model_id)
    raise UserError(f"not registered: {cause}")


def version_of(uri: str, name: str, predictor: Predictor) -> str | None:
    """Return the number of the newest version of `name` that is this model, if there is one."""
    wanted = {FINGERPRINT: predictor.fingerprint(), _STATUS: predictor.metadata.status}
    query = f"tags.`{FINGERPRINT}` = '{wanted[FINGERPRINT]}'"
    query = f"name = '{name}'" if uses_unity_catalog(uri) else query
    with exclusive(uri) as client:
        found = _search(client, query) if _exists(client, name) else ()
        numbers = [int(e.version) for e in found if (e.name, e.status) == (name, "READY")]
        for number in map(str, sorted(numbers, reverse=True)):
            tags = client.get_model_version(name, number).tags
            if all(tags.get(_tag_key(uri, key)) == value for key, value in wanted.items()):
                return number
    return None


def _register(
    run: Run, model: LoggedModel, name: str, alias: str | None, tags: dict[str, str]
) -> str:
    """Create the model's version, unless an earlier attempt did, and return its number."""
    with exclusive(run.uri) as client, _as_default_store(run.uri):
        if not _exists(client, name):  # A user may add versions without the right to create models.
            with ignore_existing():
                client.create_registered_model(name)
        source, model_id = model.artifact_location, model.model_id
        if uses_unity_catalog(run.uri) and source.startswith("file://"):
            # Given the URI or the id, MLflow takes the folder for its own copy, and deletes it.
            source, model_id = Uri.of(source).path, None
        for version in _versions_of_run(client, name, run.id):
            if version.source == source and version.status == "READY":
                break
        else:
            tags = {_tag_key(run.uri, key): value for key, value in tags.items()}
            version = client.create_model_version(name, source, run.id, tags, model_id=model_id)
        if alias:
            client.set_registered_model_alias(name, alias, version.version)
    return str(version.version)


def _as_default_store(uri: str) -> AbstractContextManager[None]:
    """Name the store in the environment, where Unity Catalog's client looks for it."""
    return variables({"MLFLOW_TRACKING_URI": uri} if uses_unity_catalog(uri) else {})


def _exists(client: MlflowClient, name: str) -> bool:
    with ignore_refusal():
        return bool(client.get_registered_model(name))
    return False


def _versions_of_run(client: MlflowClient, name: str, run: str) -> Iterable[ModelVersion]:
    if uses_unity_catalog(client.tracking_uri):  # It searches by name alone.
        return (each for each in _search(client, f"name = '{name}'") if each.run_id == run)
    return (each for each in _search(client, f"run_id = '{run}'") if each.name == name)


def _latest(client: MlflowClient, name: str) -> str:
    if uses_unity_catalog(client.tracking_uri):  # It leaves `latest_versions` empty.
        found = [each for each in _search(client, f"name = '{name}'") if each.status == "READY"]
    else:
        found = client.get_registered_model(name).latest_versions
    return str(max((int(each.version) for each in found), default=1))


def _search(client: MlflowClient, query: str) -> Iterator[ModelVersion]:
    page = client.search_model_versions(query, _PAGE)
    yield from page
    while page.token:
        page = client.search_model_versions(query, _PAGE, page_token=page.token)
        yield from page


def _tag_key(uri: str, key: str) -> str:
    """Spell a version's tag for this registry. Unity Catalog allows no dot or hyphen in a key."""
    return re.sub(r"[.-]", "_", key) if uses_unity_catalog(uri) else key


def _log(run: Run, predictor: Predictor, tags: dict[str, str]) -> LoggedModel:
    """Upload the model, and make it the run's output once it is whole."""
    from raypan.tracking import serving

    client, logged = run.client, run.client.get_run(run.id)
    model = client.create_logged_model(
        logged.info.experiment_id, _ARTIFACT, run.id, tags, logged.data.params
    )
    try:
        with TemporaryDirectory(prefix="raypan-") as scratch:
            serving.save(predictor, Path(scratch, _ARTIFACT), run.id, model.model_id)
            client.log_model_artifacts(model.model_id, str(Path(scratch, _ARTIFACT)))
        client.finalize_logged_model(model.model_id, "READY")
        client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
    except BaseException:
        with suppress(Exception):
            client.finalize_logged_model(model.model_id, "FAILED")
        raise
    return model


def download(tracking_uri: str, name: str, folder: str) -> str:
    """Copy `runs:/ID[/PATH]`, `models:/NAME@ALIAS` or `models:/NAME/VERSION` into a folder.

    Returns:
        The name, with the version in place of an alias.
    """
    scheme, _, path = name.partition(":/")
    with exclusive(tracking_uri) as client:
        if scheme == "runs":
            source = _source_in_run(client, path)
        else:
            model, version = _model_and_version(client, path)
            source = name = f"models:/{model}/{version}"
            if not uses_unity_catalog(tracking_uri):  # Its files open only by that name.
                source = client.get_model_version_download_uri(model, version)
    stores = {"tracking_uri": tracking_uri, "registry_uri": registry_of(tracking_uri)}
    try:
        with _as_default_store(tracking_uri):
            download_artifacts(source, dst_path=folder, **stores)
    except (mlflow.MlflowException, OSError) as error:
        cause = disk_full(error) if isinstance(error, OSError) else None
        cause = cause or masked(first_line(error))[:300]
        raise UserError(f"{name}: its files cannot be fetched from MLflow: {cause}") from None
    return name


def _source_in_run(client: MlflowClient, path: str) -> str:
    id_, _, inner = path.strip("/").partition("/")
    run, inner = client.get_run(id_), inner or _ARTIFACT
    source, (top, slash, rest) = f"{run.info.artifact_uri}/{inner}", inner.partition("/")
    for each in logged_models(client, run):  # Release 0.1.0 logged none, but an artifact.
        source = f"{each.artifact_location}{slash}{rest}" if each.name == top else source
    return source


def _model_and_version(client: MlflowClient, path: str) -> tuple[str, str]:
    model, at, alias = path.partition("@")
    model, _, version = model.partition("/")
    if at:
        return model, str(client.get_model_version_by_alias(model, alias).version)
    if version == "latest":
        return model, _latest(client, model)
    if not version.isdigit():
        raise UserError(f"models:/{path}: expected models:/NAME@ALIAS or models:/NAME/VERSION")
    return model, version


@dataclass(frozen=True)
class Alias:
    """Reads and moves an alias. A tag on each holder lists the earlier ones, for rolling back."""

    uri: str
    model: str
    name: str

    def __post_init__(self) -> None:
        if is_reserved_alias(self.name) or not re.fullmatch(r"[\w-]{1,200}", self.name, re.ASCII):
            raise UserError(f"--alias: MLflow does not take {self.name!r} as an alias")
        check_registrable(self.uri, self.model, self.name)

    def __str__(self) -> str:
        return f"models:/{self.model}@{self.name}"

    def version(self, number: str) -> str:
        return f"models:/{self.model}/{number}"

    def holder(self) -> str | None:
        """Return the number of the version that has the alias, if one has."""
        with exclusive(self.uri) as client:
            return self._holder(client)

    def earlier(self, holder: str) -> list[str]:
        """Return the versions that held the alias before this one, oldest first."""
        with exclusive(self.uri) as client:
            tags = client.get_model_version(self.model, holder).tags
        return list(tags.get(_tag_key(self.uri, self._tag), "").split())

    def give(self, holder: str | None, to: str, run: str) -> None:
        """Move the alias on to a version, and remember its holder for a rollback."""
        if holder != to:
            self.move(holder, to, [*self.earlier(holder), holder] if holder else [], run)

    def move(self, holder: str | None, to: str, earlier: list[str], run: str) -> None:
        """Move the alias. MLflow has no conditional write, so the holder is checked just before."""
        history = " ".join(earlier[-_MOST_REMEMBERED:])
        with exclusive(self.uri) as client:
            if self._holder(client) != holder:
                raise UserError(f"{self} was moved while this command ran. Run it again")
            for key, value in {self._tag: history, f"{self._tag}.run": run}.items():
                client.set_model_version_tag(self.model, to, _tag_key(self.uri, key), value)
            client.set_registered_model_alias(self.model, self.name, to)

    def _holder(self, client: MlflowClient) -> str | None:
        name = self.name.lower() if uses_unity_catalog(self.uri) else self.name  # As it stores it.
        number = client.get_registered_model(self.model).aliases.get(name)
        return str(number) if number else None

    @property
    def _tag(self) -> str:
        return f"raypan.before.{self.name}"
