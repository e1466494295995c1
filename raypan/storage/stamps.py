"""Stamps: hashes of file metadata, to detect changes without reading the files."""

import re
from collections.abc import Iterable

from raypan.storage.listing import Entry
from raypan.storage.uri import Uri
from raypan.utils.hashing import digest_of

# A log or an MLflow store may lie in an input's folder, and changes all the time.
_INPUT = re.compile(
    r"(?i)\.(jsonl?|ndjson|[ct]sv|parquet|xlsx|te?xt|md|docx|odt|pdf|html?|eml"
    r"|mbox|rtf|xml|tei|markdown|xhtml|gz|bz2|zst|zip)$"
)


def stamp(*places: Uri | None) -> str:
    """Return the stamp of files, and of all the input files in folders."""
    return digest_of([stamp_of(_files(place)) for place in places if place])


def stamp_of(files: Iterable[Entry]) -> str:
    """Hash these files' sizes and times. It includes ctime, because a program can set mtime."""
    return digest_of([(file.path, file.size, file.mtime_ns, file.ctime_ns) for file in files])


def may_be_input(name: str) -> bool:
    return bool(_INPUT.search(name))


def _files(place: Uri) -> list[Entry]:
    if not place.is_folder():
        return [place.entry()]
    found = place.listing(recursive=True).items()
    return [file for name, file in found if "/." not in f"/{name}" and may_be_input(name)]
