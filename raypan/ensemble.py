"""A model made of trained models, which it keeps inside its own folder."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

from raypan.errors import UserError
from raypan.model import ClassicalModel, Files, Fitting, Runtime
from raypan.predictor import CARD, MANIFEST, Predictor


class Ensemble(ClassicalModel):
    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        super().__init__(settings, files, runtime)
        self.members = [member.on(self.runtime) for member in _unpacked(files)]
        self.wants_gpu = any(member.model.wants_gpu for member in self.members)
        self.shard_size = min(member.model.shard_size for member in self.members)


def packed(members: Sequence[Predictor]) -> Files:
    """Member N is a model folder without its card, at `members/N/`."""
    return {
        f"members/{number}/{name}": content
        for number, member in enumerate(members)
        for name, content in member.files().items()
        if name != CARD
    }


def _unpacked(files: Files) -> list[Predictor]:
    folders = takewhile(lambda each: each + MANIFEST in files, map("members/{}/".format, count()))
    return [
        Predictor.from_files(
            {name.removeprefix(folder): files[name] for name in files if name.startswith(folder)}
        )
        for folder in folders
    ]


def load_member(name: str, task: str, job: Fitting) -> Predictor:
    member = job.load(name)
    check_task(name, member.task.name, task)
    return member


def check_task(name: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise UserError(f"model.members: {name} is a {found} model, not a {wanted} model")
