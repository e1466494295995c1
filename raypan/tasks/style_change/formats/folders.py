"""Style-change input as people have it: a folder of documents, each named by its path."""

from collections.abc import Iterable
from functools import partial
from posixpath import basename

from raypan import documents
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading import authors, text_files
from raypan.corpus.reading.input_splits import Files
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.corpus.reading.text_files import TextFile
from raypan.corpus.records import Record, Source
from raypan.storage.listing import printable
from raypan.tasks.style_change.formats.reader import PROBLEM, TRUTH
from raypan.text import prose
from raypan.utils.pipeline import chunks

_FILES_IN_A_SPLIT = 64


def is_document(path: str) -> bool:
    """Return whether a file is a document to segment."""
    return documents.is_text(path) and not is_notice(path)


def holds_documents(paths: Iterable[str]) -> bool:
    """Return whether these are documents, and not PAN's. `problem-solving.txt` may be an essay."""
    names = list(map(basename, paths))
    stems = (match[1] for match in map(PROBLEM.fullmatch, names) if match)
    if any(map(TRUTH.fullmatch, names)) or any(map(str.isdigit, "".join(stems))):
        return False
    return any(is_document(name) and not PROBLEM.fullmatch(name) for name in names)


def prepare(source: Source, inventory: Inventory, builder: CorpusBuilder) -> StoredCorpus:
    """Store the documents. One that cannot be read, such as a scan, is reported and skipped."""
    names = list(filter(is_document, authors.text_files(inventory)))
    found = [TextFile(printable(name), inventory.take(name)) for name in names]
    read = partial(_read, encoding=source.encoding)
    built = builder.build([Files(some, read, True) for some in chunks(found, _FILES_IN_A_SPLIT)])
    inventory.give_up(built.skipped)
    if len(built.skipped) == len(found):
        raise inventory.refusal("holds no document that can be read", documents.NOT_TEXT)
    report = inventory.close(documents.NOT_TEXT)
    return StoredCorpus(built.fragments, builder.store, rejects=built.rejects, read_report=report)


def _read(named: TextFile, encoding: str) -> Record:
    is_plain = not documents.is_document(named.id)
    document = text_files.read(named.file, encoding)
    reading = prose.reading_of(document.text) if is_plain else "blank-lines"
    texts = [each.text for each in prose.paragraphs(document.text, reading)]
    return Record(named.id, texts or [""], left_out=document.left_out, caveat=document.caveat)
