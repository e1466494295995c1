"""Finds tasks, models and recipes by name, and imports only the one asked for."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from raypan.config import recipes
from raypan.config.settings import Settings, is_reserved_alias
from raypan.core.model import Model
from raypan.core.task import Task
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line, suggestion

TASKS = {"verification": "raypan.tasks.verification", "style-change": "raypan.tasks.style_change"}
_PURPOSES = {"verification": "compares two texts", "style-change": "finds style changes"}
ENTRY_POINTS = "raypan.models"  # Where another package names its models, as TASK/NAME.
# Style change goes by the names of its files; verification takes any table.
_PICKIEST_FIRST = ("style-change", "verification")
DEFAULT_MODEL = Path(__file__).parent / "default_model"  # `evidence`, from openly licensed texts.
DEFAULT_SEGMENTER = "intrinsic"  # It needs no training, so its name stands for a model folder.


def task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"unknown task {name!r}. {suggestion(name, TASKS)}")
    found: Task = import_module(f"{TASKS[name]}.task").TASK
    return found


def check_task(found: str, wanted: str, subject: str = "this model", advice: str = "") -> None:
    """Refuse a model of the task `found` where it takes one of the task `wanted`."""
    if found != wanted:
        cause = f"{subject} {_PURPOSES[found]}: it is a {found} model, not a {wanted} model"
        raise UserError(f"{cause}. {advice}" if advice else cause)


def models(task: str) -> dict[str, str]:
    """List a task's built-in models by name.

    Each module in the task's `models` is one model, which it calls MODEL.
    """
    package = import_module(f"{TASKS[task]}.models")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return {name.replace("_", "-"): f"{package.__name__}.{name}:MODEL" for name in names}


def model(task: str, name: str) -> type[Model]:
    """Return the class of a built-in model, or of one that an installed package offers."""
    known = models(task)
    if name not in known:
        return _from_another_package(task, name)
    found: type[Model] = pkgutil.resolve_name(known[name])
    return found


def load_recipe(recipe: str, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Return the checked settings of a shipped recipe or a YAML file, with dotted overrides."""
    tree = recipes.read(recipe, overrides or {})
    found = task(str(tree["task"]))
    kind = model(found.name, name := str(tree["model"]["name"]))
    if kind.made_by:
        raise UserError(f"model.name={name}: it is not trained. `{kind.made_by}` makes it")
    settings = recipes.as_settings(tree, kind.Settings)
    if (method := settings.data.split.method) not in ("auto", *found.splits):
        nearest = suggestion(method, found.splits)
        raise UserError(f"data.split.method: unknown {method!r}. {nearest}")
    if is_reserved_alias(settings.tracking.alias):
        raise UserError(f"tracking.alias: MLflow reserves {settings.tracking.alias!r}")
    return settings


def _from_another_package(task: str, name: str) -> type[Model]:
    from importlib.metadata import entry_points

    offered = {
        entry.name.removeprefix(f"{task}/"): entry
        for entry in entry_points(group=ENTRY_POINTS)
        if entry.name.startswith(f"{task}/")
    }
    if name not in offered:
        raise UserError(
            f"unknown {task} model {name!r}. {suggestion(name, [*models(task), *offered])}"
            " If another package provides it, install that"
        )
    where = f"the {task} model {name!r}, at {offered[name].value},"
    try:
        found = offered[name].load()
    except (ImportError, AttributeError) as error:
        raise UserError(f"{where} cannot be imported: {first_line(error)}") from None
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise UserError(f"{where} is not a subclass of raypan.plugins.Model")
    return found


def task_of(labels: Uri) -> Task:
    """Return the task that some labelled files belong to."""
    for each in map(task, _PICKIEST_FIRST):
        if each.owns(labels.existing()):
            return each
    raise UserError(f"{labels}: holds no labels: expected truth.jsonl or truth-problem-N.json")
