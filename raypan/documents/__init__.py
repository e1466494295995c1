"""A user's file as its author's own prose, whatever its format.

Each format's module gives blocks, and marks those that the format says are not prose. `sections`
then applies the same rules to the blocks of every format.
"""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import NamedTuple

from raypan.documents import plain, sections
from raypan.documents.blocks import Content, Document, TextBlock, counted, joined
from raypan.storage import lines
from raypan.storage.lines import MAX_RECORD_BYTES
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, first_line
from raypan.utils.notices import DocumentCode

FORMATS = ".txt, .md, .docx, .pdf, .odt, .rtf, .html, TEI .xml, .eml or .mbox"
NOT_TEXT = f"is not a {FORMATS} file"
MOST_BYTES = 256 * 2**20  # More than for a plain file, because pictures take most of it.

# From the format that says most about its paragraphs to the one that says least.
_MODULES = {".md": "markdown", ".markdown": "markdown", ".xml": "tei", ".tei": "tei"}
_MODULES |= {".docx": "word", ".odt": "opendocument", ".rtf": "rtf", ".html": "web", ".htm": "web"}
_MODULES |= {".xhtml": "web", ".eml": "mail", ".mbox": "mail", ".pdf": "pdf"}


class Message(NamedTuple):
    """A message of a mailbox. Its id is its Message-ID, or else its number."""

    id: str
    sender: str | None
    document: Document | BadRecord  # The error, if it cannot be read.


def is_document(name: str) -> bool:
    """Return whether a file's name is that of a format other than plain text."""
    return _suffix(name) in _MODULES


def is_mailbox(name: str) -> bool:
    """Return whether a file's name is that of a collection of messages."""
    return _suffix(name) == ".mbox"


def is_text(name: str) -> bool:
    """Return whether a file's name is that of plain text or of a document."""
    return _suffix(name) in (".txt", ".text") or is_document(name)


def rank(name: str) -> int:
    """Return a number for a file's format. Of two files with one text, the lower is read."""
    return list(_MODULES).index(_suffix(name)) if is_document(name) else -1


def read(file: Uri, encoding: str) -> Document:
    """Return a file's prose, or raise `BadRecord` if it cannot be read or has none.

    A document gives paragraphs parted by blank lines, and a plain file keeps its own lines.
    """
    if is_mailbox(file.name):
        return _of_one_sender(list(messages(file, encoding)))
    if is_document(file.name):
        return _document(parse(_content(file), _suffix(file.name), encoding))
    return plain.read(lines.read_text(file, encoding))


def messages(file: Uri, encoding: str) -> Iterator[Message]:
    """Yield the messages of a mailbox, or raise `BadRecord` if the file is none."""
    seen: dict[str, Document | BadRecord] = {}
    found = import_module(f"{__name__}.mail").split(_content(file))
    for number, (id_, sender, content) in enumerate(found, 1):
        try:
            document: Document | BadRecord = _document(parse(content, ".eml", encoding))
        except BadRecord as error:
            document = error
        if seen.get(id_) == document:
            document = BadRecord(f"is a second copy of {id_}")
        id_ = id_ if id_ and id_ not in seen else str(number)
        seen[id_] = document
        yield Message(id_, sender or None, document)


def parse(content: bytes, suffix: str, encoding: str) -> Content:
    """Return the blocks of a file's bytes, or raise `BadRecord`."""
    if not content:
        raise BadRecord("is empty")
    module = import_module(f"{__name__}.{_MODULES.get(suffix, 'plain')}")
    try:
        parsed: Content = module.parse(content, encoding)
    except BadRecord:
        raise
    except RecursionError:
        raise BadRecord("is damaged: its parts are nested too deeply") from None
    except Exception as error:  # Damage shows as almost any exception of a parser's.
        raise BadRecord(f"is damaged, or is not really a {suffix} file") from error
    return parsed


def check_size(blocks: Sequence[TextBlock]) -> None:
    """Raise `BadRecord` if the blocks hold more text than one record may."""
    if sum(len(each.text) for each in blocks) > MAX_RECORD_BYTES:
        raise BadRecord(f"has more text than the limit of {MAX_RECORD_BYTES >> 20} MiB")


def _suffix(name: str) -> str:
    return posixpath.splitext(lines.unpacked_name(name))[1].lower()


def _content(file: Uri) -> bytes:
    try:
        content = lines.first_bytes(file, MOST_BYTES + 1)
    except OSError as error:
        raise BadRecord(f"cannot be read: {first_line(error)}") from None
    if len(content) > MOST_BYTES:
        raise BadRecord(f"is larger than the limit of {MOST_BYTES >> 20} MiB")
    return content


def _document(content: Content) -> Document:
    check_size(blocks := [each for each in content.blocks if each.text])
    sections.mark(blocks)
    text = "\n\n".join(each.text for each in blocks if not each.kind)
    text, marks = sections.without_note_marks(text, blocks)
    unknown = text.count("\ufffd")
    caveat = joined([*content.caveats, DocumentCode.UNKNOWN(count=unknown) if unknown else None])
    if not text.strip():
        kinds = ", ".join(counted(blocks))
        lack = f"has no prose of its own, only {kinds}" if kinds else "has no text"
        raise BadRecord(f"{lack}. It {caveat}" if caveat else lack)
    return Document(text, counted([*blocks, *marks]), caveat)


def _of_one_sender(found: list[Message]) -> Document:
    if len(senders := sorted({each.sender or "nobody named" for each in found})) > 1:
        names = f"{len(senders):,} senders, such as {senders[0]} and {senders[1]}"
        raise BadRecord(f"holds mail from {names}, so it is not one author's text")
    own = [each.document for each in found if isinstance(each.document, Document)]
    errors = [(each.id, each.document) for each in found if isinstance(each.document, BadRecord)]
    caveats = [*dict.fromkeys(each.caveat for each in own if each.caveat)][:3]
    if errors:
        id_, error = errors[0]
        caveats.append(DocumentCode.MESSAGES_NOT_READ(count=len(errors), id=id_, reason=str(error)))
    if not own:
        raise BadRecord(caveats[-1].words)
    check_size([TextBlock(each.text) for each in own])
    left_out = sum((Counter(each.left_out) for each in own), Counter())
    return Document("\n\n".join(each.text for each in own), dict(left_out), joined(caveats))
