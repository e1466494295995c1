"""Recognising training, validation and test sets by the names of their files and folders."""

import logging
import re
from collections.abc import Collection

from raypan.corpus.records import Source
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

_SETS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("valid", "validation", "val", "dev"), "validation"
)


def sets_in(path: str) -> tuple[str, ...]:
    """Return the sets that a path names: `train`, `validation` or `test`."""
    return tuple(_SETS[word] for word in re.findall("[a-z]+", path.lower()) if word in _SETS)


def is_set(name: str) -> bool:
    """Return whether a folder's name is a set's. stylo has `primary_set` and `secondary_set`."""
    return name.lower().removesuffix("_set") in _SETS or name in ("primary_set", "secondary_set")


def fits(path: str, split: str) -> bool:
    """Return whether a path is in the set, or the folder, of this name."""
    return _SETS.get(split.lower()) in sets_in(path) or split in path.split("/")


def check_absent_split(source: Source, paths: Collection[str]) -> None:
    """Refuse to read another set when no path matches the split that was asked for."""
    found = sorted({name for path in paths for name in sets_in(path)})
    if not source.split:
        return
    if source.is_split_implied:
        if source.split == "train" or found != ["train"] or fits(source.uri.name, source.split):
            return
    elif fits(source.uri.name, source.split):
        return
    elif not (found := found or sorted(sets_in(source.uri.name))):
        log.warning(f"{source.uri}: has no splits, so --split {source.split} chooses nothing")
        return
    raise UserError(f"{source.uri}: has no split {source.split!r}, only {' and '.join(found)}")


def other_split(source: Source) -> str:
    """Return the reason for not reading a file of another split."""
    return f"is not in the split {source.split!r}"
