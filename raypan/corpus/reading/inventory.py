"""Every file of an input is read, or is named as not read, with the reason.

A reader takes its files from an `Inventory`, and whatever it does not take is in the `ReadReport`.
"""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from raypan.corpus import own_files
from raypan.corpus.records import Reject
from raypan.storage import archives, lines
from raypan.storage.listing import printable
from raypan.storage.stamps import may_be_input
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of

log = logging.getLogger(__name__)

_FEW, _MANY = 5, 100  # The most files that a line of the log names.
_NESTED = "is a zip file inside another"
_CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini", "_SUCCESS", "_metadata", "_common_metadata")


@dataclass(frozen=True)
class NotRead:
    """A file that was not read, with the reason."""

    file: str
    reason: str  # Worded to follow the file's name.
    is_usual: bool = False  # No cause for a warning, such as labels beside pairs to score.

    def __str__(self) -> str:
        return f"{self.file} {self.reason}"

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> Self:
        return cls(given["file"], given["reason"], given["usual"])

    def as_json(self) -> dict[str, Any]:
        return {"file": self.file, "reason": self.reason, "usual": self.is_usual}


@dataclass(frozen=True)
class ReadReport:
    """The files of an input that were read and not read, by their paths in it."""

    read: Sequence[str] = ()
    not_read: Sequence[NotRead] = ()

    @classmethod
    def in_manifest(cls, manifest: Mapping[str, Any]) -> Self:
        left = map(NotRead.from_json, manifest.get("not_read", ()))
        return cls(manifest.get("read", ()), list(left))

    def for_manifest(self) -> dict[str, Any]:
        return {"read": list(self.read), "not_read": [each.as_json() for each in self.not_read]}

    def merged(self, other: "ReadReport") -> "ReadReport":
        """Return the report of two passes over one input: not read is what neither of them read."""
        left = {each.file: each for each in (*other._not_read_by(self), *self._not_read_by(other))}
        return ReadReport(sorted({*self.read, *other.read}), [left[name] for name in sorted(left)])

    def _not_read_by(self, other: "ReadReport") -> list[NotRead]:
        read, left = set(other.read), {each.file for each in other.not_read}
        return [
            each
            for each in self.not_read
            # A sheet or row is named after its file and a colon.
            if each.file in left or read.isdisjoint((each.file, each.file.rpartition(": ")[0]))
        ]

    def warn(self, place: Uri) -> None:
        """Log a line for each reason: a warning, unless the reason is a usual one."""
        by_reason = defaultdict(list)
        for each in self.not_read:
            by_reason[each.is_usual, each.reason].append(each.file)
        for (is_usual, reason), files in by_reason.items():
            level, most = (logging.INFO, _FEW) if is_usual else (logging.WARNING, _MANY)
            if len(files) == 1:
                log.log(level, f"{place}: not read: {files[0]} {reason}")
                continue
            more = len(files) - most
            named = ", ".join(files[:most]) + (f" and {more:,} more" if more > 0 else "")
            log.log(level, f"{place}: {len(files):,} files are not read. Each {reason}: {named}")


class NothingToRead(UserError):
    """No file of an input is of a kind that the job reads."""

    not_read: Sequence[NotRead] = ()


