"""Style-change input as people have it: a folder of documents, each named by its path."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from posixpath import basename

from raypan import documents
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading import authors
from raypan.corpus.reading.input_splits import Files
from raypan.corpus.reading.inventory import Inventory, NothingToRead, is_notice
from raypan.corpus.records import Record, Skipped, Source
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats.reader import PROBLEM, TRUTH
from raypan.text import prose
from raypan.utils.errors import BadRecord
from raypan.utils.pipeline import chunks

_FILES_IN_A_SPLIT = 64


@dataclass(frozen=True)
class _Named:
    id: str
    file: Uri


def is_document(path: str) -> bool:
    return documents.is_text(path) and not is_notice(path)


def holds_documents(paths: Iterable[str]) -> bool:
    """Instead of PAN's files. Among other essays, `problem-solving.txt` is not one of those."""
    names = list(map(basename, paths))
    stems = (match[1] for match in map(PROBLEM.fullmatch, names) if match)
    if any(map(TRUTH.fullmatch, names)) or any(map(str.isdigit, "".join(stems))):
        return False
    return any(is_document(name) and not PROBLEM.fullmatch(name) for name in names)


def prepare(source: Source, inventory: Inventory, builder: CorpusBuilder) -> StoredCorpus:
    """A document that cannot be read, such as a scan, is reported and stops no other."""
    names = list(filter(is_document, authors.text_files(inventory)))
    found = [_Named(printable(name), inventory.take(name)) for name in names]
    read = partial(_read, encoding=source.encoding)
    built = builder.build([Files(some, read, True) for some in chunks(found, _FILES_IN_A_SPLIT)])
    skipped = {each.where: each.reason for each in built.skipped}
    reasons = {each.id: skipped[path] for each in found if (path := str(each.file)) in skipped}
    report = inventory.close(documents.NOT_TEXT).without(reasons)
    if len(reasons) == len(found):
        lack = f"{source.uri}: holds no document that can be read."
        raise NothingToRead(lack, f"Not read: {report.not_read[0]}", not_read=report.not_read)
    return StoredCorpus(built.fragments, builder.store, rejects=built.rejects, read_report=report)


def _read(named: _Named, encoding: str) -> Record:
    is_plain = not documents.is_document(named.id)
    try:
        document = documents.read(named.file, encoding)
    except BadRecord as error:
        raise error if is_plain else Skipped(error) from None
    reading = prose.reading_of(document.text) if is_plain else "blank-lines"
    texts = [each.text for each in prose.paragraphs(document.text, reading)]
    return Record(named.id, texts or [""], left_out=document.left_out, caveat=document.caveat)
