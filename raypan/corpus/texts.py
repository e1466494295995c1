"""The one reader of single texts, each perhaps with an id and an author.

It takes a text file, a mailbox, a table, a folder or zip file of those, or a Python object. Every
file is read, or is named as not read.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import pyarrow as pa

from raypan import documents
from raypan.corpus import prepared_folder
from raypan.corpus.left_out import Summary
from raypan.corpus.reading import authors, columns, fields, text_files, twins
from raypan.corpus.reading.columns import ID_PAIRS, PAIRS, PAN
from raypan.corpus.reading.fields import Row, plain_name
from raypan.corpus.reading.input_splits import Files, Parsed, bundled, parsed
from raypan.corpus.reading.inventory import Inventory, ReadReport, is_notice, why_unread
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.reading.tables import (
    FORMATS,
    NotATable,
    Shape,
    Table,
    format_of,
    inspect_table,
    listed,
)
from raypan.corpus.reading.text_files import Mailbox, TextFile
from raypan.corpus.records import InputSplit, Record, Reject, Skipped, Source
from raypan.documents import Document, plain
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.hashing import seeded_rng

log = logging.getLogger(__name__)

# A reference needs no ids, and may be pairs. Questioned texts need ids, and candidates' texts
# authors too. Accounts are for a search, in which a row with a missing cell is a bad record.
Purpose = Literal["reference", "questioned", "candidates", "accounts"]
# Files that have been read already.
Documents = dict[Uri, Document]

_SHAPES: Mapping[Purpose, Sequence[Shape]] = {
    "reference": [PAIRS, PAN, ("text",)],
    "questioned": [("text",)],
    "candidates": [("text", "author")],
    "accounts": [("text",)],
}
_COLUMNS = {"id", "text", "author"}
_NEITHER = f"is neither a {documents.FORMATS} file nor {FORMATS}"
_FEWEST_FOLDERS = 5  # In a reference, fewer are more likely to be years or classes than authors.
_STORED_TEXTS = 2000


class Text(NamedTuple):
    """A text. Its id is its file's path in the input, or its row's `id` or number from 1."""

    text: str
    id: str
    author: str | None
    file: Uri | None = None
    path: str = ""  # The file's, in a folder or a zip file.


def read(
    given: Source | InMemory, purpose: Purpose, earlier: Documents | None = None
) -> Iterator[Text]:
    """Yield an input's texts, read in this process, and then log what was not read."""
    if isinstance(given, InMemory):
        yield from _texts([("", None, split_of(given, purpose))], purpose, [])
    elif purpose == "reference" and (manifest := prepared_folder.manifest_at(given.uri)):
        yield from _stored(given, manifest)
    else:
        reader = TextReader(given, purpose, earlier)
        yield from reader.texts()
        reader.close().warn(reader.inventory.place)


def reference(
    given: Any, mapping: Mapping[str, str] | None = None, earlier: Documents | None = None
) -> Iterator[tuple[str, str | None]]:
    """Yield the texts of a `Source` or a Python object, each with its author if that is known.

    Strings are cleaned as plain text files are. `mapping` has a frame's names for its columns.
    """
    if not isinstance(given, Source):
        given = InMemory.of_reference(given, "reference", mapping or {})
        columns.check(given.name, mapping or {}, [Table(given=given.given)])
    are_strings, summary = isinstance(given, InMemory) and not given.is_frame, Summary()
    for number, each in enumerate(read(given, "reference", earlier)):
        text = each.text
        if are_strings:
            document = plain.read(text.removeprefix("\ufeff"))
            text = document.text
            summary.add(f"reference[{number}]", Record(None, [text], left_out=document.left_out))
        yield text, each.author
    summary.warn()


def read_candidates(source: Source, questioned: Uri, earlier: Documents) -> list[Text]:
    """Return texts with their authors. Where all the files are one author's, they name none.

    A file's author is the path of its author's folder, or the name before the `_` of its own.
    """
    reader = TextReader(source, "candidates", earlier, questioned)
    found, inventory = list(reader.texts()), reader.inventory
    files = [each.path for each in found if not each.author]
    layout = authors.authorship(files, may_be_one_author=True)
    if layout.is_by_name:
        log.warning(f"{inventory.place}: {authors.BY_NAME}")
    inventory.skip(layout.strays, authors.STRAY)
    reader.close().warn(inventory.place)

    def with_author(text: Text) -> Text:
        if text.author or not layout.authors:
            return text
        own = layout.authors.get(text.path)
        return text._replace(author=layout.above + own if own else text.path)

    return [with_author(each) for each in found if each.path not in layout.strays]


def split_of(given: InMemory, purpose: Purpose) -> InputSplit:
    """Return the input split of a Python object. A frame must have a table's columns."""
    shapes = _SHAPES[purpose]
    shape = next((each for each in shapes if set(each) <= set(given.columns)), None)
    if not shape:
        raise UserError(f"{given.name}: {Table(given=given.given).mismatch(shapes[::-1])}")
    if not given.rows:
        raise UserError(f"{given.name}: holds no texts")
    return _Rows(given, partial(_parse_row, purpose, shape, False))


