"""Loads a model by its folder, or by its name on the Hub or in MLflow. A folder needs neither."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from raypan.core import catalog, repository
from raypan.core.catalog import DEFAULT_SEGMENTER
from raypan.core.defaults import default_segmenter, default_verifier
from raypan.core.metadata import ModelMetadata
from raypan.core.predictor import MANIFEST, Predictor
from raypan.core.repository import Repository
from raypan.storage import stored_file
from raypan.storage.stored_file import StoredFile
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.redaction import masked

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
        return _from_files(name, load, trust_remote_code)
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


def _from_files(
    name: str, load: Callable[[Uri], Predictor], trust_remote_code: bool
) -> tuple[Predictor, str]:
    """Load a raypan model or a published encoder, from the Hub or from a folder."""
    where, pooling = repository.split_pooling(name)
    suffix = f"#{pooling}" if pooling else ""
    if where.startswith(repository.SCHEME):
        found = Repository.on_hub(where)
        exact = f"{repository.SCHEME}{found.location}@{found.commit}"
        if folder := found.model_folder():
            return load(folder), exact
        return _encoder(where, exact + suffix, found, pooling, trust_remote_code)
    if meant := repository.hub_name_like(where):
        raise UserError(
            f"{name}: no such file or folder. For a model on the Hub, give {meant}{suffix}"
        )
    folder = Uri.of(where)
    is_encoder = not (folder / MANIFEST).exists() and (
        (folder / repository.MODULES).exists()
        or "model_type" in (folder / repository.CONFIG).json_object()
    )
    if not is_encoder:
        return load(Uri.of(name)), str(Uri.of(name))
    with TemporaryDirectory(prefix="raypan-") as scratch:
        local = folder if folder.is_local else Uri.of(scratch) / folder.name
        for file in () if folder.is_local else folder.files(recursive=True):
            stored_file.write(StoredFile(folder / file, ""), local / file)
        found = Repository(local.path)
        return _encoder(where, f"{folder}{suffix}", found, pooling, trust_remote_code)


def _encoder(
    name: str, exact: str, found: Repository, pooling: str | None, trust_remote_code: bool
) -> tuple[Predictor, str]:
    from raypan.nn import published

    encoder = published.read(name, found, pooling, trust_remote_code)
    kind = catalog.model("verification", "encoder")
    own = {
        "name": "encoder",
        "backbone": found.location if found.commit else Path(found.location).name,
        "revision": found.commit,
        "max_tokens": encoder.max_tokens,
        "unknown_token": encoder.unknown_token,
    }
    model = kind.class_for(encoder.files)(kind.Settings.model_validate(own), encoder.files)
    reading = (
        f", which reads a text's first {encoder.max_tokens:,} tokens" if encoder.max_tokens else ""
    )
    log.info(f"Using the encoder {exact}{reading}. It gives odds once it is adapted or calibrated")
    metadata = ModelMetadata(published=masked(exact))
    return Predictor(catalog.task("verification"), model, metadata=metadata), exact
