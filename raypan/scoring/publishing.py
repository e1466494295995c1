"""A folder of answers. They replace an earlier job's, whole, and the manifest vouches for them."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from raypan import ownership
from raypan.ownership import evidence
from raypan.ownership.evidence import MANIFEST
from raypan.storage import Uri

REJECTS = "_rejects.jsonl"
FORMAT = 1


@dataclass(frozen=True)
class Outlet:
    folder: Uri
    inputs: Sequence[Uri | None] = ()

    @property
    def work(self) -> Uri:
        """What an unfinished job keeps."""
        return self.folder / evidence.SCORING

    @property
    def _aside(self) -> Uri:
        return self.folder.parent / f".{self.folder.name}.replaced"

    def recover(self) -> None:
        """From a job that died between the two steps of `_swap`."""
        aside = self._aside
        if aside.is_local and os.path.isdir(aside.path) and evidence.scoring_work(aside):
            try:
                os.rename(aside.path, self.folder.path)
            except OSError:
                self._clear_aside()

    def check(self, files: Iterable[str]) -> evidence.Owned:
        """Refuses whatever is in the way of these files. Returns those of an earlier job."""
        ownership.check_apart(self.work, self.inputs)
        ownership.check_folder(self.work / "input")
        try:
            return self._check(files)
        except ownership.InTheWay:  # The same job, submitted twice, may just have published.
            return self._check(files)

    def _check(self, files: Iterable[str]) -> evidence.Owned:
        ours, earlier = evidence.answers(self.folder), evidence.manifest(self.folder)
        names = *files, MANIFEST, *earlier.get("files", ()), evidence.WITHDRAWN
        ownership.check(
            self.folder, names, {*ours, *evidence.scoring_work(self.folder)}, self.inputs
        )
        return ours

    def published(self, wanted: Mapping[str, Any]) -> dict[str, Any] | None:
        """The manifest, if it has these values and its files are as it says."""
        manifest = evidence.manifest(self.folder)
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
        checksums = {name: evidence.checksum_of(draft / name) or "" for name in files}
        listed = {"bytes": _size(draft, files), "files": files, "checksums": checksums}
        manifest = {"format": FORMAT, **about, **listed}
        (draft / MANIFEST).write_json(manifest)
        # Whatever a kill leaves from here on, the next job knows to remove.
        (self.folder / evidence.WITHDRAWN).write_json(evidence.note(earlier, checksums))
        if len(files) < 2 or not self._swap(draft, earlier):
            ownership.remove(self.folder, earlier.keys() - {*files[:1]}, first=MANIFEST)
            for name in *files[::-1], MANIFEST:
                (draft / name).move(self.folder / name)
        self.tidy()
        return manifest

    def tidy(self) -> None:
        with suppress(OSError):  # The same job, submitted twice, may still be writing there.
            ownership.remove(self.folder, evidence.scoring_work(self.folder))
            for each in self.work / "input", self.work:
                each.remove_if_empty()

    def _swap(self, draft: Uri, earlier: evidence.Owned) -> bool:
        """Many files appear at once by taking the place of a folder that holds nothing else."""
        path, aside = self.folder.path, self._aside.path
        if not self.folder.is_local or self.folder.is_link() or os.path.samefile(path, "."):
            return False
        ours = {*earlier, *evidence.scoring_work(self.folder)}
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
        aside = Outlet(self._aside)
        ownership.remove(aside.folder, evidence.answers(aside.folder))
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
    found = [(folder / name).entry() for name in names]
    return sum(each.size or 0 for each in found) if all(each.is_file for each in found) else None