class TextReader:
    """Finds the text files, mailboxes and tables of a path, and accounts for its other files.

    Beside a table of texts it leaves out the text files, as the reader of pairs does. One kind may
    be an export of the other, whose texts would count twice.
    """

    def __init__(
        self,
        source: Source,
        purpose: Purpose,
        earlier: Documents | None = None,
        questioned: Uri | None = None,
    ) -> None:
        self._source, self._purpose = source, purpose
        self._parse = partial(_parse_file, source.encoding, purpose, earlier)
        self.inventory = inventory = Inventory(place := source.texts or source.uri)
        if prepared_folder.manifest_at(place):
            raise UserError.of_file(place, "is a prepared corpus, whose texts have no ids")
        names = authors.text_files(inventory)
        if not inventory.is_one_file:
            inventory.skip(filter(is_notice, names), authors.NOBODYS, is_usual=True)
        for name in self._remaining(names):
            if questioned and twins.is_same(inventory.files[name], questioned, source.encoding):
                inventory.skip([name], "is the questioned text, so it is not a known one")
        mailboxes = filter(documents.is_mailbox, self._remaining(names))
        self._mailboxes = {printable(name): self._mailbox(name) for name in mailboxes}
        tables = list(filter(format_of, inventory.files))
        self.tables = {printable(n): t for n in self._remaining(tables) if (t := self._table(n))}
        if self.tables:
            inventory.skip(self._remaining(names), "is a text file beside tables")
        self._files = self._text_files(self._remaining(names))
        self.skipped: list[Reject] = []  # Files and messages that turn out to have no text.
        if not (self._files or self._mailboxes or self.tables):
            raise self.refusal()
        self._check_columns()

    def input_splits(self) -> list[InputSplit]:
        """Return the splits for a `CorpusBuilder`. Rows come first, since it numbers them."""
        slices = (each for table in self.tables.values() for each in self._rows(table))
        rows = bundled(slices, self._source.keep)
        files = text_files.input_splits(self._files, self._parse)
        return [*rows, *files, *self._mailboxes.values()]

    def texts(self) -> Iterator[Text]:
        """Yield the texts, read in this process."""
        splits: list[tuple[str, Uri | None, InputSplit]]
        splits = [(each.id, each.file, Files([each], self._parse)) for each in self._files]
        splits += ((name, each.file, each) for name, each in self._mailboxes.items())
        for name, table in self.tables.items():
            splits += ((name, each.slice.uri, each) for each in self._rows(table))
        is_empty = True
        for text in _texts(splits, self._purpose, self.skipped):
            is_empty = False
            yield text._replace(path="") if self.inventory.is_one_file else text
        if is_empty:
            raise self.refusal()

    def close(self) -> ReadReport:
        """Return the report of what was read, once it has been."""
        self.inventory.give_up(self.skipped)
        report = self.inventory.close(_NEITHER)
        names = {each.id for each in self._files}
        text_files.say_which_are_documents(self.inventory.place, sorted(names & {*report.read}))
        return report

    def refusal(self) -> UserError:
        """Return the error for an input in which no text was found."""
        self.inventory.give_up(self.skipped)
        needs = " and ".join(_SHAPES[self._purpose][-1])
        lack = f"holds no texts: expected text files, or a table whose columns include {needs}"
        return self.inventory.refusal(lack, _NEITHER)

    def _remaining(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.inventory.files]

    def _mailbox(self, name: str) -> Mailbox:
        prefix = "" if self.inventory.is_one_file else f"{printable(name)}/"
        file = self.inventory.take(name)
        return Mailbox(file, self._source.encoding, prefix, self._purpose == "candidates")

    def _text_files(self, names: list[str]) -> list[TextFile]:
        """A candidate's files get their authors later, from those that could be read."""
        inventory, is_search = self.inventory, self._purpose == "accounts"
        layout = authors.authorship(names, may_be_one_author=is_search)
        twins.skip(inventory, names, self._source.encoding, layout.authors)
        by_file = {name: printable(author) for name, author in layout.authors.items()}
        is_few = len(set(by_file.values())) < _FEWEST_FOLDERS
        if is_search:
            layout.explain(inventory.place)
        elif self._purpose != "reference" or is_few:
            by_file = {}
        names = self._remaining(names)
        return [TextFile(printable(n), inventory.take(n), by_file.get(n)) for n in names]

    def _table(self, name: str) -> Table | None:
        inventory, shapes = self.inventory, _SHAPES[self._purpose]
        file = inventory.files[name]
        try:
            table = inspect_table(file, shapes, self._source)
        except NotATable as error:
            inventory.skip([name], why_unread(error))
            return None
        if table.shape:
            table.check_header(file)
            inventory.take(name, table.not_read)
            return table
        are_id_pairs = set(ID_PAIRS) <= set(table.columns)
        if not table.given:
            inventory.skip([name], "is empty")
        elif not inventory.is_one_file:
            is_usual = "same" in table.columns or are_id_pairs
            lack = f"has the columns {listed(table.given)}, and needs {' and '.join(shapes[-1])}"
            inventory.skip([name], lack, is_usual and self._purpose == "reference")
        elif are_id_pairs:
            raise UserError.of_file(file, "pairs of ids hold no text. Name their table of texts")
        else:
            columns.check(file, self._source.columns, [table])
            raise UserError(f"{file}:1: {table.mismatch(shapes[::-1])}")
        return None

    def _check_columns(self) -> None:
        """A search's flags are for two inputs, so each table may have raypan's name instead."""
        place, mapping = self.inventory.place, self._source.columns
        if self._purpose != "accounts":
            wanted = _COLUMNS if self._source.texts else columns.ALL
            columns.check(place, mapping, self.tables.values(), wanted)
            return
        for name, table in self.tables.items():
            file = place if self.inventory.is_one_file else place / name
            columns.check(file, mapping, [table], _COLUMNS - set(table.columns), _COLUMNS)

    def _rows(self, table: Table) -> list[Parsed]:
        is_mapped = "author" in map(plain_name, self._source.columns)
        return table.input_splits(partial(_parse_row, self._purpose, table.shape, is_mapped))


