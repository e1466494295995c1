"""Where results may go. A submitted job runs in a folder that Ray deletes afterwards."""

import os
from pathlib import Path

from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

_UPLOADED = "/runtime_resources/working_dir_files/"


def persistent(place: Uri, what: str) -> Uri:
    """Return the place, unless Ray will delete it."""
    if place.is_local and _UPLOADED in place.path:
        raise UserError(
            f"{what} is inside the job's working folder, which Ray deletes. Give an absolute path"
        )
    return place


def default_folder() -> Path:
    """Return the current folder, or for a submitted job the user's data folder on the head node."""
    if _UPLOADED not in os.getcwd():
        return Path.cwd()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "raypan"
