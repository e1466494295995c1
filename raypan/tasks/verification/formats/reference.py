"""A bounded sample of a user's reference texts, from tables or from folders of text files."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from unicodedata import normalize

from raypan import documents
from raypan.corpus import prepared_folder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.reading import authors, fields, text_files, twins
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.inventory import Inventory, is_notice
from raypan.corpus.reading.tables import FORMATS, NotATable, Table, format_of, inspect_table, listed
from raypan.corpus.records import Record, Source
from raypan.tasks.verification.formats.columns import check_mapping
from raypan.tasks.verification.formats.layout import AUTHORED, ID_PAIRS, LABELS, PAIRS, PAN
from raypan.tasks.verification.formats.reader import parse_pair
from raypan.tasks.verification.sampling import known_texts
from raypan.tasks.verification.stylometry.windows import LONGEST
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.hashing import key_of, seeded_rng

Text = tuple[str, str | None]  # With its author, if that is known.

_SHAPES = PAIRS, PAN, AUTHORED, ("text",)
_NEITHER = f"is neither a {documents.FORMATS} file nor {FORMATS}"
_FEWEST_FOLDERS = 5  # Fewer folders are more likely to be years or classes than authors.
_STORED_TEXTS = 2000
log = logging.getLogger(__name__)

MOST_TEXTS, _MOST_OF_AN_AUTHOR = 1000, 20

Ranked = dict[int, tuple[int, str, str | None]]  # By a text's key: its rank, itself, its author.


def reference_texts(source: Source) -> Iterator[Text]:
    """For pairs of ids it reads their table of texts. Every file is read, or reported."""
    if manifest := prepared_folder.manifest_at(source.uri):
        prepared = prepared_folder.find(source.uri, "verification", labelled=manifest["labelled"])
        assert prepared
        yield from _stored(prepared)
        return
    place = source.texts or source.uri
    inventory = Inventory(place)
    tables = _tables(inventory, source)
    files = [name for name in authors.text_files(inventory) if not is_notice(name)]
    if tables and source.columns:
        check_mapping(source, "scoring", tables)
    by_file = authors.authorship(files).authors
    twins.skip(inventory, files, source.encoding, by_file)
    files = [name for name in files if name in inventory.files]
    by_file = by_file if len(set(by_file.values())) >= _FEWEST_FOLDERS else {}
    is_empty = not tables
    for name, text in text_files.read(inventory, files, source.encoding):
        inventory.take(name)
        is_empty = False
        yield text, by_file.get(name)
    if is_empty:
        lack = "holds no texts: expected a table with the column text, pairs, or text files"
        raise inventory.refusal(lack, _NEITHER)
    for piece in (piece for table in tables for piece in table.input_splits(_parse)):
        for position, record in piece.records():
            if isinstance(record, BadRecord):
                raise UserError(f"{piece.where(position)}: {record}")
            yield from zip(record.texts, record.authors or (None, None), strict=False)
    inventory.close(_NEITHER).warn(place)


def _tables(inventory: Inventory, source: Source) -> list[Table]:
    found = []
    for name in list(filter(format_of, inventory.files)):
        file = inventory.files[name]
        try:
            table = inspect_table(file, _SHAPES, source)
        except NotATable:
            if inventory.is_one_file:
                raise
            inventory.skip([name], "is not a table")
            continue
        if table.shape:
            table.check_header(inventory.take(name))
            found.append(table)
        elif inventory.is_one_file and set(ID_PAIRS) <= set(table.columns):
            raise UserError(f"{file}: pairs of ids hold no text. Name their table of texts")
        elif inventory.is_one_file and table.given:
            raise UserError(f"{file}:1: {table.mismatch(_SHAPES[::-1])}")
        elif not table.given:
            inventory.skip([name], "is empty")
        else:
            is_usual = any(set(shape) <= set(table.columns) for shape in (*LABELS, ID_PAIRS))
            inventory.skip([name], f"has the columns {listed(table.given)}, and no text", is_usual)
    return found


def _parse(row: Row) -> Record:
    if "pair" in row or PAIRS[0] in row:
        return parse_pair(row)
    author = fields.optional_tag(row, "author")
    return Record(None, [fields.as_text(row.get("text") or "", "text")], authors=[author])


def _stored(prepared: StoredCorpus) -> Iterator[Text]:
    corpus = prepared.load()
    keys = seeded_rng("reference").permutation(corpus.keys())[:_STORED_TEXTS]
    author_of = {each.key: each.author for each in known_texts(corpus)}
    return zip(corpus.store.texts(keys), map(author_of.get, keys.tolist()), strict=True)


def sampled(texts: Iterable[Text]) -> list[Text]:
    """A sample of distinct texts, author by author. It does not depend on the input's order."""
    kept: Ranked = {}
    count, highest = 0, 2**63
    for text, author in texts:
        count, key = count + 1, key_of(text)
        author = normalize("NFC", author) if author else None
        rank = key_of(author) if author else key
        if rank <= highest and (key not in kept or (not author, rank) < _precedence(kept[key])):
            kept[key] = rank, text[: 2 * LONGEST], author
        if len(kept) >= 2 * MOST_TEXTS and len(kept := _lowest(kept)) == MOST_TEXTS:
            highest = max(rank for rank, _, _ in kept.values())
    distinct, kept = len(kept), _lowest(kept)
    if len(kept) < distinct or count > 2 * MOST_TEXTS:
        log.info(f"Sampled {len(kept):,} of the {count:,} reference texts")
    return [kept[key][1:] for key in sorted(kept)]


def _precedence(entry: tuple[int, str, str | None]) -> tuple[bool, int]:
    """Of two copies of a text, the one that names an author is kept."""
    return not entry[2], entry[0]


def _lowest(ranked: Ranked) -> Ranked:
    kept: Ranked = {}
    counts = Counter[int]()
    for key in sorted(ranked, key=lambda key: (ranked[key][0], key)):
        counts[rank := ranked[key][0]] += 1
        if counts[rank] <= _MOST_OF_AN_AUTHOR and len(kept) < MOST_TEXTS:
            kept[key] = ranked[key]
    return kept
