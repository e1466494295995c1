"""Finds tasks and models by name, and imports only the one asked for."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from raypan.errors import UserError, suggestion

if TYPE_CHECKING:
    from raypan.model import Model
    from raypan.task import Task

TASKS = {"verification": "raypan.verification", "style-change": "raypan.style_change"}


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
    known = models(task)
    if name not in known:
        raise UserError(f"unknown {task} model {name!r}. {suggestion(name, known)}")
    found: type[Model] = pkgutil.resolve_name(known[name])
    return found