@dataclass(frozen=True)
class _Rows:
    """The input split of a Python object."""

    given: InMemory
    parse: Callable[[Row], Record]

    @property
    def keep(self) -> bool:
        return self.given.kept is not None

    def kept(self) -> list[pa.Table]:
        return [self.given.kept]

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        return parsed(enumerate(self.given.rows, 1), self.parse)

    def where(self, position: int) -> str:
        return self.given.where(position)


def _texts(
    splits: Iterable[tuple[str, Uri | None, InputSplit]], purpose: Purpose, skipped: list[Reject]
) -> Iterator[Text]:
    """Read splits, each after its path and its file, and add what has no text to `skipped`."""
    summary, number = Summary(), 0
    first: dict[str, tuple[InputSplit, int]] = {}
    for path, file, split in splits:
        for position, record in split.records():
            if isinstance(record, Skipped):
                skipped.append(Reject(split.where(position), str(record)))
                continue
            if isinstance(record, BadRecord):
                raise UserError(f"{split.where(position)}: {record}")
            if not isinstance(split, Mailbox):
                number += 1
            id_ = record.id or str(number)
            if purpose != "reference":
                if earlier := first.get(id_):
                    cause = f"the id {id_!r} is repeated from {earlier[0].where(earlier[1])}"
                    raise UserError(f"{split.where(position)}: {cause}")
                first[id_] = split, position
            if record.left_out or record.caveat:
                summary.add(split.where(position), record)
            for text, author in zip(record.texts, record.authors or (None, None), strict=False):
                yield Text(text, id_, author, file, path)
    summary.warn()


def _parse_file(
    encoding: str, purpose: Purpose, earlier: Documents | None, each: TextFile
) -> Record:
    document = (earlier or {}).get(each.file) or text_files.read(each.file, encoding)
    check_not_binary(document)
    if not document.text.strip():
        raise Skipped("is empty")
    if earlier is not None and purpose != "reference":  # A reference may not fit in memory.
        earlier[each.file] = document
    return text_files.record_of(each.id, document, each.author)


def check_not_binary(document: Document) -> None:
    """Raise `BadRecord` for a file that decoded, but is no text."""
    if "\0" in document.text:
        raise BadRecord("is binary, or needs another --encoding, such as utf-16")


def _parse_row(purpose: Purpose, shape: Shape | None, is_mapped: bool, row: Row) -> Record:
    if purpose == "accounts":
        read = fields.name if is_mapped else fields.optional_name
        author = read(row, "author")
        names = [author and normalize("NFC", author)]
        # The author is the topic too, because `nightly` notices a change of topic.
        return Record(fields.optional_name(row, "id"), [fields.text(row, "text")], names, names)
    if shape in (PAIRS, PAN):
        pair = fields.two(row, "pair") if shape == PAN else map(row.get, PAIRS)
        return Record(None, list(map(_text_or_blank, pair)))
    record = Record(None, [_text_or_blank(row.get("text"))])
    if purpose == "reference":
        return replace(record, authors=[fields.optional_name(row, "author")])
    record.id = fields.optional_name(row, "id")
    record.authors = [fields.name(row, "author")] if purpose == "candidates" else None
    return record


def _text_or_blank(cell: object) -> str:
    """Whoever uses a blank text says that it is empty."""
    return "" if cell is None else fields.as_text(cell, "text")


def _stored(source: Source, manifest: Mapping[str, Any]) -> Iterator[Text]:
    """Yield a random sample of a prepared corpus's texts."""
    columns.check(source.uri, source.columns, ())
    stored = prepared_folder.find(source.uri, manifest["task"], manifest["labelled"])
    assert stored
    corpus = stored.load()
    keys = seeded_rng("reference").permutation(corpus.keys())[:_STORED_TEXTS]
    author_of = corpus.authors()
    for key, text in zip(keys.tolist(), corpus.store.texts(keys), strict=True):
        yield Text(text, str(key), author_of.get(key))
