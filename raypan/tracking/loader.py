"""Loads a model by its folder, or by its name in MLflow. A folder needs no MLflow."""

import logging
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from raypan.core.catalog import DEFAULT_SEGMENTER
from raypan.core.defaults import default_segmenter, default_verifier
from raypan.core.predictor import MANIFEST, Predictor
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

_SHIPPED = {"default": default_verifier, DEFAULT_SEGMENTER: default_segmenter}


def load_model(
    name: str | None,
    tracking_uri: str | None = None,
    trust_remote_code: bool = False,
    keep_in: Path | None = None,
) -> tuple[Predictor, str]:
    """Load a model, and return it with a name that a moved alias or branch does not change.

    With `keep_in`, a model folder's weights stay on storage, and MLflow's files go to that folder.
    """
    load = partial(Predictor.load, stored=bool(keep_in), trust_remote_code=trust_remote_code)
    if name is None:
        log.info("Using the default model. -m names another")
        return default_verifier(), "default"
    if name in _SHIPPED and not (Uri.of(name) / MANIFEST).exists():
        return _SHIPPED[name](), name
    if not name.startswith(("models:/", "runs:/")):
        return load(Uri.of(name)), str(Uri.of(name))
    from raypan.tracking import location
    from raypan.tracking.registry import download

    uri = location.resolve(tracking_uri)
    registry = location.registry_of(uri)
    if (
        name.startswith("models:/")
        and not location.named(tracking_uri)
        and location.missing_file(uri)
    ):
        uri = registry  # MLFLOW_REGISTRY_URI is enough to find a version.
    if file := location.missing_file(uri) or location.missing_file(registry):
        raise UserError(
            f"{name}: there is no MLflow store at {file}. Name one in MLFLOW_TRACKING_URI"
        )
    with nullcontext(str(keep_in)) if keep_in else TemporaryDirectory(prefix="raypan-") as copy:
        exact = download(uri, name, copy)
        found = sorted(Path(copy).rglob(MANIFEST), key=lambda path: len(path.parts))
        if not found:
            raise UserError(f"{name}: holds no raypan model")
        return load(Uri.of(found[0].parent)), exact
