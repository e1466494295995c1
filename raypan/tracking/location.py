"""Which MLflow store to use."""

import os
import re
from pathlib import Path

from raypan.storage.locations import default_folder, persistent
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.redaction import masked, remember

KEPT = "_mlflow-"  # The prefix of files of unsent results. pyarrow.dataset ignores such names.
_SQLITE = "sqlite:///"
# MLflow itself refuses a scheme that neither it nor a plug-in knows.
_SERVICE = re.compile(r"databricks(-uc)?$|arn:|uc:|[a-z][\w+.-]*://", re.IGNORECASE)
_ADDRESS = re.compile(r"[^/]*:|\d+(\.\d+){3}(/|$)")


def named(uri: str | None) -> str | None:
    """Return the store that the user named, here or in the environment."""
    return uri or os.environ.get("MLFLOW_TRACKING_URI")


def resolve(uri: str | None) -> str:
    """Return the store's absolute URI. A plain path names a SQLite file, or a folder for one."""
    uri = named(uri) or str(default_folder())
    remember([uri])
    uri = re.sub(r"^file:(?!//)", "", uri)
    if not uri.startswith((_SQLITE, "file://")):
        if _SERVICE.match(uri):
            return uri
        if _ADDRESS.match(uri):
            raise UserError(
                f"{masked(uri.rpartition('@')[2])} is not an MLflow URI. Begin a server's address"
                " with http:// or https://, a SQLite file with sqlite:///, and a folder with ./"
            )
    file = Path(persistent(Uri.of(uri.removeprefix(_SQLITE)), "the MLflow store").path)
    is_file = uri.startswith(_SQLITE) or file.suffix in (".db", ".sqlite")
    return f"{_SQLITE}{file if is_file else file / 'mlflow.db'}"


def registry_of(uri: str) -> str:
    """Return the model registry that goes with a store. On Databricks, that is Unity Catalog."""
    if given := os.environ.get("MLFLOW_REGISTRY_URI"):
        return resolve(given)
    return re.sub(r"^databricks(?=$|://)", "databricks-uc", uri)


def uses_unity_catalog(uri: str) -> bool:
    """Return whether the store's registry is Unity Catalog, on Databricks or open source."""
    return registry_of(uri).startswith(("databricks-uc", "uc:"))


def check_registrable(given: str | None, name: str, alias: str | None) -> None:
    """Refuse a name or an alias that the registry cannot take, without contacting it."""
    uri = resolve(given)
    if uses_unity_catalog(uri) and not re.fullmatch(r"[^.\s']+(\.[^.\s']+){2}", name):
        raise UserError(
            f"Unity Catalog cannot register a model as {name}. Give tracking.name or --name"
            " as CATALOG.SCHEMA.MODEL"
        )
    if alias and registry_of(uri).startswith("uc:"):
        raise UserError(
            "the open-source Unity Catalog has no aliases. Give tracking.alias=null or --alias ''"
        )


def existing(given: str | None) -> str:
    """Resolve a URI for a command that must not create a store."""
    uri = resolve(given)
    if file := missing_file(uri):
        raise UserError(f"there is no MLflow store at {file}. Name one with --tracking-uri")
    return uri


def missing_file(uri: str) -> Path | None:
    """Return the file of a SQLite store that does not exist yet."""
    file = sqlite_file(uri)
    return file if file and not file.exists() else None


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None
