"""Opens XML files, and the zip files of XML that Word and OpenDocument files are."""

import zipfile
from io import BytesIO

from lxml import etree

from raypan.storage.archives import MOST_UNPACKED
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.utils.errors import BadRecord

ENCRYPTED = "is encrypted. Save a copy without its password"


def opened(content: bytes) -> dict[str, bytes]:
    """Return a package's parts by their names in lower case, but not its pictures."""
    package = zipfile.ZipFile(BytesIO(content))
    files = {each.filename.lower(): each for each in package.infolist()}
    markup = [each for name, each in files.items() if name.endswith((".xml", ".rels"))]
    limits = (files.values(), MOST_UNPACKED, "data"), (markup, MAX_RECORD_BYTES, "markup")
    for some, most, what in limits:
        if sum(each.file_size for each in some) > most:
            raise BadRecord(f"unpacks to more {what} than the limit of {most >> 20} MiB")
    if any(each.flag_bits & 1 for each in files.values()):
        raise BadRecord(ENCRYPTED)
    pictures = "word/media/", "pictures/"
    return {n: package.read(each) for n, each in files.items() if not n.startswith(pictures)}


def xml(content: bytes) -> etree._Element:
    """Parse XML without fetching anything that it names."""
    if len(content) > MAX_RECORD_BYTES:
        raise BadRecord(f"has more markup than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    return etree.fromstring(content, etree.XMLParser(resolve_entities="internal", no_network=True))
