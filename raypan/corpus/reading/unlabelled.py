"""Every text of a file, a table or a folder, read in this process, whoever wrote it."""

from collections.abc import Iterator

from raypan import documents
from raypan.corpus.reading import authors, fields, text_files, twins
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.corpus.reading.tables import FORMATS, NotATable, Table, format_of, inspect_table
from raypan.corpus.records import Record, Source
from raypan.utils.errors import BadRecord, UserError

_SHAPES = ("text",), ("text1", "text2"), ("pair",)
_NEITHER = f"is neither a {documents.FORMATS} file nor {FORMATS}"


def texts(source: Source) -> Iterator[str]:
    """Each file is read, or is reported as not read."""
    inventory, is_empty = Inventory(source.texts or source.uri), True
    for text in _texts(inventory, source):
        if text.strip():
            is_empty = False
            yield text
    if is_empty:
        lack = "holds no texts: expected text files, or a table with the column text"
        raise inventory.refusal(lack, _NEITHER)
    inventory.close(_NEITHER).warn(inventory.place)


def _texts(inventory: Inventory, source: Source) -> Iterator[str]:
    names = [name for name in authors.text_files(inventory) if not is_notice(name)]
    twins.skip(inventory, names, source.encoding, authors.authorship(names).authors)
    names = [name for name in names if name in inventory.files]
    for name, text in text_files.read(inventory, names, source.encoding):
        inventory.take(name)
        yield text
    for piece in (
        piece for table in _tables(inventory, source) for piece in table.input_splits(_parse)
    ):
        for position, record in piece.records():
            if isinstance(record, BadRecord):
                raise UserError(f"{piece.where(position)}: {record}")
            yield from record.texts


def _tables(inventory: Inventory, source: Source) -> Iterator[Table]:
    for name in list(filter(format_of, inventory.files)):
        try:
            table = inspect_table(inventory.files[name], _SHAPES, source)
        except NotATable:
            table = Table()
        if table.shape:
            table.check_header(inventory.take(name))
            yield table
        elif inventory.is_one_file and table.given:
            raise UserError(f"{inventory.place}:1: {table.mismatch(_SHAPES)}")
        else:
            inventory.skip([name], "is not a table with the column text")


def _parse(row: Row) -> Record:
    pair = row.get("pair")
    cells = pair if isinstance(pair, list) else [row.get(key) for key in ("text", "text1", "text2")]
    return Record(None, [fields.as_text(each, "text") for each in cells if each])
