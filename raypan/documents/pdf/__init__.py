"""PDF files, which hold no paragraphs: only characters, and where on a page each one is."""

import regex

from raypan.documents.blocks import Block, Content
from raypan.documents.pdf import columns, margins, pages, paragraphs
from raypan.utils.errors import BadRecord

_RECOGNISE = "Give the original document, or have the text recognised (OCR) first"
_NO_CHARACTER = regex.compile(r"[\x00-\x08\x0e-\x1f\x80-\x9f\ufffd\p{Co}]")
_MOST_UNKNOWN = 0.05


def parse(content: bytes, encoding: str) -> Content:
    found = pages.read(content)
    scans = sum(page.is_scan for page in found)
    if scans > sum(bool(page.lines) and not page.is_scan for page in found):
        raise BadRecord(f"is a scan: its pages are pictures, and not text. {_RECOGNISE}")
    lines = [line for page in found for line in page.lines]
    if not lines:
        raise BadRecord(f"has no text, and may be a scan. {_RECOGNISE}")
    text = "".join(line.text for line in lines)
    if len(_NO_CHARACTER.findall(text)) > _MOST_UNKNOWN * len(text):
        raise BadRecord(f"has fonts that do not say which letters they show. {_RECOGNISE}")
    body = margins.body_of(found)
    margins.mark(found, body)
    left_out = [Block(line.text, line.kind) for line in lines if line.kind]
    flow = [column for page in found for column in columns.of(page, body.size)]
    return Content([*paragraphs.of(flow, body), *left_out], _caveat(found, scans))


def _caveat(found: list[pages.Page], scans: int) -> str | None:
    if scans:
        return f"has only a picture on {scans:,} of its {len(found):,} pages, which was not read"
    if any(page.is_recognised for page in found):
        return "is a scan whose text was recognised by a program, so it may have misread words"
    return None
