"""Which code a run used."""

import json
import os
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of

_PACKAGE = Path(__file__).parents[1]


def tags() -> dict[str, str]:
    """Return a run's tags for the commit and the hash of raypan's source."""
    commit = os.environ.get("RAYPAN_COMMIT") or _head(_PACKAGE.parent) or _installed_commit()
    return {"mlflow.source.git.commit": commit or "unknown", "raypan.source": _digest(_PACKAGE)}


def _digest(package: Path) -> str:
    return digest_of([file.read_bytes() for file in sorted(package.rglob("*.py"))])


def _head(checkout: Path) -> str | None:
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(checkout), "rev-parse", "HEAD"]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def _installed_commit() -> str | None:
    """Return the installed package's commit, if it is the same code as a submitted job's copy."""
    with suppress(metadata.PackageNotFoundError):
        installed = metadata.distribution("raypan")
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        editable = origin.get("dir_info", {}).get("editable")
        root = Path(Uri.of(origin["url"]).path if editable else str(installed.locate_file("")))
        if _digest(root / "raypan") == _digest(_PACKAGE):
            return _head(root) or origin.get("vcs_info", {}).get("commit_id")
    return None
