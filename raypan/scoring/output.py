"""A folder of answers. They replace an earlier job's, whole, and the manifest vouches for them."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from raypan.storage import lock, ownership
from raypan.storage.lock import OutputLock
from raypan.storage.output_folder import Checksums, Layout, OutputFolder, matching, present
from raypan.storage.stored_file import checksum_of
from raypan.storage.uri import Uri
from raypan.utils.pipeline import prefetched

FORMAT = 1
MANIFEST, REJECTS = "_manifest.json", "_rejects.jsonl"
WORK = ".scoring"
MODEL_WORK = "model-[0-9a-f]{16}"  # The name of the folder for one model's vectors and answers.

_JOURNAL = f"{WORK}/withdrawn.json"
_ANSWER = re.compile(
    r"(answers|matches)\.(jsonl|csv|parquet)|vectors\.parquet|_(rejects|left_out)\.jsonl"
    r"|([^/.][^/]*/)?solution-problem-[^/]+\.json"
)
_REQUESTS_AT_ONCE = 32

T = TypeVar("T")


def manifest_in(folder: Uri) -> dict[str, Any]:
    """Return the manifest of `score`, `search` or `embed`, or {} if raypan wrote none there."""
    found = (folder / MANIFEST).json_object()
    is_ours = {"raypan", "scores", "records", "rejects", "bytes"} <= found.keys()
    return found if is_ours and found.get("format") == FORMAT and _lists_answers(found) else {}


def _lists_answers(record: Mapping[str, Any]) -> bool:
    names = record.get("files")
    return isinstance(names, list) and all(
        isinstance(name, str) and (name == MANIFEST or _ANSWER.fullmatch(name)) for name in names
    )


def _replaceable(folder: Uri) -> Checksums:
    """Return an earlier job's files. The first release kept no checksums, so size decides."""
    journal, listed = (folder / _JOURNAL).json_object(), manifest_in(folder)
    found = present(folder, [MANIFEST] if listed else [])
    if _lists_answers(journal) and "checksums" not in journal:
        found |= present(folder, [*journal["files"], _JOURNAL])
    entries = {name: (folder / name).entry() for name in listed.get("files", [])}
    there = {name: each for name, each in entries.items() if each.is_file}
    if "checksums" in listed:
        found |= matching(folder, {name: listed["checksums"].get(name) for name in there})
    elif len(there) < len(entries):  # Then the total size proves nothing.
        published = (folder / MANIFEST).entry().mtime_ns or 0
        found |= present(folder, (n for n, e in there.items() if (e.mtime_ns or 0) <= published))
    elif sum(each.size or 0 for each in there.values()) == listed.get("bytes"):
        found |= present(folder, there)
    return found | present(folder, (name for name, each in there.items() if not each.size))


_LAYOUT = Layout(_JOURNAL, records=[MANIFEST], replaceable=_replaceable)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


