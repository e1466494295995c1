"""Checkpoints on storage. A folder is one only once its record, which is written last, is there."""

import logging
import re
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from raypan.storage import ownership
from raypan.storage.stored_file import StoredFile, checksum_of
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

FORMAT = 2  # In format 1, one file has all the weights, and another all the best weights.
FOLDER, RECORD = "checkpoints", "checkpoint.json"
_NAME = r"step-\d{8,}-[0-9a-f]{6}"
_FILE = re.compile(
    rf"((weights|best)(-\d+)?|moments-\d+)\.safetensors|(best|checkpoint)\.json|{ownership.DRAFT}"
)


@dataclass(frozen=True)
class Checkpoint:
    folder: Uri
    state: Mapping[str, Any]
    files: Mapping[str, str]  # Each file's checksum.

    def read(self, name: str) -> bytes:
        return (self.folder / name).read()

    def tensors(self, kind: str) -> list[StoredFile]:
        """Return the files of one kind, such as `weights`, however many workers wrote them."""
        names = (name for name in self.files if re.fullmatch(rf"{kind}(-\d+)?\.safetensors", name))
        return [StoredFile(self.folder / name, self.files[name]) for name in names]

    def check(self) -> None:
        files = [(self.folder / name).existing() for name in self.files]
        with ThreadPoolExecutor() as pool:
            for file, found in zip(files, pool.map(checksum_of, files), strict=True):
                if found != self.files[file.name]:
                    raise UserError(f"{file}: it does not match its checksum")

    def complete(self) -> None:
        record = {"format": FORMAT, "state": self.state, "files": self.files}
        (self.folder / RECORD).write_json(record)


@dataclass(frozen=True)
class Checkpoints:
    output: Uri

    @property
    def root(self) -> Uri:
        return self.output / FOLDER

    def new_folder(self, step: int) -> Uri:
        """Return a unique folder, so that a dying worker writes nothing into its successor's."""
        return self.root / f"step-{step:08}-{uuid.uuid4().hex[:6]}"

    def whole(self) -> list[Uri]:
        """Return the folders that have their record, the newest first."""
        return [each for each in self._folders() if (each / RECORD).exists()]

    def latest(self) -> Checkpoint | None:
        """Return the newest checkpoint that is whole and undamaged."""
        for folder in self.whole():
            try:
                record = (folder / RECORD).read_json()
                if record["format"] not in (1, FORMAT):
                    break
                found = Checkpoint(folder, record["state"], record["files"])
                found.check()
                return found
            except (UserError, KeyError, TypeError) as error:
                log.warning(f"passing over the damaged checkpoint {folder.name}: {error}")
        else:
            return None
        raise UserError(f"{folder}: not in checkpoint format {FORMAT}; it may need a newer raypan")

    def prune(self, newest: Uri, keep: int) -> None:
        """Remove all but the last whole checkpoints, among those up to the newest one's step."""
        step = newest.name.rpartition("-")[0]
        kept = [newest, *[each for each in self.whole() if each.name < step][: keep - 1]]
        for folder in self._folders():
            if folder not in kept and folder.name[: len(step)] <= step:
                _remove(folder)

    def clear(self) -> None:
        for folder in self._folders():
            _remove(folder)

    def _folders(self) -> list[Uri]:
        names = ownership.named(self.root, _NAME)
        return [self.root / name for name in names][::-1]


def _remove(folder: Uri) -> None:
    ownership.remove(folder, filter(_FILE.fullmatch, folder.listing()), [RECORD])
    folder.remove_if_empty()
