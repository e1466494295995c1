"""Models in MLflow's registry."""

from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.artifacts import download_artifacts

from raypan import __version__
from raypan.errors import UserError
from raypan.predictor import Predictor
from raypan.storage import Uri
from raypan.tracking.client import exclusive, existing_is_fine
from raypan.tracking.run import Run

_ARTIFACT = "model"


def register(run: Run, predictor: Predictor, name: str, alias: str | None, status: str) -> str:
    """Log the model in its run, as a new version of `name`. Returns its URI."""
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
    source = f"{run.client.get_run(run.id).info.artifact_uri}/{_ARTIFACT}"
    with exclusive(run.client.tracking_uri) as client:
        with existing_is_fine():
            client.create_registered_model(name)
        version = client.create_model_version(name, source, run.id, {"raypan.status": status})
        if alias:
            client.set_registered_model_alias(name, alias, version.version)
    return f"models:/{name}/{version.version}"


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
