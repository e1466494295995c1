"""MLflow's model registry: registering and downloading versions, and moving aliases."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, LoggedModelOutput

from raypan.config.settings import is_reserved_alias
from raypan.core.predictor import Predictor
from raypan.tracking.client import (
    FINGERPRINT,
    exclusive,
    ignore_existing,
    logged_model,
    logged_models,
)
from raypan.tracking.run import Run
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked

log = logging.getLogger(__name__)

_ARTIFACT = "model"
_MOST_REMEMBERED = 100


def register(
    run: Run,
    predictor: Predictor,
    name: str,
    alias: str | None,
    status: str,
    measures: Mapping[str, float] | None = None,
) -> str | None:
    """Log the model in its run, as a version of `name`. Returns its URI, or warns of a failure.

    The run gets the `measures` either way.
    """
    cause, tags, model_id = "MLflow does not answer", {"raypan.status": status}, None
    try:
        if run.flush():
            tags[FINGERPRINT] = predictor.fingerprint()
            model = logged_model(run.client, run.id, tags[FINGERPRINT])
            model = model or _log(run, predictor, tags)
            version, model_id = _register(run, model, name, alias, tags), model.model_id
            return f"models:/{name}/{version}"
    except Exception as error:  # Each store and artifact store has errors of its own.
        cause = masked(first_line(error))
    finally:
        run.metrics(measures or {}, model_id=model_id)
    log.warning(f"the model is written, but not registered: {cause}. The same command registers it")
    return None


def _register(
    run: Run, model: LoggedModel, name: str, alias: str | None, tags: dict[str, str]
) -> str:
    """A job that died after making the version finds it again, and makes no second one."""
    with exclusive(run.uri) as client:
        with ignore_existing():
            client.create_registered_model(name)
        earlier = (
            e for e in client.search_model_versions(f"run_id = '{run.id}'") if e.name == name
        )
        version = next((each for each in earlier if tags.items() <= each.tags.items()), None)
        version = version or client.create_model_version(
            name, model.artifact_location, run.id, tags, model_id=model.model_id
        )
        if alias:
            client.set_registered_model_alias(name, alias, version.version)
    return str(version.version)


def _log(run: Run, predictor: Predictor, tags: dict[str, str]) -> LoggedModel:
    """It becomes the run's output only once it is whole."""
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
            client.delete_logged_model(model.model_id)
        raise
    return model


def download(tracking_uri: str, name: str, folder: str) -> str:
    """Copy `runs:/ID[/PATH]`, `models:/NAME@ALIAS` or `models:/NAME/VERSION` into a folder."""
    scheme, _, path = name.partition(":/")
    with exclusive(tracking_uri) as client:
        if scheme == "runs":
            id_, _, inner = path.strip("/").partition("/")
            run, inner = client.get_run(id_), inner or _ARTIFACT
            source, (top, slash, rest) = f"{run.info.artifact_uri}/{inner}", inner.partition("/")
            for each in logged_models(client, run):  # Release 0.1.0 logged none, but an artifact.
                source = f"{each.artifact_location}{slash}{rest}" if each.name == top else source
        else:
            model, at, alias = path.partition("@")
            model, _, version = model.partition("/")
            if at:
                version = client.get_model_version_by_alias(model, alias).version
            elif version == "latest":
                latest = client.get_registered_model(model).latest_versions
                version = str(max((int(each.version) for each in latest), default=1))
            elif not version.isdigit():
                raise UserError(f"{name}: expected models:/NAME@ALIAS or models:/NAME/VERSION")
            name = f"models:/{model}/{version}"
            source = client.get_model_version_download_uri(model, version)
    try:
        download_artifacts(source, dst_path=folder, tracking_uri=tracking_uri)
    except (mlflow.MlflowException, OSError):
        raise UserError(f"{name}: its files cannot be read from MLflow's artifact store") from None
    return name


@dataclass(frozen=True)
class Alias:
    """An alias. A tag on each holder lists the earlier holders, for rolling back."""

    uri: str
    model: str
    name: str

    def __post_init__(self) -> None:
        if is_reserved_alias(self.name) or not re.fullmatch(r"[\w-]{1,200}", self.name, re.ASCII):
            raise UserError(f"--alias: MLflow does not take {self.name!r} as an alias")

    def __str__(self) -> str:
        return f"models:/{self.model}@{self.name}"

    def version(self, number: str) -> str:
        return f"models:/{self.model}/{number}"

    def holder(self) -> str | None:
        with exclusive(self.uri) as client:
            number = client.get_registered_model(self.model).aliases.get(self.name)
        return str(number) if number else None

    def earlier(self, holder: str) -> list[str]:
        """The versions that held the alias before this one, oldest first."""
        with exclusive(self.uri) as client:
            tags = client.get_model_version(self.model, holder).tags
        return list(tags.get(self._tag, "").split())

    def move(self, holder: str | None, to: str, earlier: list[str], run: str) -> None:
        """MLflow has no conditional write, so the holder is checked just before the move."""
        with exclusive(self.uri) as client:
            if str(client.get_registered_model(self.model).aliases.get(self.name)) != str(holder):
                raise UserError(f"{self} was moved while this command ran. Run it again")
            tags = {self._tag: " ".join(earlier[-_MOST_REMEMBERED:]), f"{self._tag}.run": run}
            for key, value in tags.items():
                client.set_model_version_tag(self.model, to, key, value)
            client.set_registered_model_alias(self.model, self.name, to)

    @property
    def _tag(self) -> str:
        return f"raypan.before.{self.name}"
