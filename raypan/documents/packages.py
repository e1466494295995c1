"""The zip files that Word and OpenDocument files are."""

import zipfile
from io import BytesIO

from raypan.storage.archives import MOST_UNPACKED
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.utils.errors import BadRecord

ENCRYPTED = "is encrypted. Save a copy without its password"


def opened(content: bytes) -> zipfile.ZipFile:
    """Refuses one that is too large, because its library unpacks and parses all of it."""
    package = zipfile.ZipFile(BytesIO(content))
    files = package.infolist()
    markup = [each for each in files if each.filename.lower().endswith((".xml", ".rels"))]
    for some, most, what in (files, MOST_UNPACKED, "data"), (markup, MAX_RECORD_BYTES, "markup"):
        if sum(each.file_size for each in some) > most:
            raise BadRecord(f"unpacks to more {what} than the limit of {most >> 20} MiB")
    if any(each.flag_bits & 1 for each in files):
        raise BadRecord(ENCRYPTED)
    return package
