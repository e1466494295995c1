"""The import paths and hooks of release 0.1.0 that models in other packages were written for."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Each old module, with the modules that have its names now.
_MODULES = {
    "calibration": ("core.calibration", "core.metrics"),
    "catalog": ("core.catalog",),
    "encoders.compiling": ("nn.encoders.compilation",),
    "ensemble": ("core.ensemble",),
    "errors": ("utils.errors",),
    "mapping": ("utils.pipeline",),
    "model": ("core.model", "core.classical", "core.scores"),
    "predictor": ("core.predictor",),
    "progress": ("utils.progress",),
    "seeds": ("utils.hashing",),
    "settings": ("config.settings",),
    "storage": ("utils.storage.uri",),
    "style_change.measures": ("tasks.style_change.task",),
    "style_change.stop_words": ("tasks.style_change.paragraph_features",),
    "task": ("core.task",),
    "verification.adaptation.population": ("tasks.verification.adaptation",),
    "verification.explaining": ("tasks.verification.explanation",),
    "verification.fitting_sample": ("tasks.verification.sampling",),
    "verification.joint": ("tasks.verification.joint_model",),
    "verification.screening": ("tasks.verification.screen",),
    "verification.stylometry.selection": ("tasks.verification.stylometry.estimator",),
}
_PACKAGES = {
    "encoders": "nn.encoders",
    "neural": "nn",
    "style_change": "tasks.style_change",
    "verification": "tasks.verification",
}
_NAMES = {
    "Fitting": "FitContext",
    "Known": "AuthoredText",
    "ahead": "prefetched",
    "among_rivals": "in_topic_runs",
    "heaviest": "top_features",
    "map_here": "map_locally",
    "serialised": "to_safetensors",
    "stream": "seeded_rng",
}


class OldPaths(MetaPathFinder, Loader):
    """Makes a module at an old path, and fills it with the same objects as the new ones have."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if not name.startswith("raypan."):
            return None
        first, dot, rest = (old := name.removeprefix("raypan.")).partition(".")
        moved = _MODULES.get(old) or (
            (_PACKAGES[first] + dot + rest,) if first in _PACKAGES else ()
        )
        paths = [f"raypan.{each}" for each in moved]
        if not paths or not find_spec(paths[0]):
            return None
        return ModuleSpec(name, self, loader_state=paths, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        homes = list(map(import_module, module.__spec__.loader_state))
        for home in reversed(homes):
            names = {name: each for name, each in vars(home).items() if not name.startswith("__")}
            names |= {old: names[new] for old, new in _NAMES.items() if new in names}
            vars(module).update({n: v for n, v in names.items() if not _is_submodule(v, home)})


def _is_submodule(value: object, package: ModuleType) -> bool:
    """It gets an old path of its own when it is imported."""
    return isinstance(value, ModuleType) and value.__name__.startswith(f"{package.__name__}.")


def install() -> None:
    sys.meta_path.insert(0, OldPaths())


class OldHooks:
    """A model may define, and call, `epoch_samples` by its old name `lessons`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for given, other in ("epoch_samples", "lessons"), ("lessons", "epoch_samples"):
            if given in vars(cls):
                setattr(cls, other, vars(cls)[given])
                break
