"""raypan deletes or replaces only files that it can show it wrote, and refuses to touch others.

`owned_files` says which files of a folder are raypan's. Every command asks here before it starts.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from raypan.storage import owned_files
from raypan.storage.locations import persistent
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError


class OutputConflict(UserError):
    def __init__(self, file: Uri, cause: str | None = None) -> None:
        cause = cause or "is in the way, and raypan did not write it, or it has changed since"
        super().__init__(f"{file}: {cause}. Move it, or name another output")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UserError, (str(self),)


def check(
    folder: Uri, names: Iterable[str], ours: Collection[str], inputs: Sequence[Uri | None] = ()
) -> None:
    """Raises unless each named file is absent, or is in `ours` and is not an input."""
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
    """Raises unless it is a folder, or can become one."""
    while folder.is_local and not (folder.exists() or folder.is_link()):
        folder = folder.parent
    if (folder.exists() or folder.is_link()) and not folder.is_folder():
        raise OutputConflict(folder, "is not a folder, and the output needs one there")


def check_apart(replaced: Uri, inputs: Sequence[Uri | None]) -> None:
    """Raises if an input lies in a folder whose content the job replaces."""
    for each in inputs:
        if each and replaced.holds(each) and each.exists():
            raise OutputConflict(each, f"is an input, and the output would replace {replaced}")


def check_new_folder(folder: Uri, what: str, ours: Collection[str] = ()) -> None:
    """For a result that takes a whole folder, such as a model. `what` names it in the refusal."""
    check_folder(persistent(folder, "-o"))
    for name in folder.entries(recursive=True):
        if name not in ours and "/." not in f"/{name}":
            raise UserError(f"{folder}: exists already, with {name}. Name a new folder for {what}")


def check_page(file: Uri, inputs: Sequence[Uri]) -> None:
    """A page may replace an earlier page of raypan's, or an empty file."""
    is_free = file.entry().size == 0 or owned_files.is_page(file)
    try:
        check(file.parent, [file.name], [file.name], inputs)
        if not is_free and file.exists():
            raise OutputConflict(file, "exists, and is not a page that raypan made")
    except OutputConflict as error:
        raise UserError(f"--html {error}") from None


def write_once(file: Uri, content: bytes) -> None:
    """For a file that is the same on every run."""
    if not (file.entry().is_file and file.read() == content):
        check(file.parent, [file.name], ())
        file.write(content)


def remove(folder: Uri, ours: Iterable[str], first: str | None = None) -> None:
    """Removes these files or folders, `first` before the rest, and any parents left empty."""
    names = sorted(ours, key=lambda name: name != first)
    for name in names:
        (folder / name).remove()
    parents = {name[:end] for name in names for end, mark in enumerate(name) if mark == "/"}
    for parent in sorted(parents, reverse=True):
        (folder / parent).remove_if_empty()
