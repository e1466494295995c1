"""Which inputs of a folder are new or changed, and no longer being written."""

import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil
from pyarrow.fs import FileInfo

from raypan.corpus.records import Source
from raypan.stamps import stamp_of
from raypan.storage import Uri
from raypan.task import Task

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 3600  # After this long without a write, a file is as whole as it will get.
_ENDINGS = {".parquet": (b"PAR1",), ".jsonl": (b"\n", b"}"), ".ndjson": (b"\n", b"}")}


@dataclass(frozen=True)
class Arrival:
    """A table, or a folder of documents."""

    name: str
    source: Source
    files: list[FileInfo]
    stamp: str

    def has_changed(self) -> bool:
        now = self.source.uri.fs.get_file_info([file.path for file in self.files])
        return stamp_of(self.source.uri, now) != self.stamp

    def may_be_unfinished(self) -> bool:
        """Of one that cannot be read: its writer may only have paused."""
        return any(_age(file) < _ABANDONED_SECONDS and not self._ends(file) for file in self.files)

    def _ends(self, file: FileInfo) -> bool:
        suffix = os.path.splitext(file.path)[1].lower()
        if suffix == ".txt":
            return True
        with self.source.uri.fs.open_input_file(file.path) as content:
            tail = content.read_at(4, max(file.size - 4, 0))
        return bool(tail.endswith(_ENDINGS.get(suffix, (b"\n",))))


def find(
    task: Task, folder: Source, out: Uri, stamps: Mapping[str, str], settle: float
) -> tuple[list[Arrival], list[str]]:
    """What to read now, and the names of the files that are left for the next run."""
    listing = _listing(folder, out)
    changed = [
        name
        for each in _arrivals(task, folder, listing)
        if each.stamp != stamps.get(each.name)
        for name in (file.path.removeprefix(f"{folder.uri.path}/") for file in each.files)
    ]
    young = {name: listing[name] for name in changed if _age(listing[name]) < _ABANDONED_SECONDS}
    before = {name: stamp_of(folder.uri, [file]) for name, file in young.items()}
    if young and (pause := min(settle - min(map(_age, young.values())), settle)) > 0:
        time.sleep(pause)
    now = folder.uri.fs.get_file_info([file.path for file in young.values()])
    held = _open_for_writing() if young and folder.uri.is_local else set()
    busy = {
        name
        for name, file in zip(young, now, strict=True)
        if stamp_of(folder.uri, [file]) != before[name] or os.path.realpath(file.path) in held
    }
    calm = _arrivals(task, folder, {name: listing[name] for name in changed if name not in busy})
    return [each for each in calm if each.stamp != stamps.get(each.name)], sorted(busy)


def _listing(folder: Source, out: Uri) -> dict[str, FileInfo]:
    """Writers mark their drafts with `.` or `_`."""
    return {
        name: file
        for name, file in folder.uri.listing(recursive=True).items()
        if not any(mark in f"/{name}" for mark in ("/.", "/_"))
        and folder.uri / name != folder.texts
        and not (folder.uri.root == out.root and file.path.startswith(f"{out.path}/"))
    }


def _arrivals(task: Task, folder: Source, listing: Mapping[str, FileInfo]) -> list[Arrival]:
    found = []
    for name, paths in task.deliveries(list(listing)).items():
        inside = None if name in listing else [path.rpartition("/")[2] for path in paths]
        source = replace(folder, uri=folder.uri / name if name else folder.uri, files=inside)
        files = [listing[path] for path in paths]
        found.append(Arrival(name or ".", source, files, stamp_of(folder.uri, files)))
    return found


def _age(file: FileInfo) -> float:
    return float(time.time() - file.mtime_ns / 1e9)


def _open_for_writing() -> set[str]:
    """By the processes of this machine that this one may look at."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {f.path for f in process.open_files() if getattr(f, "mode", "r") != "r"}
    return paths
