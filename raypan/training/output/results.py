"""A training job's output folder."""

import json
import time
import uuid
from collections.abc import Collection, Mapping
from typing import Any

from raypan.config.recipes import flatten
from raypan.config.settings import Settings, Split
from raypan.core.metadata import ModelMetadata
from raypan.core.predictor import MANIFEST
from raypan.storage import ownership
from raypan.storage.locations import default_folder, persistent
from raypan.storage.output_folder import OutputFolder, checksums
from raypan.storage.stored_file import Content
from raypan.storage.uri import Uri, json_bytes
from raypan.training.output import checkpoints
from raypan.training.output.layout import LAYOUT, METRICS, MODEL, PAGES, SETTINGS, SPLIT
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.redaction import cleaned

UNFINISHED = "unfinished.json"

_ASIDES = "output", "overwrite", "tracking"
_TRAIN_ASIDES = (
    *("threads", "wait_seconds", "retries", "checkpoint_every", "keep_checkpoints"),
    *("gradient_checkpointing", "offload"),
)


def folder_for(output: str | None, name: str) -> Uri:
    new = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
    folder = persistent(Uri.of(output or default_folder() / "runs" / new), "output")
    if folder.exists() and not folder.is_folder():
        raise UserError(f"output={folder}: it is a file, not a folder")
    return folder


def shown(settings: Settings) -> dict[str, Any]:
    """Return the settings, without the secrets that their URIs may hold."""
    tree = settings.model_dump(mode="json", exclude={"model"})
    # Until a parent is loaded, the model has only the keys that the user set.
    model = settings.model.model_dump(mode="json", exclude_unset=bool(settings.train.init_from))
    return dict(cleaned({"task": settings.task, "model": model} | tree))


def digest(settings: Settings) -> str:
    return digest_of(json.dumps(_deciding(shown(settings)), sort_keys=True))


def digests(settings: Settings) -> list[str]:
    """Return the digests that count as these settings: today's, and under former defaults."""
    former = settings.model_copy(update={"model": settings.model.as_formerly()})
    return [digest(settings), digest(former)]


def _deciding(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide the model."""
    train = {key: value for key, value in tree["train"].items() if key not in _TRAIN_ASIDES}
    return {key: value for key, value in tree.items() if key not in _ASIDES} | {"train": train}


def changed_settings(
    before: Mapping[str, Any], settings: Settings, free: Collection[str] = ()
) -> list[str]:
    old, new = flatten(_deciding(before)), flatten(_deciding(shown(settings)))
    keys = (key for key in old | new if key not in free and old.get(key) != new.get(key))
    return [
        f"{key} was {json.dumps(old.get(key))} and is {json.dumps(new.get(key))}" for key in keys
    ]


def changed_data(before: Mapping[str, str], data: Mapping[str, str]) -> list[str]:
    names = (name for name in {**before, **data} if before.get(name) != data.get(name))
    return [f"data.{name} has other content" for name in names]


def changed_parent(before: Mapping[str, Any] | None, parent: Mapping[str, Any] | None) -> list[str]:
    old, new = (each and each["fingerprint"] for each in (before, parent))
    return ["train.init_from holds another model"] if old != new else []


def metrics_in(folder: Uri) -> dict[str, Any]:
    return (folder / METRICS).json_object()


def finished(folder: Uri, settings: Settings) -> dict[str, Any] | None:
    """Return the metrics of a whole run with these settings, if the folder holds one."""
    metrics = {} if (folder / UNFINISHED).exists() else metrics_in(folder)
    return metrics if metrics.get("settings") in digests(settings) else None


def check_writable(folder: Uri, settings: Settings) -> None:
    """Refuse anything but raypan's own results where a run writes, even with `overwrite`."""
    model, data = folder / MODEL, settings.data
    models = getattr(settings.model, "backbone", None), *getattr(settings.model, "members", ())
    given = data.train, data.validation, data.test, data.texts, settings.train.init_from, *models
    inputs = [Uri.of(each) for each in given if isinstance(each, str) and each[:5] != "hf://"]
    ownership.check_apart(model, inputs)
    for each in model, folder / checkpoints.FOLDER:
        ownership.check_folder(each)
    # A model's files are known only once it is trained, so any file there may be in their way.
    in_model = [f"{MODEL}/{name}" for name in model.entries(True) if "/." not in f"/{name}"]
    OutputFolder(folder, LAYOUT, inputs).check([METRICS, SETTINGS, SPLIT, *PAGES, *in_model])


def check_free(folder: Uri, settings: Settings, data: Mapping[str, str] | None = None) -> None:
    """Refuse to replace a model from other settings or data, unless `overwrite` is set."""
    model = folder / MODEL
    if settings.overwrite or not model.is_folder() or not model.files():
        return
    made = ModelMetadata.model_validate((model / MANIFEST).json_object().get("about", {}))
    if made.settings not in digests(settings):
        known = folder / SETTINGS
        before = known.read_json() if known.exists() else shown(settings)
        unset = type(settings.model).model_fields.keys() - settings.model.model_fields_set
        inherited = [f"model.{key}" for key in unset]
        unset = Split.model_fields.keys() - settings.data.split.model_fields_set
        inherited += [f"data.split.{key}" for key in unset]
        changes = changed_settings(before, settings, inherited if settings.train.init_from else ())
    elif not (changes := changed_data(made.data, data or made.data)):
        return
    raise UserError(
        f"{model} holds a model from other settings or data: {'; '.join(changes) or 'unknown'}.",
        "Choose another output, or add overwrite=true",
    )


def check_parent(folder: Uri, metrics: Mapping[str, Any], parent: Mapping[str, Any]) -> None:
    """Refuse to call a run finished if its `train.init_from` names another model now.

    The run's own model does not count, since the parent's alias may have moved to it.
    """
    if changed_parent(metrics["parent"], parent) and parent["run"] != metrics["run"]:
        raise UserError(
            f"{folder / MODEL} holds a model from another parent: train.init_from has changed.",
            "Choose another output, or add overwrite=true",
        )


def replace_results(folder: Uri, files: Mapping[str, Content]) -> None:
    """Put these files, in order, in the place of an earlier run's model, figures and pages."""
    OutputFolder(folder, LAYOUT).replace(files, move=True)


def write_metrics(folder: Uri, metrics: Mapping[str, Any]) -> None:
    content = json_bytes(metrics)
    OutputFolder(folder, LAYOUT).announce(checksums({METRICS: content}))
    (folder / METRICS).write(content)
