"""The note that an unfinished run leaves in its output, and whether a job may go on from it."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from raypan.config.settings import ModelSettings, Settings
from raypan.storage import ownership
from raypan.storage.locations import default_folder
from raypan.storage.uri import Uri
from raypan.training.output import results
from raypan.training.output.checkpoints import Checkpoints
from raypan.utils.errors import UserError

FORMAT = 1

# These say where and how the same training runs. An input counts by its content, not its place.
_FREE = (
    *("data.train", "data.validation", "data.test", "data.texts"),
    *("train.workers", "train.zero_stage", "train.device", "train.compile", "train.log_every"),
)


@dataclass(frozen=True)
class UnfinishedRun:
    run: str
    settings: Mapping[str, Any]
    data: Mapping[str, str]  # Each input's fingerprint.
    overwrites: bool
    files: Mapping[str, str] = field(default_factory=dict)  # Checksums of the tokenizer and so on.
    commit: str | None = None  # The backbone's, on the Hub.
    parent: Mapping[str, Any] | None = None  # The exact name and fingerprint of train.init_from.

    @classmethod
    def read(cls, folder: Uri) -> Self | None:
        file = folder / results.UNFINISHED
        if not file.exists():
            return None
        note = file.json_object()
        if not {"run", "settings", "data", "overwrites"} <= note.keys():
            raise ownership.OutputConflict(file)
        if note.pop("format", None) != FORMAT:
            raise UserError(
                f"{file}: not in checkpoint format {FORMAT}; it may need a newer raypan"
            )
        return cls(**note)

    def write(self, folder: Uri) -> None:
        (folder / results.UNFINISHED).write_json({"format": FORMAT, **asdict(self)})

    def pinned(self, settings: Settings) -> ModelSettings:
        """Return the model's settings, with the backbone's commit that the run began on."""
        if self.commit and not self.changed_settings(settings):
            return settings.model.model_copy(update={"revision": self.commit})
        return settings.model

    def changed_settings(self, settings: Settings, free: Collection[str] = _FREE) -> list[str]:
        """Return what differs, apart from defaults that have changed since the run began."""
        former = settings.model_copy(update={"model": settings.model.as_formerly()})
        found = (results.changed_settings(self.settings, x, free) for x in (settings, former))
        return min(found, key=len)

    def changed_files(self, files: Mapping[str, str], free: Collection[str] = ()) -> list[str]:
        changed = [n for n, value in self.files.items() if files.get(n) != value and n not in free]
        return [f"the model's {name} has other content" for name in changed]

    def pinned_parent(self, settings: Settings) -> str | None:
        """Return the exact name of the model that the run began from, if these settings go on."""
        return self.parent["name"] if self.parent and not self.changed_settings(settings) else None

    def allows(self, folder: Uri, settings: Settings, changes: list[str]) -> bool:
        """Return whether the job goes on. Raise if a fresh start would lose checkpoints unasked."""
        if settings.overwrite:
            return self.overwrites and not changes  # The same command, again.
        if changes and Checkpoints(folder).whole():
            raise UserError(
                f"{folder} holds an unfinished run that cannot go on: {'; '.join(changes)}.",
                "Undo that, choose another output, or add overwrite=true to start afresh",
            )
        return not changes


def folder_for(settings: Settings) -> Uri:
    """Return `output`, or the folder of these settings' last unfinished run, or a new one."""
    if not settings.output:
        runs = Uri.of(default_folder() / "runs")
        for folder in (runs / name for name in reversed(runs.children())):
            is_namesake = folder.name.startswith(f"{settings.registered_name}-")
            earlier = UnfinishedRun.read(folder) if is_namesake and folder.is_folder() else None
            if earlier and not earlier.changed_settings(settings, free=()):
                return folder
    return results.folder_for(settings.output, settings.registered_name)
