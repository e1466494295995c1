"""Refuses to touch a file unless raypan can show that it wrote it, and removes its own."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

DRAFT = r"\.[0-9a-f]{32}\.draft"  # The name of a file that is still being written.


class OutputConflict(UserError):
    """Something of the user's is where a result would go."""

    def __init__(self, file: Uri, cause: str | None = None) -> None:
        cause = cause or "is in the way, and raypan did not write it, or it has changed since"
        super().__init__(f"{file}: {cause}. Move it, or name another output")

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return UserError, self.args


def check(
    folder: Uri, names: Iterable[str], ours: Collection[str], inputs: Sequence[Uri | None] = ()
) -> None:
    """Raise unless each named file is absent, or is in `ours` and is not an input."""
    places, given = defaultdict(set), {str(each.real) for each in inputs if each}
    for name in names:
        places[posixpath.dirname(name)].add(posixpath.basename(name))
    for inner, wanted in places.items():
        place = folder / inner if inner else folder
        check_folder(place)
        for name in sorted(wanted.intersection(place.children())):
            file = place / name
            if str(file.real) in given:
                raise OutputConflict(file, "is an input, and the output would replace it")
            if posixpath.join(inner, name) not in ours or file.is_link():
                raise OutputConflict(file)


def check_folder(folder: Uri) -> None:
    """Raise unless it is a folder, or can become one."""
    while folder.is_local and not (folder.exists() or folder.is_link()):
        folder = folder.parent
    if (folder.exists() or folder.is_link()) and not folder.is_folder():
        raise OutputConflict(folder, "is not a folder, and the output needs one there")


def check_apart(replaced: Uri, inputs: Sequence[Uri | None]) -> None:
    """Raise if an input lies in a folder whose content the job replaces."""
    for each in inputs:
        if each and replaced.holds(each) and each.exists():
            raise OutputConflict(each, f"is an input, and the output would replace {replaced}")


def named(folder: Uri, pattern: str, inner: str = "") -> list[str]:
    """Return the paths of the temporary files in `inner`, known by a hash in their names."""
    children = (folder / inner if inner else folder).children()
    return [posixpath.join(inner, name) for name in children if re.fullmatch(pattern, name)]


def remove(folder: Uri, ours: Iterable[str], first: Sequence[str] = ()) -> None:
    """Remove these files or folders, `first` before the rest, and any parents left empty."""
    names = sorted(ours, key=lambda name: first.index(name) if name in first else len(first))
    for name in names:
        (folder / name).remove()
    parents = {name[:end] for name in names for end, mark in enumerate(name) if mark == "/"}
    for parent in sorted(parents, reverse=True):
        (folder / parent).remove_if_empty()
