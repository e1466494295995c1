"""Telling that files have not changed, without reading them."""

import os
import re
from collections.abc import Iterable

from pyarrow.fs import FileInfo

from raypan.seeds import digest_of
from raypan.storage import Uri

# A log or an MLflow store may lie in an input's folder, and changes all the time.
_INPUT = re.compile(r"\.(jsonl?|ndjson|[ct]sv|parquet|txt|md|gz|bz2|zst)$", re.IGNORECASE)


def stamp(*places: Uri | None) -> str:
    """Of files, and of folders with all the input in them."""
    return digest_of([stamp_of(place, _files(place)) for place in places if place])


def stamp_of(store: Uri, files: Iterable[FileInfo]) -> str:
    """A program can set a file's time of writing, but not the time that a disk adds to it."""
    marks = []
    for file in files:
        changed = os.stat(file.path).st_ctime_ns if store.is_local and file.is_file else None
        marks.append((file.path, file.size, file.mtime_ns, changed))
    return digest_of(marks)


def _files(place: Uri) -> list[FileInfo]:
    if not place.is_folder():
        return [place.info()]
    found = place.listing(recursive=True).items()
    return [file for name, file in found if "/." not in f"/{name}" and _INPUT.search(name)]
