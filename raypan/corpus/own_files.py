"""Recognises raypan's own files among a user's, so that they are never read as input."""

import re

from raypan.storage.ownership import DRAFT
from raypan.storage.uri import Uri

PREPARING = ".preparing"
RECORDS = ("MODEL_CARD.md", "_manifest.json", "_written.json", "_rejects.jsonl")
# A folder with one of these files is a model or a prepared corpus.
FOLDER_MARKERS = ("raypan.json", "_corpus.json", PREPARING, "MLmodel")
WORK = re.compile(  # Matches the path of any temporary file of a running job.
    rf"(^|/)({DRAFT}$|\.(work|job|training)-[0-9a-f]{{12}}/|\.scoring/(withdrawn\.json$|\.owner$"
    r"|input/[0-9a-f]{16}/|draft-[0-9a-f]{12}/|(\d+/)?model-[0-9a-f]{16}/))"
)

_PAGE_END = re.compile(rb"Made by raypan [^<]+</footer>\s*</body>\s*</html>\s*\Z")


def is_page(file: Uri) -> bool:
    """Return whether the file is an HTML page that raypan made."""
    if not (size := file.entry().size):
        return False
    with file.open() as content:
        return bool(_PAGE_END.search(content.read_at(min(size, 200), max(size - 200, 0))))
