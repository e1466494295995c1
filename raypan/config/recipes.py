"""From a recipe and KEY=VALUE overrides to checked settings."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from raypan.config.settings import ModelSettings, Settings
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, suggestion

# Inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

Tree = dict[str, Any]

_SECTIONS = {
    name
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
}


def shipped(sweeps: bool = False) -> dict[str, Path]:
    """Return the recipes of both tasks, or the sweeps, by name."""
    paths = (path for path in CONF.glob("*/*.yaml") if (path.parent.name == "sweeps") == sweeps)
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(paths)}


def purpose(file: Path) -> str:
    """Return the first sentence of the comment that a shipped file opens with."""
    lines = takewhile(lambda line: line.startswith("# "), file.read_text("utf-8").splitlines())
    return " ".join(line[2:] for line in lines).partition(". ")[0].removesuffix(".")


def locate(name: str, known: Mapping[str, Path], what: str = "recipe") -> Uri:
    if name in known:
        return Uri.of(known[name])
    if name.endswith((".yaml", ".yml")):
        return Uri.of(name).existing()
    namesakes = [each for each in known if each.endswith(f"/{name}")]
    nearest = suggestion(namesakes[0] if namesakes else name, known)
    raise UserError(f"unknown {what} {name!r}. {nearest}")


def read_yaml(file: Uri) -> Tree:
    try:
        tree = yaml.safe_load(file.read())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{file}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{file}: not valid YAML: it is not UTF-8 text") from None
    if not isinstance(tree, dict):
        raise UserError(f"{file}: must hold keys and their values")
    return tree


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """Turn nested keys into dotted ones, so that {"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def parse_overrides(assignments: Sequence[str]) -> Tree:
    """Parse KEY=VALUE arguments. A value stays text for now, so `output=007` is not 7."""
    parsed: Tree = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key:
            raise UserError(f"{assignment!r} is not KEY=VALUE")
        if value == "null":
            parsed[key] = None
        elif value.startswith("[") and value.endswith("]"):
            parsed[key] = [item.strip(" '\"") for item in value[1:-1].split(",") if item.strip()]
        else:
            parsed[key] = value
    return parsed


def read(recipe: str, overrides: Mapping[str, Any]) -> Tree:
    """Return a recipe with its overrides, checked only for a task and a model's name."""
    tree = _nest(_read(locate(recipe, shipped())) | flatten(overrides))
    if "task" not in tree or not isinstance(tree.get("model"), dict) or "name" not in tree["model"]:
        raise UserError(f"{recipe}: a recipe needs task and model.name, or extends")
    return tree


def as_settings(tree: Tree, of_model: type[ModelSettings]) -> Settings:
    keys = {*_keys(Settings), *(f"model.{key}" for key in _keys(of_model))}
    model = checked(of_model, tree["model"], keys, "model.")
    settings: Settings = checked(Settings, {"data": {}} | tree | {"model": model}, keys)
    return settings


def checked(kind: type[BaseModel], tree: Tree, keys: set[str], prefix: str = "") -> Any:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = (prefix + ".".join(map(str, problem["loc"]))).rstrip(".")
    if problem["type"] == "extra_forbidden":
        key = next(iter(flatten({key: problem["input"]})), key)
        raise UserError(f"unknown key {key}. {suggestion(key, keys)}")
    if problem["type"] == "missing":
        raise UserError(f"{key} is required: add {key}=…")
    cause = problem["msg"].removeprefix("Value error, ")
    given = "" if isinstance(problem["input"], dict) else f"={problem['input']}"
    raise UserError(f"{key}{given}: {cause[0].lower()}{cause[1:]}")


def _read(file: Uri, children: tuple[Uri, ...] = ()) -> Tree:
    if file in children:
        raise UserError(f"{file}: the recipe extends itself")
    tree = read_yaml(file)
    parent = tree.pop("extends", None)
    tree = {key: value for key, value in tree.items() if value is not None or key not in _SECTIONS}
    if parent is None:
        return flatten(tree)
    beside = file.parent / str(parent)
    beside = replace(beside, path=posixpath.normpath(beside.path))
    base = beside if beside.exists() else locate(str(parent), shipped())
    return _read(base, (*children, file)) | flatten(tree)


def _nest(flat: Tree) -> Tree:
    tree: Tree = {}
    for key, value in flat.items():
        *path, last = key.split(".")
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
            if not isinstance(branch, dict):
                raise UserError(f"unknown key {key}: {name} has a value, and no keys under it")
        branch[last] = value
    return tree


def _keys(kind: type[BaseModel]) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        inner = field.annotation
        if isinstance(inner, type) and issubclass(inner, BaseModel) and inner is not ModelSettings:
            yield from (f"{name}.{key}" for key in _keys(inner))
        else:
            yield name
