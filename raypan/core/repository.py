"""A published model's files: a folder, or a repository on the Hugging Face Hub at one commit."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from raypan.core.predictor import MANIFEST
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError, first_line

SCHEME = "hf://"
MODULES, CONFIG = "modules.json", "config.json"
POOLINGS = "mean", "cls", "max", "pooler"

_ID = r"\w[\w.-]*/\w[\w.-]*"
_ON_HUB = re.compile(rf"{SCHEME}(?P<id>{_ID})/?(?:@(?P<revision>[\w./-]+))?", re.ASCII)
_HUB_LIKE = re.compile(rf"(?:hf:/?|(?:https://)?(?:huggingface|hf)\.co/)?({_ID}(?:@\S+)?)/?")


@dataclass(frozen=True)
class Repository:
    location: str  # OWNER/NAME, or a folder on this machine.
    commit: str | None = None  # None for a folder.

    @classmethod
    def on_hub(cls, name: str) -> Self:
        """Look up `hf://OWNER/NAME` or `hf://OWNER/NAME@REVISION` once, and keep to its commit."""
        if not (parts := _ON_HUB.fullmatch(name)):
            raise UserError(f"{name}: expected hf://OWNER/NAME, or hf://OWNER/NAME@REVISION")
        moving, failures = cls(parts["id"], parts["revision"] or "main"), []
        for file in MANIFEST, MODULES, CONFIG:
            try:
                return replace(moving, commit=moving._download(file).parent.name)
            except (OSError, ValueError) as error:
                failures.append(error.__cause__ or error)
        raise UserError(
            f"{name}: no model can be fetched from the Hub: {first_line(failures[-1])}",
            "Check the name and the network. A private or gated model needs HF_TOKEN",
        )

    def file(self, name: str) -> Path | None:
        """Return a file's path on this machine, or None if there is none to be had."""
        from huggingface_hub.errors import EntryNotFoundError

        if self.commit is None:
            return path if (path := Path(self.location, name)).is_file() else None
        try:
            return self._download(name)
        except EntryNotFoundError:
            return None

    def json(self, name: str) -> Any:
        """Return the content of a JSON file, or an empty dict if there is no such file."""
        return Uri.of(path).read_json() if (path := self.file(name)) else {}

    def model_folder(self) -> Uri | None:
        """Fetch the raypan model that the repository holds, if it holds one."""
        if not (manifest := self.file(MANIFEST)):
            return None
        listed = Uri.of(manifest).json_object().get("files")
        for name in listed if isinstance(listed, dict) else ():
            if not {"", ".."} & set(name.split("/")) and not self.file(name):
                raise UserError(f"{SCHEME}{self.location}: {name} cannot be fetched")
        return Uri.of(manifest.parent)

    def _download(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.location, name, revision=self.commit))


def split_pooling(name: str) -> tuple[str, str | None]:
    """Split a name such as `hf://OWNER/NAME#cls` into the model and the pooling that it asks."""
    model, mark, pooling = name.rpartition("#")
    return (model, pooling) if mark and pooling in POOLINGS else (name, None)


def hub_name_like(name: str) -> str | None:
    """Return the `hf://` name that was perhaps meant, if this is no path that could exist."""
    parts = _HUB_LIKE.fullmatch(name)
    return SCHEME + parts[1] if parts and not Path(name).parent.exists() else None
