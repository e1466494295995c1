"""PDF files, which hold no paragraphs: only characters, and where on a page each one is."""

import regex

from raypan.documents.blocks import Content, TextBlock
from raypan.documents.pdf import columns, margins, pages, paragraphs
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode, Notice

_RECOGNISE = "Give the original document, or have the text recognised (OCR) first"
_NO_CHARACTER = regex.compile(r"[\ufffd\p{Co}]")
_CLUSTERED = regex.compile(r"[\u0900-\u109f\u1780-\u17ff]")  # From Devanagari to Khmer.
_MOST_UNKNOWN = 0.05


def parse(content: bytes, encoding: str) -> Content:
    """Read a file's text, and rebuild its paragraphs."""
    found = pages.read(content)
    scans = sum(page.is_scan for page in found)
    if scans > sum(bool(page.lines) and not page.is_scan for page in found):
        raise BadRecord(f"is a scan: its pages are pictures, and not text. {_RECOGNISE}")
    if not (text := "".join(line.text for page in found for line in page.lines)):
        raise BadRecord(f"has no text, and may be a scan. {_RECOGNISE}")
    if len(_NO_CHARACTER.findall(text)) > _MOST_UNKNOWN * len(text):
        raise BadRecord(f"has fonts that do not say which letters they show. {_RECOGNISE}")
    size = margins.body_of(found).size
    for page in found:
        margins.set_numbers_apart(page, size)
    body = margins.body_of(found)
    margins.mark(found, body)
    left_out = [
        TextBlock(line.text, line.kind) for page in found for line in page.lines if line.kind
    ]
    flow = [column for page in found for column in columns.of(page, body.size)]
    return Content([*paragraphs.of(flow, body), *left_out], _caveats(found, scans, text))


def _caveats(found: list[pages.Page], scans: int, text: str) -> list[Notice]:
    caveats = [DocumentCode.PICTURES(count=scans, pages=len(found))] if scans else []
    if any(page.is_recognised for page in found):
        caveats.append(DocumentCode.RECOGNISED())
    if len(_CLUSTERED.findall(text)) > _MOST_UNKNOWN * len(text):
        caveats.append(DocumentCode.CLUSTERED())
    return caveats
