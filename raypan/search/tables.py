"""Reading tables of texts, with optional ids and authors."""

from unicodedata import normalize

from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row, plain_name
from raypan.corpus.reading.input_splits import bundled
from raypan.corpus.reading.inventory import Inventory, cause_in
from raypan.corpus.reading.tables import FORMATS, NotATable, Table, format_of, inspect_table, listed
from raypan.corpus.records import Record, Source
from raypan.utils.errors import BadRecord, UserError, suggestion

_COLUMNS = "text", "id", "author"
_SHAPES = [("text",)]
_NOT_A_TABLE = f"is not {FORMATS}"


def stage(source: Source, builder: CorpusBuilder) -> StoredCorpus:
    """A table, or a folder or zip file of them. Each row becomes a record of one text."""
    inventory = Inventory(source.uri)
    found = [_open(inventory, name, source) for name in list(inventory.files) if format_of(name)]
    if not (tables := [each for each in found if each]):
        raise inventory.refusal("holds no table with the column text", _NOT_A_TABLE)
    staged = builder.stage(bundled(piece for each in tables for piece in each.input_splits(_parse)))
    return StoredCorpus(
        staged.parts, builder.store, (), staged.rejects, inventory.close(_NOT_A_TABLE)
    )


def _parse(row: Row) -> Record:
    """The author is the record's topic too, because `nightly` notices a change of topic."""
    if isinstance(row.get("author"), fields.Unusable | list | dict):
        raise BadRecord(f'"author" must be a name, not {fields.shown(row["author"])}')
    author = fields.optional_tag(row, "author")
    authors = [author and normalize("NFC", author)]
    return Record(fields.optional_name(row, "id"), [fields.text(row, "text")], authors, authors)


def _open(inventory: Inventory, name: str, source: Source) -> Table | None:
    file = inventory.files[name]
    try:
        table = inspect_table(file, _SHAPES, source)
    except NotATable as error:
        inventory.skip([name], cause_in(error, file))
        return None
    if not table.shape:
        if table.given and inventory.is_one_file:
            raise UserError(f"{file}:1: {table.mismatch(_SHAPES)}")
        lack = f"has the columns {listed(table.given)}, and no text"
        inventory.skip([name], lack if table.given else "is empty")
        return None
    table.check_header(inventory.take(name))
    for ours, theirs in source.columns.items():
        flag = f"--column {ours}={theirs}"
        if plain_name(ours) not in _COLUMNS:
            raise UserError(f"{flag}: raypan reads no column {ours}. {suggestion(ours, _COLUMNS)}")
        if plain_name(ours) not in table.columns and plain_name(theirs) not in table.columns:
            raise UserError(f"{file}: {flag}, but the columns are {listed(table.given)}")
    return table
