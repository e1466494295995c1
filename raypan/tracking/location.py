"""Which MLflow store to use."""

import os
from pathlib import Path

from raypan.utils.errors import UserError
from raypan.utils.redaction import remember
from raypan.utils.storage.locations import default_folder, persistent
from raypan.utils.storage.uri import Uri

KEPT = "_mlflow-"  # The prefix of files of unsent results. pyarrow.dataset ignores such names.
_SQLITE = "sqlite:///"


def named(uri: str | None) -> str | None:
    return uri or os.environ.get("MLFLOW_TRACKING_URI")


def resolve(uri: str | None) -> str:
    """An absolute URI. A plain path is a SQLite file, or a folder for one."""
    uri = named(uri) or str(default_folder())
    if "://" in uri and not uri.startswith((_SQLITE, "file://")):
        remember([uri])
        return uri
    file = Path(persistent(Uri.of(uri.removeprefix(_SQLITE)), "the MLflow store").path)
    is_file = uri.startswith(_SQLITE) or file.suffix in (".db", ".sqlite")
    return f"{_SQLITE}{file if is_file else file / 'mlflow.db'}"


def existing(given: str | None) -> str:
    """`resolve`, for a command that must not create a store."""
    uri = resolve(given)
    if (file := sqlite_file(uri)) and not file.exists():
        raise UserError(f"there is no MLflow store at {file}. Name one with --tracking-uri")
    return uri


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None
