"""Finds tasks and models by name, and imports only the one asked for."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from raypan.errors import UserError, first_line, suggestion

if TYPE_CHECKING:
    from raypan.model import Model
    from raypan.task import Task

TASKS = {"verification": "raypan.verification", "style-change": "raypan.style_change"}
ENTRY_POINTS = "raypan.models"  # Where another package names its models, as TASK/NAME.


def task(name: str) -> "Task":
    if name not in TASKS:
        raise UserError(f"unknown task {name!r}. {suggestion(name, TASKS)}")
    found: Task = import_module(f"{TASKS[name]}.task").TASK
    return found


def models(task: str) -> dict[str, str]:
    """Each module in a task's `models` is one model, which it calls MODEL."""
    package = import_module(f"{TASKS[task]}.models")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return {name.replace("_", "-"): f"{package.__name__}.{name}:MODEL" for name in names}


def model(task: str, name: str) -> "type[Model]":
    """A name only chooses among raypan's models and those that installed packages offer."""
    known = models(task)
    if name not in known:
        return _from_another_package(task, name)
    found: type[Model] = pkgutil.resolve_name(known[name])
    return found


def _from_another_package(task: str, name: str) -> "type[Model]":
    from importlib.metadata import entry_points

    from raypan.model import Model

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
        raise UserError(f"{where} is not a subclass of raypan.model.Model")
    return found
