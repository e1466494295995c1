"""A folder that a command writes its result into, safely however often it is killed.

A file there is raypan's if a manifest or a journal lists its checksum. The journal is written
before any file is replaced, so that the next job knows whatever a kill or a full disk leaves.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raypan.storage import ownership, stored_file
from raypan.storage.locations import persistent
from raypan.storage.stored_file import Content, checksum_of
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

Checksums = dict[str, str]  # By each file's path in the folder.


@dataclass(frozen=True)
class Layout:
    """What one command keeps in its output folder."""

    journal: str
    records: Sequence[str] = ()  # The files that vouch for others, in the order of their removal.
    replaceable: Callable[[Uri], Checksums] | None = None  # Finds what an earlier job wrote.
    alone: str | None = None  # What the result is called, if it needs the folder to itself.


@dataclass(frozen=True)
class OutputFolder:
    folder: Uri
    layout: Layout
    inputs: Sequence[Uri | None] = ()

    def owned(self) -> Checksums:
        """Return the files that this command may replace, with its journal."""
        folder, layout = self.folder, self.layout
        found = layout.replaceable(folder) if layout.replaceable else {}
        if (listed := self._journalled()) is not None:
            found |= matching(folder, listed) | present(folder, [layout.journal])
        return found

    def check(self, names: Iterable[str] = ()) -> Checksums:
        """Refuse whatever is in the way of these files, and return the files that may go."""
        ours = self.owned()
        if self.layout.alone:
            ownership.check_folder(persistent(self.folder, "-o"))
            for name in self.folder.entries(recursive=True):
                if name not in ours and "/." not in f"/{name}":
                    raise UserError(
                        f"{self.folder}: exists already, with {name}."
                        f" Name a new folder for {self.layout.alone}"
                    )
        ownership.check(self.folder, [*names, self.layout.journal], ours, self.inputs)
        return ours

    def announce(self, coming: Checksums) -> Checksums:
        """Journal the files to come beside those that are there, and return the latter."""
        earlier = self.check(coming)
        earlier.pop(self.layout.journal, None)
        names = sorted({*earlier, *coming})
        both = {n: sorted({each[n] for each in (earlier, coming) if n in each}) for n in names}
        (self.folder / self.layout.journal).write_json({"files": names, "checksums": both})
        return earlier

    def withdraw(self, names: Iterable[str]) -> None:
        """Remove these files, the records first, so that no record outlives what it lists."""
        ownership.remove(self.folder, names, self.layout.records)

    def replace(self, files: Mapping[str, Content], move: bool = False) -> None:
        """Put these files, in order, in an earlier result's place. Stored files may be moved."""
        self.withdraw(self.announce(checksums(files)))
        for name, content in files.items():
            if move and isinstance(content, stored_file.StoredFile):
                content.uri.move(self.folder / name)
            else:
                stored_file.write(content, self.folder / name)

    def close(self) -> None:
        """Remove the journal, once the result's own manifest lists its files."""
        if self._journalled() is not None:
            self.withdraw(present(self.folder, [self.layout.journal]))

    def _journalled(self) -> dict[str, Any] | None:
        """Return the checksums that the journal lists, or None if raypan wrote none there."""
        journal = (self.folder / self.layout.journal).json_object()
        if journal.keys() == {"files", "checksums"} and isinstance(journal["checksums"], dict):
            return journal["checksums"]
        return None


def checksums(files: Mapping[str, Content]) -> Checksums:
    return {name: stored_file.checksum(content) for name, content in files.items()}


def present(folder: Uri, names: Iterable[str]) -> Checksums:
    """Return the checksums of those files that exist. A link is never raypan's."""
    inside = (name for name in names if not {"", ".."} & set(name.split("/")))
    files = (name for name in inside if not (folder / name).is_link())
    return {name: each for name in files if (each := checksum_of(folder / name))}


def matching(folder: Uri, listed: Mapping[str, Any]) -> Checksums:
    """Return the files that have their listed checksum, or one of a list of them."""
    allowed = {name: each if isinstance(each, list) else [each] for name, each in listed.items()}
    return {name: each for name, each in present(folder, listed).items() if each in allowed[name]}
