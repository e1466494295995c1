"""Text files and mailboxes as records."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raypan import documents
from raypan.corpus.left_out import first_few
from raypan.corpus.reading.input_splits import Files
from raypan.corpus.records import Record, Skipped
from raypan.documents import Document
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord
from raypan.utils.pipeline import chunks

log = logging.getLogger(__name__)

_FILES_IN_A_SPLIT, _DOCUMENTS_IN_A_SPLIT = 256, 32


class TextFile(NamedTuple):
    """A file of one text. Its id is its path in the input."""

    id: str
    file: Uri
    author: str | None = None
    work: str | None = None


@dataclass(frozen=True)
class Mailbox:
    """An input split with a record for each message, whose author is its sender."""

    file: Uri
    encoding: str
    prefix: str = ""  # Of the ids, since two mailboxes may hold one message.
    needs_sender: bool = False
    is_slow_to_read = makes_ids = True

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        try:
            for number, message in enumerate(documents.messages(self.file, self.encoding), 1):
                if isinstance(message.document, BadRecord):
                    yield number, Skipped(*message.document.args)
                elif self.needs_sender and not message.sender:
                    yield number, Skipped("has no sender")
                else:
                    id_ = self.prefix + message.id
                    yield number, record_of(id_, message.document, message.sender)
        except BadRecord as error:
            yield 0, Skipped(*error.args)

    def where(self, position: int) -> str:
        return f"{self.file}: message {position}" if position else str(self.file)


def read(file: Uri, encoding: str) -> Document:
    """Read a folder's file. A document that cannot be read may be a stray, so it is `Skipped`."""
    try:
        return documents.read(file, encoding)
    except BadRecord as error:
        raise Skipped(*error.args) if documents.is_document(file.name) else error from None


def record_of(id_: str, document: Document, author: str | None) -> Record:
    """Return the record of a document's one text."""
    text = document.text.replace("\r\n", "\n")
    return Record(id_, [text], authors=[author], left_out=document.left_out, caveat=document.caveat)


def input_splits(files: Sequence[TextFile], parse: Callable[[TextFile], Record]) -> list[Files]:
    """Group files into splits. Documents are slow to parse, so a split has fewer of them."""
    is_costly = 8 * sum(documents.is_document(each.id) for each in files) > len(files)
    groups = chunks(files, _DOCUMENTS_IN_A_SPLIT if is_costly else _FILES_IN_A_SPLIT)
    return [Files(some, parse, is_costly) for some in groups]


def say_which_are_documents(place: Uri, names: Sequence[str]) -> None:
    """Log the documents that lie among plain files, since they may be there by chance."""
    found = list(filter(documents.is_document, names))
    if 0 < len(found) < len(names):
        log.info(f"{place}: read as texts too, beside the plain files: {first_few(found)}")