class Inventory:
    """An input's `files` that a reader has neither taken nor skipped yet, by their sorted paths.

    A zip file counts as a folder. `only` narrows a folder to some of its files.
    """

    def __init__(self, place: Uri, only: Sequence[str] | None = None) -> None:
        self.place, self.files = place.existing(), dict[str, Uri]()
        self.is_one_file = not place.is_folder() and not archives.is_zip(place.name)
        self._read: set[str] = set()
        self._skipped: dict[str, NotRead] = {}
        if not place.is_folder() and (fault := place.entry().fault):
            raise UserError.of_file(place, f"{fault}. Save the input in a file")
        if self.is_one_file:
            self.files = {place.name: place}
            return
        if only is not None:
            self.files = {name: place / name for name in only}
        elif place.is_folder():
            self._walk()
        else:
            self.files = archives.members(place)
        self._skip_by_name()
        self._open_archives()
        self._skip_copies()

    def take(self, name: str, except_for: Mapping[str, str] | None = None) -> Uri:
        """Mark a file as read, except for some of its sheets or rows, each with the reason."""
        self._read.add(name)
        for where, reason in (except_for or {}).items():
            self.skip([f"{name}: {where}"], reason)
        return self.files.pop(name)

    def give_up(self, skipped: Iterable[Reject]) -> None:
        """Mark files or messages that were taken, and then could not be read."""
        above = str(self.place.parent if self.is_one_file else self.place).rstrip("/")
        for each in skipped:
            self.skip([each.where.removeprefix(f"{above}/")], each.reason)

    def skip(self, names: Iterable[str], reason: str, is_usual: bool = False) -> None:
        """Mark files as not read, for a reason that is worded to follow their names."""
        for name in list(names):
            self.files.pop(name, None)
            self._read.discard(name)
            self._skipped[name] = NotRead(printable(name), reason, is_usual)

    def take_all_of(self, other: "Inventory", reason: str) -> None:
        """Add the report of a second input, such as `--texts`, which may lie inside this one."""
        own, place, outer = other.close(reason), other.place.real, self.place.real
        if self.is_one_file or not outer.holds(place):
            path = str(other.place)
        else:
            path = posixpath.relpath(place.path, outer.path)
        above = posixpath.dirname(path) if other.is_one_file else path.removesuffix(".")
        for name in (posixpath.join(above, each) for each in own.read):
            self.files.pop(name, None)
            self._skipped.pop(name, None)
            self._read.add(name)
        for each in own.not_read:
            if (name := posixpath.join(above, each.file)) not in self.files:
                self._skipped.setdefault(name, replace(each, file=printable(name)))

    def close(self, reason: str) -> ReadReport:
        """Return the final report. Files that remain are skipped for `reason`."""
        self.skip(filter(is_notice, self.files), reason, is_usual=True)
        self.skip(self.files, reason)
        left = [self._skipped[name] for name in sorted(self._skipped)]
        return ReadReport(sorted(set(map(printable, self._read))), left)

    def refusal(self, lack: str, reason: str) -> NothingToRead:
        """Return the error for an input that has nothing to read."""
        left = sorted(self.close(reason).not_read, key=lambda each: each.is_usual)
        if not left:
            return NothingToRead.of_file(self.place, lack)
        more = f", and {len(left) - 1:,} more" if left[1:] else ""
        error = NothingToRead.of_file(self.place, f"{lack}.", f"Not read: {left[0]}{more}")
        error.not_read = left
        return error

    def _walk(self) -> None:
        for name, entry in self.place.entries(recursive=True).items():
            if own_files.WORK.search(name):
                continue
            if entry.fault:
                self.skip([name], entry.fault)
            else:
                self.files[name] = self.place / name

    def _skip_by_name(self) -> None:
        split = [posixpath.split(name) for name in self.files]
        own = {folder for folder, name in split if folder and name in own_files.FOLDER_MARKERS}
        for name in list(self.files):
            if left := skipped_by_name(name):
                self.skip([name], left.reason, left.is_usual)
            elif own and not own.isdisjoint(_folders_above(name)):
                self.skip([name], "is part of a model or a prepared corpus", is_usual=True)

    def _open_archives(self) -> None:
        zips = [name for name in self.files if archives.is_zip(name)]
        for name in zips:
            if isinstance(file := self.files.pop(name), archives.Member):
                self.skip([name], _NESTED)
                continue
            try:
                inside = archives.members(file)
            except UserError as error:
                self.skip([name], why_unread(error))
                continue
            self.files |= {f"{name}/{inner}": member for inner, member in inside.items()}
            if not inside:
                self.skip([name], "is empty")
            self.skip([f"{name}/{each}" for each in inside if archives.is_zip(each)], _NESTED)
        if zips:
            self.files = dict(sorted(self.files.items()))
            self._skip_by_name()

    def _skip_copies(self) -> None:
        """Skip a compressed file whose uncompressed copy is here too."""
        for name, file in list(self.files.items()):
            for twin in _unpacked_names(name):
                if twin in self.files and lines.are_alike(file, self.files[twin]):
                    self.skip([name], "is a packed copy of another file here", is_usual=True)
                    break


def skipped_by_name(name: str) -> NotRead | None:
    """Return why every reader skips a file of this name, or None."""
    parts = name.split("/")
    if parts[-1] in _CLUTTER or "__MACOSX" in parts or parts[-1].startswith(("._", "~$")):
        return NotRead(printable(name), "is a file that a program keeps for itself", True)
    if (
        parts[-1] in own_files.RECORDS
        or "mlartifacts" in parts[:-1]
        or parts[-1].startswith("mlflow.db")
    ):
        return NotRead(printable(name), "has the name of one of raypan's own results", True)
    if any(part.startswith(".") for part in parts):
        return NotRead(printable(name), "is hidden", not may_be_input(name))
    return None


def names_in(place: Uri) -> str:
    """Return a hash of all file names, including those that no reader takes."""
    names = place.entries(recursive=True) if place.is_folder() else ()
    return digest_of([name for name in names if not own_files.WORK.search(name)])


def is_notice(name: str) -> bool:
    """Return whether a file is a README or a licence."""
    return posixpath.basename(name).partition(".")[0].lower() in ("readme", "license", "licence")


def why_unread(error: Exception) -> str:
    """Return the cause of an error about a file, worded to follow the file's name."""
    reason = error.reason if isinstance(error, UserError) else None
    return reason or f"cannot be read: {error}"


def _folders_above(name: str) -> list[str]:
    return [name[:end] for end, mark in enumerate(name) if mark == "/"]


def _unpacked_names(name: str) -> list[str]:
    end = name.lower().find(".zip/")
    if end >= 0:
        stem, inner = name[:end], name[end + 5 :]
        return [posixpath.join(posixpath.dirname(stem), inner), f"{stem}/{inner}"]
    return [plain] if (plain := lines.unpacked_name(name)) != name else []