@dataclass(frozen=True)
class OutputDirectory:
    """The output of one job. Jobs with the same `key` give the same result, and may overlap."""

    folder: Uri
    inputs: Sequence[Uri | None] = ()
    command: str = "score"
    key: str = "0" * 12
    current: str = field(default_factory=_current_folder)  # The command's, not a task's.

    @property
    def work(self) -> Uri:
        """Return the folder for what an unfinished job keeps."""
        return self.folder / WORK

    @property
    def _output(self) -> OutputFolder:
        return OutputFolder(self.folder, _LAYOUT, self.inputs)

    @property
    def _lock(self) -> OutputLock:
        return OutputLock.for_key(self.work, self.key)

    @property
    def _aside(self) -> Uri:
        return self.folder.parent / f".{self.folder.name}.replaced"

    def recover(self) -> None:
        """Undo what a job left that died between the two steps of `_swap`."""
        aside = self._aside
        if aside.is_local and os.path.isdir(aside.path) and OutputDirectory(aside)._unfinished():
            try:
                os.rename(aside.path, self.folder.path)
            except OSError:
                self._clear_aside()

    def check(self, files: Iterable[str]) -> None:
        """Refuse whatever is in the way of these files."""
        ownership.check_apart(self.work, self.inputs)
        ownership.check_folder(self.work / "input")
        try:
            self._check(files)
        except ownership.OutputConflict:  # The same job, submitted twice, may just have published.
            self._check(files)

    def _check(self, files: Iterable[str]) -> None:
        earlier = manifest_in(self.folder)
        if earlier and (other := earlier.get("command", "score")) != self.command:
            raise ownership.OutputConflict(self.folder, f"holds the result of `raypan {other}`")
        self._output.check([*files, MANIFEST, *earlier.get("files", ())])

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep different jobs out while this one works. Its work is cleared away if it succeeds."""

        def release() -> None:
            with suppress(OSError):
                (self.work / "input").remove_if_empty()
                if self.work.children() == [lock.OWNER]:
                    self.tidy()

        with self._lock.held(release):
            yield
            self.tidy()

    def staged_inputs(self) -> list[Uri]:
        """Return the folders in which this job and earlier ones have stored their inputs."""
        return [self.work / name for name in ownership.named(self.work, "[0-9a-f]{16}", "input")]

    def published(self, wanted: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the manifest, if it has these values and its files are as it says."""
        manifest = manifest_in(self.folder)
        if not manifest or any(manifest.get(key) != value for key, value in wanted.items()):
            return None
        return manifest if _size(self.folder, manifest["files"]) == manifest["bytes"] else None

    def amend(self, manifest: dict[str, Any]) -> dict[str, Any]:
        """Rewrite the manifest of answers that still hold, though their input has other files."""
        (self.folder / MANIFEST).write_json(manifest)
        return manifest

    def publish(self, draft: Uri, files: list[str], facts: Mapping[str, Any]) -> dict[str, Any]:
        """Move these files of the draft into place, and return the manifest."""
        self.check(files)
        found = _for_each(draft, files, checksum_of)
        checksums = {name: each or "" for name, each in zip(files, found, strict=True)}
        listed = {"bytes": _size(draft, files), "files": files, "checksums": checksums}
        manifest = {"format": FORMAT, **facts, **listed}
        (draft / MANIFEST).write_json(manifest)
        if not self._lock.is_free():
            self._lock.check()
        earlier = self._output.announce(checksums)
        if len(files) < 2 or not self._swap(draft, earlier):
            self._output.withdraw(earlier.keys() - {*files[:1]})
            for names in files[:0:-1], files[:1], [MANIFEST]:
                _for_each(draft, names, lambda file: file.move(self.folder / _inside(draft, file)))
        return manifest

    def tidy(self) -> None:
        """Remove the work of finished and killed jobs, unless a different job has claimed it."""
        if self._lock.is_free():
            self._clear_work()

    def _unfinished(self) -> list[str]:
        """Return the paths of what jobs keep in the work folder, its owner last."""
        names = f"{MODEL_WORK}|draft-[0-9a-f]{{12}}|{ownership.DRAFT}"
        found = ownership.named(self.folder, names, WORK)
        found += [_inside(self.folder, each) for each in self.staged_inputs()]
        if _lists_answers((self.folder / _JOURNAL).json_object()):
            found.append(_JOURNAL)
        return [*found, f"{WORK}/{lock.OWNER}"] if lock.owner(self.work) else found

    def _clear_work(self) -> None:
        with suppress(OSError):  # The same job, submitted twice, may still be writing there.
            ownership.remove(self.folder, self._unfinished())
            for each in self.work / "input", self.work:
                each.remove_if_empty()

    def _swap(self, draft: Uri, earlier: Checksums) -> bool:
        """Make many files appear at once, in the place of a folder that holds nothing else."""
        path, aside = self.folder.path, self._aside.path
        if not self.folder.is_local or self.folder.is_link():
            return False
        if os.path.isdir(self.current) and os.path.samefile(path, self.current):
            return False
        if os.path.lexists(aside) or not _holds_only(self.folder, {*earlier, *self._unfinished()}):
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
        aside._output.withdraw(aside._output.owned().keys() - {_JOURNAL})
        aside._clear_work()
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
