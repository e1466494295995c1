"""Expands a sweep file and overrides into cells: one checked training job for each point."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from string import Template
from typing import Any

import numpy as np
from pydantic import Field

from raypan.config import recipes
from raypan.config.recipes import Tree
from raypan.config.settings import Section, Settings
from raypan.core import catalog
from raypan.evaluation.report import trivial
from raypan.storage.locations import default_folder
from raypan.storage.uri import Uri
from raypan.training.output.results import folder_for
from raypan.utils.errors import UserError, suggestion
from raypan.utils.hashing import digest_of

_CELL_DEFAULTS: Tree = {"train.workers": 1, "tracking.alias": None, "overwrite": True}
_FORMS = "a list of the key's values, or names that each have settings"


class SweepFile(Section):
    """The keys of a sweep's YAML file."""

    recipe: str | None = None
    """The cells' recipe, unless a choice in the grid names another."""
    variables: dict[str, str | None] = {}
    """What `${NAME}` stands for in values. The command line sets them, as NAME=VALUE."""
    settings: dict[str, Any] = {}
    """For every cell."""
    grid: dict[str, Any] = {}
    """The axes. Each is a list of one key's values, or named groups of settings."""
    seeds: list[int] = Field([0], min_length=1)
    measure: str | None = None
    """The measure of the table and of `published`; by default each task's headline."""
    published: dict[str, float] = {}
    """A figure to show beside a row, by the row's choices joined with " / "."""


@dataclass(frozen=True)
class Cell:
    """One training job of a sweep, and the measure to report for it."""

    choices: tuple[str, ...]
    settings: Settings
    measure: str

    @property
    def name(self) -> str:
        return " / ".join([*self.choices, f"seed {self.settings.seed}"])

    @property
    def folder(self) -> Uri:
        return Uri.of(str(self.settings.output))


@dataclass(frozen=True)
class Sweep:
    """A sweep file, expanded into its cells."""

    name: str
    output: Uri
    axes: tuple[str, ...]
    cells: list[Cell]
    published: Mapping[str, float]


def load(name: str, given: Mapping[str, Any]) -> Sweep:
    """Read a sweep by its name or path, apply the overrides, and check every cell's settings."""
    file = recipes.locate(name, recipes.shipped(sweeps=True), "sweep")
    overrides, tree = dict(given), recipes.read_yaml(file)
    if "seeds" in overrides or "seed" in overrides:
        tree["seeds"] = _listed(overrides.pop("seeds", overrides.pop("seed", None)))
    spec: SweepFile = recipes.checked(SweepFile, tree, set(SweepFile.model_fields))
    variables = {key: overrides.pop(key, value) for key, value in spec.variables.items()}
    axes = _axes(spec, overrides)
    common = recipes.flatten(spec.settings)
    title = file.name.rpartition(".")[0]
    where = overrides.pop("output", common.pop("output", None))
    where = where or str(default_folder() / "runs" / f"sweep-{title}")
    output, cells, unused = folder_for(where, title), [], set(overrides)
    points = product(*(each.items() for each in axes.values()))
    for chosen, seed in product(points, dict.fromkeys(spec.seeds)):
        flat = _CELL_DEFAULTS | common
        for _, settings in chosen:
            flat |= settings
        flat = {key: _filled(value, variables) for key, value in flat.items()}
        recipe = _recipe(flat.pop("recipe", spec.recipe), file)
        own = _applicable(recipe, flat, overrides)
        unused -= own.keys()
        choices = tuple(label for label, _ in chosen)
        # As the user wrote it, since a URI's options are not in the folder's name.
        base, mark, options = where.partition("?") if not output.is_local else (output.path, "", "")
        place = {"seed": seed, "output": f"{base}/cells/{_slug(choices, seed)}{mark}{options}"}
        checked = catalog.load_recipe(recipe, flat | own | place)
        cells.append(Cell(choices, checked, _measure(spec.measure, checked.task, file)))
    if unused:
        raise UserError(f"unknown key {min(unused)}: no model of this sweep has it")
    return Sweep(title, output, tuple(axes), cells, spec.published)


def _axes(spec: SweepFile, overrides: Tree) -> dict[str, dict[str, Tree]]:
    """`grid.AXIS=[…]` chooses among an axis's names, or gives a key's values."""
    asked = {key[5:]: _listed(overrides.pop(key)) for key in list(overrides) if key[:5] == "grid."}
    axes = {}
    for axis, options in (dict.fromkeys(asked) | spec.grid).items():
        if isinstance(options, dict):
            names = {str(label): each or {} for label, each in options.items()}
            if not all(isinstance(each, dict) for each in names.values()):
                raise UserError(f"grid.{axis}: must be {_FORMS}")
            for label in asked.get(axis, ()):
                if label not in names:
                    raise UserError(f"grid.{axis}: unknown {label!r}. {suggestion(label, names)}")
            axes[axis] = {label: recipes.flatten(names[label]) for label in asked.get(axis, names)}
        elif isinstance(values := asked.get(axis, options), list):
            values = [overrides.pop(axis)] if axis in overrides else values
            axes[axis] = {str(value): {axis: value} for value in values}
        if not axes.get(axis):
            raise UserError(f"grid.{axis}: must be {_FORMS}")
    return axes


def _measure(name: str | None, task_name: str, sweep: Uri) -> str:
    task = catalog.task(task_name)
    known = trivial(task, np.arange(2))
    if name and name not in known:
        raise UserError(f"{sweep}: {task_name} has no measure {name!r}. {suggestion(name, known)}")
    return name or task.headline


def _recipe(name: str | None, sweep: Uri) -> str:
    if name is None:
        raise UserError(f"{sweep}: a cell has no recipe")
    beside = sweep.parent / name
    return str(beside) if name.endswith((".yaml", ".yml")) and beside.exists() else name


def _applicable(recipe: str, flat: Tree, overrides: Tree) -> Tree:
    """An override of a model's setting is for the cells whose model has that setting."""
    general = {key: value for key, value in overrides.items() if not key.startswith("model.")}
    settings = catalog.load_recipe(recipe, flat | general)
    has = catalog.model(settings.task, settings.model.name).Settings.model_fields
    return general | {key: value for key, value in overrides.items() if key[6:] in has}


def _filled(value: Any, variables: Mapping[str, str | None]) -> Any:
    if not isinstance(value, str):
        return value
    for name in Template(value).get_identifiers():
        if name in variables and variables[name] is None:
            raise UserError(f"{name} is required: add {name}=…")
    return Template(value).safe_substitute(variables)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _slug(choices: tuple[str, ...], seed: int) -> str:
    words = re.sub(r"[^\w.-]+", "-", "_".join(choices)).strip(".-")[:120]
    return f"{words}_seed-{seed}_{digest_of(choices)[:6]}".lstrip("_")
