"""Which MLflow store to use, and how to name it without its secrets."""

import os
import re
from pathlib import Path

from raypan.places import default_folder, lasting
from raypan.storage import Uri

_SQLITE = "sqlite:///"
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?\w+=\S*")


def named(uri: str | None) -> str | None:
    return uri or os.environ.get("MLFLOW_TRACKING_URI")


def resolve(uri: str | None) -> str:
    """An absolute URI. A plain path is a SQLite file, or a folder for one."""
    uri = named(uri) or str(default_folder())
    if "://" in uri and not uri.startswith((_SQLITE, "file://")):
        return uri
    file = Path(lasting(Uri.of(uri.removeprefix(_SQLITE)), "the MLflow store").path)
    is_file = uri.startswith(_SQLITE) or file.suffix in (".db", ".sqlite")
    return f"{_SQLITE}{file if is_file else file / 'mlflow.db'}"


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def redacted(text: str) -> str:
    """Without the user, password and options of any URI in it."""
    return _SECRETS.sub("", text) if "://" in text else text
