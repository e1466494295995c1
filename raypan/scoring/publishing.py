"""A folder of answers. They replace an earlier job's, whole, and the manifest vouches for them."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from raypan.storage import Uri

MANIFEST = "_manifest.json"
REJECTS = "_rejects.jsonl"
FORMAT = 1


@dataclass(frozen=True)
class Outlet:
    folder: Uri

    @property
    def work(self) -> Uri:
        """What an unfinished job keeps."""
        return self.folder / ".scoring"

    @property
    def _aside(self) -> Uri:
        return self.folder.parent / f".{self.folder.name}.replaced"

    def recover(self) -> None:
        """From a job that died between the two steps of `_swap`."""
        if self.folder.is_local and self._aside.exists():
            with suppress(OSError):
                os.rename(self._aside.path, self.folder.path)
            self._aside.remove()

    def published(self, wanted: Mapping[str, Any]) -> dict[str, Any] | None:
        """The manifest, if it has these values and its files are as it says."""
        manifest = _read(self.folder / MANIFEST)
        if any(manifest.get(key) != value for key, value in wanted.items()):
            return None
        return manifest if _size(self.folder, manifest["files"]) == manifest["bytes"] else None

    def publish(self, draft: Uri, files: list[str], about: Mapping[str, Any]) -> dict[str, Any]:
        """Moves these files of the draft into place. Returns the manifest."""
        manifest = {"format": FORMAT, **about, "bytes": _size(draft, files), "files": files}
        (draft / MANIFEST).write_json(manifest)
        withdrawn = self.work / "withdrawn.json"
        earlier = {
            name
            for file in (self.folder / MANIFEST, withdrawn)
            for name in _read(file).get("files", [])
        }
        if len(files) < 2 or not self._swap(draft, earlier):
            # Whatever a kill leaves from here on, the next job knows to remove.
            withdrawn.write_json({"files": sorted({*earlier, *files})})
            (self.folder / MANIFEST).remove()
            if earlier:
                for name in earlier.intersection(self.folder.files(recursive=True)) - {*files[:1]}:
                    (self.folder / name).remove()
            for name in *files[::-1], MANIFEST:
                (draft / name).move(self.folder / name)
        self.tidy()
        return manifest

    def tidy(self) -> None:
        with suppress(OSError):  # The same job, submitted twice, may still be writing there.
            self.work.remove()

    def _swap(self, draft: Uri, earlier: set[str]) -> bool:
        """Many files appear at once by taking the place of a folder that holds nothing else."""
        path, aside = self.folder.path, self._aside.path
        if not self.folder.is_local or os.path.islink(path) or os.path.samefile(path, "."):
            return False
        ours = {self.work.name, MANIFEST, *(name.partition("/")[0] for name in earlier)}
        others = set(self.folder.listing(recursive=True)) - earlier - {MANIFEST}
        if set(os.listdir(path)) - ours or any(not n.startswith(self.work.name) for n in others):
            return False
        try:
            shutil.copymode(path, draft.path)
            os.rename(path, aside)
        except OSError:  # A mount point, or a parent that is not ours.
            return False
        os.rename(aside + draft.path.removeprefix(path), path)
        self._aside.remove()
        return True


def _read(file: Uri) -> dict[str, Any]:
    try:
        content = file.read_json() if file.exists() else {}
    except FileNotFoundError:
        return {}
    return content if isinstance(content, dict) else {}


def _size(folder: Uri, names: list[str]) -> int | None:
    found = folder.fs.get_file_info([(folder / name).path for name in names])
    return sum(each.size for each in found) if all(each.is_file for each in found) else None
