"""MLflow's model registry: registering and downloading versions, and moving aliases."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.artifacts import download_artifacts

from raypan import __version__
from raypan.config.settings import is_reserved_alias
from raypan.core.predictor import Predictor
from raypan.tracking.client import exclusive, ignore_existing
from raypan.tracking.run import Run
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked
from raypan.utils.storage.uri import Uri

log = logging.getLogger(__name__)

_ARTIFACT = "model"
_MOST_REMEMBERED = 100


def register(
    run: Run, predictor: Predictor, name: str, alias: str | None, status: str
) -> str | None:
    """Log the model in its run, as a version of `name`. Returns its URI, or warns of a failure."""
    cause = "MLflow does not answer"
    try:
        if run.flush():
            return f"models:/{name}/{_register(run, predictor, name, alias, status)}"
    except Exception as error:  # Each store and artifact store has errors of its own.
        cause = masked(first_line(error))
    log.warning(f"the model is written, but not registered: {cause}. The same command registers it")
    return None


def _register(run: Run, predictor: Predictor, name: str, alias: str | None, status: str) -> str:
    """A job that died after making the version finds it again, and makes no second one."""
    tags = {"raypan.status": status, "raypan.model": predictor.fingerprint()}
    earlier = run.client.search_model_versions(f"run_id = '{run.id}'")
    same = [each for each in earlier if each.name == name and tags.items() <= each.tags.items()]
    source = None if same else _upload(run, predictor)
    with exclusive(run.uri) as client:
        with ignore_existing():
            client.create_registered_model(name)
        version = same[0] if same else client.create_model_version(name, source, run.id, tags)
        if alias:
            client.set_registered_model_alias(name, alias, version.version)
    return str(version.version)


def _upload(run: Run, predictor: Predictor) -> str:
    with TemporaryDirectory(prefix="raypan-") as scratch:
        folder, wrapped = Path(scratch, "raypan"), Path(scratch, _ARTIFACT)
        predictor.save(Uri.of(folder))
        mlflow.pyfunc.save_model(
            wrapped,
            loader_module="raypan.tracking.pyfunc",
            data_path=folder,
            pip_requirements=[f"raypan=={__version__}"],
        )
        run.client.log_artifacts(run.id, str(wrapped), _ARTIFACT)
    return f"{run.client.get_run(run.id).info.artifact_uri}/{_ARTIFACT}"


def download(tracking_uri: str, name: str, folder: str) -> str:
    """Copy `runs:/ID[/PATH]`, `models:/NAME@ALIAS` or `models:/NAME/VERSION` into a folder."""
    scheme, _, path = name.partition(":/")
    with exclusive(tracking_uri) as client:
        if scheme == "runs":
            id_, _, inner = path.strip("/").partition("/")
            source = f"{client.get_run(id_).info.artifact_uri}/{inner or _ARTIFACT}"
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
