"""Which inputs of a folder are new or changed, and no longer being written."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from posixpath import basename, dirname, join
from typing import Protocol
from zipfile import is_zipfile

import psutil

from raypan.corpus import own_files
from raypan.corpus.reading.inventory import NotRead, is_notice, skipped_by_name
from raypan.corpus.records import Source
from raypan.scoring.nightly.ledger import History
from raypan.storage.archives import is_zip
from raypan.storage.lines import unpacked_name
from raypan.storage.listing import Entry, printable
from raypan.storage.stamps import stamp_of
from raypan.storage.uri import Uri

_ABANDONED_SECONDS = 3600  # A file that is unchanged for this long counts as finished.
_ENDINGS = {  # How a complete file ends.
    ".parquet": (b"PAR1",),
    ".json": (b"\n", b"}", b"]"),
    **dict.fromkeys((".jsonl", ".ndjson"), (b"\n", b"}")),
}
_DRAFTS = ".part", ".partial", ".filepart", ".crdownload", ".tmp", ".temp", "~"


class Layout(Protocol):
    """Says which files of an inbox are inputs, as a task does."""

    def group_inputs(self, files: Sequence[str]) -> dict[str, list[str]]: ...

    def why_ignored(self, name: str) -> NotRead: ...


@dataclass(frozen=True)
class Arrival:
    """A table, or a folder of documents."""

    name: str
    source: Source
    files: Mapping[str, Entry]  # By their paths in the inbox.
    stamp: str

    def has_changed(self) -> bool:
        return not all(self._place(each).entry().is_same(each) for each in self.files.values())

    def may_be_unfinished(self, is_read: bool = False) -> bool:
        """Return whether a fault may only mean that the writer has paused.

        A compressed file that could be read to its end is complete.
        """
        files = (e for e in self.files.values() if not is_read or unpacked_name(e.path) == e.path)
        return any(_age(file) < _ABANDONED_SECONDS and not self._is_whole(file) for file in files)

    def in_inbox(self, name: str) -> str:
        """Return a file's path in the inbox, from its path in this input."""
        if self.name == printable(next(iter(self.files))) and not is_zip(self.name):
            return join(dirname(self.name), name)
        return name if self.name == "." else join(self.name, name)

    def located(self, unread: Sequence[NotRead]) -> list[NotRead]:
        """Name unread files by their paths in the inbox."""
        return [replace(each, file=self.in_inbox(each.file)) for each in unread]

    def _place(self, file: Entry) -> Uri:
        return replace(self.source.uri, path=file.path)

    def _is_whole(self, file: Entry) -> bool:
        suffix = os.path.splitext(file.path)[1].lower()
        if suffix == ".txt":
            return True
        with suppress(OSError), self._place(file).open() as content:
            if suffix in (".zip", ".xlsx"):
                return is_zipfile(content)
            tail = content.read_at(4, max((file.size or 0) - 4, 0))
            return bool(tail.endswith(_ENDINGS.get(suffix, (b"\n",))))
        return True


def find(
    layout: Layout, folder: Source, out: Uri, history: History, settle: float
) -> tuple[list[Arrival], list[str], list[NotRead]]:
    """Return the inputs to read now, the files that wait for the next run, and the others."""
    listing, left = _listing(folder, out)
    every = _arrivals(layout, folder, listing)
    grouped = {name for each in every for name in each.files}
    left += (_ignored(layout, name) for name in listing if name not in grouped)
    left += (own for each in every for own in history.unread_in(each.stamp))
    changed = [name for each in every if not history.is_done(each.stamp) for name in each.files]
    young = {name: listing[name] for name in changed if _age(listing[name]) < _ABANDONED_SECONDS}
    before = {name: (folder.uri / name).entry() for name in young}
    if young and (pause := min(settle - min(map(_age, young.values())), settle)) > 0:
        time.sleep(pause)
    held = _open_for_writing() if young and folder.uri.is_local else set()
    busy = {
        name
        for name, file in young.items()
        if (folder.uri / name).entry() != before[name]
        or before[name].size != file.size
        or (held and os.path.realpath(file.path) in held)
    }
    settled = _arrivals(
        layout, folder, {name: listing[name] for name in changed if name not in busy}
    )
    return [each for each in settled if not history.is_done(each.stamp)], sorted(busy), left


def present(layout: Layout, folder: Source, out: Uri) -> list[Arrival]:
    """Return all the inputs that are in the folder."""
    return _arrivals(layout, folder, _listing(folder, out)[0])


def _listing(folder: Source, out: Uri) -> tuple[dict[str, Entry], list[NotRead]]:
    """The files that may be inputs, and the others. The output and `--texts` are in neither."""
    own = tuple(f"{each.real}/" for each in (out, folder.texts) if each)
    listing, left = {}, []
    for name, file in folder.uri.entries(recursive=True).items():
        if f"{(folder.uri / name).real}/".startswith(own) or own_files.WORK.search(name):
            continue
        if file.fault:
            left.append(NotRead(printable(name), file.fault))
        elif known := skipped_by_name(name):
            left.append(replace(known, is_usual=True))
        elif "/_" in f"/{name}" or name.lower().endswith(_DRAFTS):
            left.append(NotRead(printable(name), "has the name of a draft", is_usual=True))
        else:
            listing[name] = file
    return listing, left


def _ignored(layout: Layout, name: str) -> NotRead:
    left = layout.why_ignored(printable(name))
    return replace(left, is_usual=left.is_usual or is_notice(name))


def _arrivals(layout: Layout, folder: Source, listing: Mapping[str, Entry]) -> list[Arrival]:
    found = []
    for name, paths in layout.group_inputs(list(listing)).items():
        inside = None if is_zip(name) and name in listing else list(map(basename, paths))
        source = replace(folder, uri=folder.uri / name if name else folder.uri, files=inside)
        files = {path: listing[path] for path in paths}
        own = source if inside is None else replace(source, split=None)
        found.append(Arrival(printable(name) or ".", own, files, stamp_of(files.values())))
    return found


def _age(file: Entry) -> float:
    return time.time() - (file.mtime_ns or 0) / 1e9


def _open_for_writing() -> set[str]:
    """The files that any visible process on this machine has open for writing."""
    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            paths |= {f.path for f in process.open_files() if getattr(f, "mode", "r") != "r"}
    return paths
