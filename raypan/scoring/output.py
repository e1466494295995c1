"""A folder of answers. They replace an earlier job's, whole, and the manifest vouches for them."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from raypan.storage import owned_files, ownership
from raypan.storage.owned_files import MANIFEST
from raypan.storage.uri import Uri
from raypan.utils.pipeline import prefetched

REJECTS = "_rejects.jsonl"
FORMAT = 1
_REQUESTS_AT_ONCE = 32

T = TypeVar("T")


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


@dataclass(frozen=True)
class OutputDirectory:
    folder: Uri
    inputs: Sequence[Uri | None] = ()
    command: str = "score"
    current: str = field(default_factory=_current_folder)  # The command's, not a task's.

    @property
    def work(self) -> Uri:
        """What an unfinished job keeps."""
        return self.folder / owned_files.SCORING

    @property
    def _aside(self) -> Uri:
        return self.folder.parent / f".{self.folder.name}.replaced"

    def recover(self) -> None:
        """From a job that died between the two steps of `_swap`."""
        aside = self._aside
        if aside.is_local and os.path.isdir(aside.path) and owned_files.scoring_work(aside):
            try:
                os.rename(aside.path, self.folder.path)
            except OSError:
                self._clear_aside()

    def check(self, files: Iterable[str]) -> owned_files.Owned:
        """Refuses whatever is in the way of these files. Returns those of an earlier job."""
        ownership.check_apart(self.work, self.inputs)
        ownership.check_folder(self.work / "input")
        try:
            return self._check(files)
        except ownership.OutputConflict:  # The same job, submitted twice, may just have published.
            return self._check(files)

    def _check(self, files: Iterable[str]) -> owned_files.Owned:
        ours, earlier = owned_files.answers(self.folder), owned_files.manifest(self.folder)
        if earlier and (other := earlier.get("command", "score")) != self.command:
            raise ownership.OutputConflict(self.folder, f"holds the result of `raypan {other}`")
        names = *files, MANIFEST, *earlier.get("files", ()), owned_files.WITHDRAWN
        ownership.check(
            self.folder, names, {*ours, *owned_files.scoring_work(self.folder)}, self.inputs
        )
        return ours

    def published(self, wanted: Mapping[str, Any]) -> dict[str, Any] | None:
        """The manifest, if it has these values and its files are as it says."""
        manifest = owned_files.manifest(self.folder)
        if not manifest or any(manifest.get(key) != value for key, value in wanted.items()):
            return None
        return manifest if _size(self.folder, manifest["files"]) == manifest["bytes"] else None

    def amend(self, manifest: dict[str, Any]) -> dict[str, Any]:
        """For answers that still hold, though their input has other files now."""
        (self.folder / MANIFEST).write_json(manifest)
        return manifest

    def publish(self, draft: Uri, files: list[str], about: Mapping[str, Any]) -> dict[str, Any]:
        """Moves these files of the draft into place. Returns the manifest."""
        earlier = self.check(files)
        found = _for_each(draft, files, owned_files.checksum_of)
        checksums = {name: each or "" for name, each in zip(files, found, strict=True)}
        listed = {"bytes": _size(draft, files), "files": files, "checksums": checksums}
        manifest = {"format": FORMAT, **about, **listed}
        (draft / MANIFEST).write_json(manifest)
        # Whatever a kill leaves from here on, the next job knows to remove.
        (self.folder / owned_files.WITHDRAWN).write_json(owned_files.note(earlier, checksums))
        if len(files) < 2 or not self._swap(draft, earlier):
            ownership.remove(self.folder, earlier.keys() - {*files[:1]}, first=MANIFEST)
            for names in files[:0:-1], files[:1], [MANIFEST]:
                _for_each(draft, names, lambda file: file.move(self.folder / _inside(draft, file)))
        self.tidy()
        return manifest

    def tidy(self) -> None:
        with suppress(OSError):  # The same job, submitted twice, may still be writing there.
            ownership.remove(self.folder, owned_files.scoring_work(self.folder))
            for each in self.work / "input", self.work:
                each.remove_if_empty()

    def _swap(self, draft: Uri, earlier: owned_files.Owned) -> bool:
        """Many files appear at once by taking the place of a folder that holds nothing else."""
        path, aside = self.folder.path, self._aside.path
        if not self.folder.is_local or self.folder.is_link():
            return False
        if os.path.isdir(self.current) and os.path.samefile(path, self.current):
            return False
        ours = {*earlier, *owned_files.scoring_work(self.folder)}
        if os.path.lexists(aside) or not _holds_only(self.folder, ours):
            return False
        try:
            shutil.copymode(path, draft.path)
            os.rename(path, aside)
        except OSError:  # A mount point, or a parent that is not ours.
            return False
        os.rename(aside + draft.path.removeprefix(path), path)
        self._clear_aside()
        return True

    def _clear_aside(self) -> None:
        aside = OutputDirectory(self._aside)
        ownership.remove(aside.folder, owned_files.answers(aside.folder))
        aside.tidy()
        aside.folder.remove_if_empty()


def _holds_only(folder: Uri, ours: set[str], inner: str = "") -> bool:
    """A folder inside it is raypan's only if something of raypan's is in there."""
    for name in (inner + each for each in (folder / inner).children()):
        if name not in ours and not (
            any(each.startswith(f"{name}/") for each in ours)
            and not (folder / name).is_link()
            and _holds_only(folder, ours, f"{name}/")
        ):
            return False
    return True


def _size(folder: Uri, names: list[str]) -> int | None:
    found = _for_each(folder, names, Uri.entry)
    return sum(each.size or 0 for each in found) if all(each.is_file for each in found) else None


def _for_each(folder: Uri, names: Sequence[str], work: Callable[[Uri], T]) -> list[T]:
    """In an object store, many files at a time."""
    files = [folder / name for name in names]
    return list(map(work, files) if folder.is_local else prefetched(work, files, _REQUESTS_AT_ONCE))


def _inside(folder: Uri, file: Uri) -> str:
    return file.path.removeprefix(f"{folder.path}/")
