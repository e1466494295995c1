"""A training job's output folder."""

import json
import time
import uuid
from collections.abc import Mapping
from typing import Any

from raypan.errors import UserError
from raypan.places import default_folder, lasting
from raypan.predictor import MANIFEST, Predictor
from raypan.redaction import cleaned
from raypan.seeds import digest_of
from raypan.settings import Settings
from raypan.storage import Uri

MODEL, METRICS = "model", "metrics.json"


def folder_for(output: str | None, name: str) -> Uri:
    new = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
    folder = lasting(Uri.of(output or default_folder() / "runs" / new), "output")
    if folder.exists() and not folder.is_folder():
        raise UserError(f"output={folder}: it is a file, not a folder")
    return folder


def shown(settings: Settings) -> dict[str, Any]:
    """The settings, without the secrets that their URIs may hold."""
    return dict(cleaned(settings.model_dump(mode="json")))


def digest(settings: Settings) -> str:
    """Of the settings that decide the model."""
    deciding = shown(settings)
    for key in "output", "overwrite", "tracking":
        del deciding[key]
    del deciding["train"]["threads"], deciding["train"]["wait_seconds"]
    return digest_of(json.dumps(deciding, sort_keys=True))


def finished(folder: Uri, settings: Settings) -> dict[str, Any] | None:
    """The metrics of a whole run with these settings, if the folder holds one."""
    metrics = (folder / METRICS).read_json() if (folder / METRICS).exists() else {}
    return metrics if metrics.get("settings") == digest(settings) else None


def check_free(folder: Uri, settings: Settings, data: Mapping[str, str] | None = None) -> None:
    """A model is replaced only by a rerun, or with `overwrite`."""
    model = folder / MODEL
    if settings.overwrite or not model.is_folder() or not model.files():
        return
    about = (model / MANIFEST).read_json().get("about", {}) if (model / MANIFEST).exists() else {}
    if about.get("settings") != digest(settings) or (data and about.get("data") != data):
        raise UserError(
            f"{model} holds a model from other settings or data."
            " Choose another output, or add overwrite=true"
        )


def replace_model(predictor: Predictor, folder: Uri) -> None:
    stale = set(folder.files(recursive=True)) - set(predictor.files())
    predictor.save(folder)
    for name in stale:
        (folder / name).remove()
