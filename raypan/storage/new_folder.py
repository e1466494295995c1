"""Writes a result that takes a whole new folder, such as a model, so that a retry can finish it."""

from collections.abc import Mapping

from raypan.storage import owned_files, ownership, stored_file
from raypan.storage.stored_file import Content
from raypan.storage.uri import Uri

_SAVING = ".saving"  # It lists the files to come, until the last is written.


def check(folder: Uri, what: str) -> owned_files.Owned:
    """Refuse a folder that holds anything but an unfinished result. Return that result's files."""
    ours = owned_files.noted(folder, _SAVING)
    ownership.check_new_folder(folder, what, ours)
    ownership.check(folder, [_SAVING], ours)
    return ours


def write(folder: Uri, files: Mapping[str, Content], what: str) -> None:
    """Write the files in order, unless the folder has exactly these already."""
    coming = {name: stored_file.checksum(content) for name, content in files.items()}
    if owned_files.present(folder, list(coming)) != coming:
        ours = check(folder, what)
        (folder / _SAVING).write_json(owned_files.note(ours, coming, _SAVING))
        ownership.remove(folder, ours.keys() - {_SAVING}, first=list(files)[-1])
        for name, content in files.items():
            stored_file.write(content, folder / name)
    ownership.remove(folder, owned_files.noted(folder, _SAVING).keys() & {_SAVING})
