"""A model made of trained models, which it keeps inside its own folder."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any, Self

from raypan.core import catalog
from raypan.core.classical import ClassicalModel, FitContext
from raypan.core.model import WEIGHTS, Files, Model, Runtime
from raypan.core.predictor import CARD, MANIFEST, Predictor


class Ensemble(ClassicalModel):
    fits_on_unseen = False  # Whether it needs training records that its members did not train on.

    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        super().__init__(settings, files, runtime)
        self.members = [member.on(self.runtime) for member in unpacked(files)]
        self.wants_gpu = any(member.model.wants_gpu for member in self.members)
        self.shard_size = min(
            (each.model.shard_size for each in self.members), default=Model.shard_size
        )

    def without_weights(self) -> Self:
        return type(self)(self.settings, files_without_weights(self, self.members), self.runtime)


def files_without_weights(model: Model, members: Sequence[Predictor]) -> Files:
    """Return a model's files, with only the weights that a member needs to encode a text."""
    needed = {
        f"members/{number}/{name}"
        for number, member in enumerate(members)
        for name in member.model.without_weights().files
    }
    return {n: data for n, data in model.files.items() if n in needed or not n.endswith(WEIGHTS)}


def packed(members: Sequence[Predictor]) -> Files:
    """Return the members' files. Member N is a model folder without its card, at `members/N/`."""
    return {
        f"members/{number}/{name}": content
        for number, member in enumerate(members)
        for name, content in member.files().items()
        if name != CARD
    }


def unpacked(files: Files) -> list[Predictor]:
    folders = takewhile(lambda each: each + MANIFEST in files, map("members/{}/".format, count()))
    return [
        Predictor.from_files(
            {name.removeprefix(folder): files[name] for name in files if name.startswith(folder)}
        )
        for folder in folders
    ]


def load_member(name: str, task: str, job: FitContext) -> Predictor:
    member = job.load(name)
    catalog.check_task(member.task.name, task, f"model.members: {name}")
    return member
