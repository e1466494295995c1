"""From a recipe and KEY=VALUE overrides to checked settings."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError, create_model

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
_IN_EVERY_RUN = {"task", "model", "data", "output", "overwrite", "seed", "train", "tracking"}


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
    if name.endswith((".yaml", ".yml", ".json")):
        return Uri.of(name).existing()
    if what == "recipe" and Path(name, "settings.json").is_file():
        raise UserError(f"{name}: is a run's folder. To repeat the run, name its settings.json")
    namesakes = [each for each in known if each.endswith(f"/{name}")]
    nearest = suggestion(namesakes[0] if namesakes else name, known)
    raise UserError(f"unknown {what} {name!r}. {nearest}")


def read_yaml(file: Uri) -> Tree:
    try:
        tree = file.read_json() if file.name.endswith(".json") else yaml.safe_load(file.read())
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
    file, given = locate(recipe, shipped()), flatten(overrides)
    flat = _read(file) | given
    if flat.get("train.init_from"):
        flat = _read(file, has_parent=True) | given
    if is_of_a_run(file):
        flat = _for_repeating(file, flat, given)
    tree = _nest(flat)
    if "task" not in tree or not isinstance(tree.get("model"), dict) or "name" not in tree["model"]:
        raise UserError(f"{recipe}: a recipe needs task and model.name, or extends")
    return tree


def as_settings(tree: Tree, of_model: type[ModelSettings]) -> Settings:
    keys = {*_keys(Settings), *(f"model.{key}" for key in _keys(of_model))}
    if isinstance(tree.get("train"), dict) and tree["train"].get("init_from"):
        model = _partly(of_model, tree["model"], keys)
    else:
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


def is_of_a_run(file: Uri) -> bool:
    """Return whether a file is the settings.json that a run wrote, or a copy of one."""
    return file.name.endswith(".json") and file.json_object().keys() >= _IN_EVERY_RUN


def _for_repeating(file: Uri, flat: Tree, given: Tree) -> Tree:
    """Send the repetition to another folder than the run's, and keep the backbone's commit."""
    output, stored = given.get("output"), file.json_object()["output"]
    model = file.real.parent / "model"
    place = Uri.of(output).real if output else None
    is_in_run = place and model.exists() and (place == model.parent or model.holds(place))
    if is_in_run or (output and output == stored):
        raise UserError(f"output={output}: it holds the run that is repeated. Name another folder")
    flat = flat | {
        "output": output,
        "overwrite": given.get("overwrite", False) if output else False,
    }
    commit = (model / "origin.json").json_object().get("commit")
    is_fetched = "model.backbone" in flat and not flat.get("train.init_from")
    if commit and is_fetched and not given.keys() & {"model.backbone", "model.revision"}:
        flat["model.revision"] = commit
    return flat


def _partly(kind: type[ModelSettings], tree: Tree, keys: set[str]) -> ModelSettings:
    """Check the keys that are given, and require none: a parent will supply the others."""
    required = {name: field for name, field in kind.model_fields.items() if field.is_required()}
    optional: Tree = {name: (field.rebuild_annotation(), None) for name, field in required.items()}
    found = checked(create_model(kind.__name__, __base__=kind, **optional), tree, keys, "model.")
    return kind.model_construct(**{name: getattr(found, name) for name in found.model_fields_set})


def _read(file: Uri, children: tuple[Uri, ...] = (), has_parent: bool = False) -> Tree:
    """With `has_parent`, a shipped recipe gives only the model's name, and the parent the rest."""
    if file in children:
        raise UserError(f"{file}: the recipe extends itself")
    tree = read_yaml(file)
    parent = tree.pop("extends", None)
    tree = {key: value for key, value in tree.items() if value is not None or key not in _SECTIONS}
    if has_parent and Uri.of(CONF).holds(file) and "model" in tree:
        tree["model"] = {key: value for key, value in tree["model"].items() if key == "name"}
    if parent is None:
        return flatten(tree)
    beside = file.parent / str(parent)
    beside = replace(beside, path=posixpath.normpath(beside.path))
    base = beside if beside.exists() else locate(str(parent), shipped())
    return _read(base, (*children, file), has_parent) | flatten(tree)


def _nest(flat: Tree) -> Tree:
    tree: Tree = {}
    for key, value in flat.items():
        *path, last = key.split(".", 2 if key.startswith("tracking.tags.") else -1)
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
