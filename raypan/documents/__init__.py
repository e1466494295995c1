"""A user's file as its author's own prose, whatever its format.

Each format's module gives blocks, and marks those that the format says are not prose. `sections`
then applies the same rules to the blocks of every format.
"""

import posixpath
from importlib import import_module

from raypan.documents import plain, sections
from raypan.documents.blocks import Block, Content, Document, counted
from raypan.storage import lines
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, first_line

__all__ = ["FORMATS", "NOT_TEXT", "Document", "is_document", "is_text", "rank", "read"]

FORMATS = ".txt, .md, .docx, .pdf, .odt, .html or .eml"
NOT_TEXT = f"is not a {FORMATS} file"
MOST_BYTES = 256 * 2**20  # More than for a plain file, because pictures take most of it.

_PLAIN = (".txt", ".text", ".md")
# From the format that says most about its paragraphs to the one that says least.
_MODULES = {
    ".docx": "word",
    ".odt": "opendocument",
    ".html": "web",
    ".htm": "web",
    ".eml": "mail",
    ".pdf": "pdf",
}


def is_document(name: str) -> bool:
    return _suffix(name) in _MODULES


def is_text(name: str) -> bool:
    return _suffix(name) in _PLAIN or is_document(name)


def rank(name: str) -> int:
    """Of two files with one text, the one of lower rank is read."""
    return list(_MODULES).index(_suffix(name)) if is_document(name) else -1


def read(file: Uri, encoding: str) -> Document:
    """A document gives paragraphs parted by blank lines. A plain file keeps its own lines.

    It raises `BadRecord` for a file that cannot be read, and for a document without prose.
    """
    if not is_document(file.name):
        return plain.read(lines.read_text(file, encoding))
    content = _parsed(file, encoding)
    blocks = [each for each in content.blocks if each.text]
    if sum(len(each.text) for each in blocks) > MAX_RECORD_BYTES:
        raise BadRecord(f"has more text than the limit of {MAX_RECORD_BYTES >> 20} MiB")
    sections.mark(blocks)
    text = "\n\n".join(each.text for each in blocks if not each.kind)
    text, marks = sections.without_note_marks(text, blocks)
    document = Document(text, counted([*blocks, *marks]), content.caveat)
    if not text.strip():
        raise BadRecord(_lack(blocks, content))
    return document


def _suffix(name: str) -> str:
    return posixpath.splitext(lines.unpacked_name(name))[1].lower()


def _parsed(file: Uri, encoding: str) -> Content:
    suffix = _suffix(file.name)
    try:
        content = lines.first_bytes(file, MOST_BYTES + 1, is_whole=True)
    except OSError as error:
        raise BadRecord(f"cannot be read: {first_line(error)}") from None
    if len(content) > MOST_BYTES:
        raise BadRecord(f"is larger than the limit of {MOST_BYTES >> 20} MiB")
    if not content:
        raise BadRecord("is empty")
    module = import_module(f"{__name__}.{_MODULES[suffix]}")
    try:
        parsed: Content = module.parse(content, encoding)
    except BadRecord:
        raise
    except Exception as error:  # Damage shows as almost any exception of a parser's.
        raise BadRecord(f"is damaged, or is not really a {suffix} file") from error
    return parsed


def _lack(blocks: list[Block], content: Content) -> str:
    kinds = ", ".join(counted(blocks))
    lack = f"has no prose of its own, only {kinds}" if kinds else "has no text"
    return f"{lack}. It {content.caveat}" if content.caveat else lack
