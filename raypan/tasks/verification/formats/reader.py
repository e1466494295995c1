"""Verification input: PAN's files, tables of pairs, and texts with their authors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import Any

import pyarrow as pa

from raypan.corpus import kept
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading import columns, fields
from raypan.corpus.reading.columns import ID_PAIRS, PAIRS, PAN
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.input_splits import Sliced, bundled
from raypan.corpus.reading.inventory import Inventory, ReadReport
from raypan.corpus.reading.slices import Slice
from raypan.corpus.reading.tables import Shape, Table, format_of, open_table, open_tables
from raypan.corpus.reading.text_files import TextFile
from raypan.corpus.records import SCHEMA, Record, Source, table_of
from raypan.storage.uri import Uri
from raypan.tasks.verification.formats import folders, layout
from raypan.tasks.verification.formats.id_pairs import IdPairs
from raypan.tasks.verification.formats.layout import (
    AUTHORED,
    LABELS,
    NOT_A_TABLE,
    TEXTS,
    TRUTH,
    FoundTable,
    Layout,
    Purpose,
)
from raypan.utils.errors import BadRecord, NoLabels, UserError

log = logging.getLogger(__name__)

Truth = dict[str, tuple[tuple[int, list[str | None] | None], Slice, int]]

_READ: dict[Shape | None, tuple[str, ...]] = {
    PAN: ("id", *PAN, *columns.TOPICS),
    PAIRS: ("id", *PAIRS, *columns.TOPICS),
    ID_PAIRS: ("id", *ID_PAIRS),
    AUTHORED: (*AUTHORED, "work", "topic", "fandom"),
    TEXTS: (*TEXTS, "topic"),
    **dict.fromkeys(LABELS, columns.LABELS),
}


def prepare(source: Source, builder: CorpusBuilder, labelled: bool) -> StoredCorpus:
    """Store an input's pairs, or for training its texts with their authors."""
    purpose: Purpose = "training" if labelled else "scoring"
    inventory = Inventory(source.uri)
    folders.refuse_documents(inventory)
    found = layout.locate(inventory, source, purpose)
    if not found.main:
        if texts := _authors_texts(inventory, found, source):
            kept.check_columns(source.uri, source.keep, [])
            return folders.prepare(source, inventory, texts, builder, labelled)
        if _is_empty(inventory, found):
            layout.skip_the_rest(inventory, found)
            return StoredCorpus([], builder.store, read_report=inventory.close(NOT_A_TABLE))
        raise layout.nothing_in(inventory, found, purpose)
    layout.take(inventory, found.main)
    tables = [each.table for each in found.main]
    kept.check_columns(source.uri, source.keep, tables if found.has_pairs else [])
    kept.warn_of_gaps(source.keep, tables)
    reader = _Tables(source, inventory, found, purpose)
    corpus = reader.pairs(builder) if found.has_pairs else reader.authored(builder, found.main)
    layout.skip_the_rest(inventory, found)
    return replace(corpus, store=builder.store, read_report=inventory.close(NOT_A_TABLE))


@dataclass
class _Tables:
    """Reads an input's tables, and takes each one that it uses from the inventory."""

    source: Source
    inventory: Inventory
    found: Layout
    purpose: Purpose
    _texts: dict[Uri, list[Table]] = field(default_factory=dict)

    def authored(self, builder: CorpusBuilder, tables: Sequence[FoundTable]) -> StoredCorpus:
        layout.take(self.inventory, tables)
        self._check([each.table for each in tables])
        splits = (split for each in tables for split in each.table.input_splits(_parse_authored))
        known = builder.build(bundled(splits))
        return StoredCorpus([], builder.store, known.fragments)

    def pairs(self, builder: CorpusBuilder) -> StoredCorpus:
        main, labelled = self.found.main, self.purpose == "training"
        truths = self._truths() if labelled else []
        places = {each.name: self._texts_of(each) for each in main if each.table.shape == ID_PAIRS}
        self._check([*(each.table for each in main), *chain(*self._texts.values())])
        truth = _read_truth(truths, self.source)
        texts = {place: _stored_texts(place, each, builder) for place, each in self._texts.items()}
        splits: list[Sliced] = []
        for each in main:
            inline = labelled and each.has_labels
            if each.name in places:
                own, label = texts[places[each.name]], _parse_label if inline else None
                splits += (IdPairs(rows, own, label) for rows in each.table.slices)
            else:
                splits += each.table.input_splits(partial(parse_pair, labelled=inline))
        built = builder.build(bundled(splits, self.source.keep))
        fragments = _join(built, truth, truths[0], main[0].file) if truths else built.fragments
        beside = (self.found.beside(each, "texts") for each in (main if labelled else ()))
        known = {e.name: e for e in beside if e and (e.fault or e.table.shape == AUTHORED)}
        authored = self.authored(builder, list(known.values()))
        return StoredCorpus(fragments, builder.store, authored.known, built.rejects)

    def _check(self, read: list[Table]) -> None:
        """Raise unless each mapped column that the job would read is in a table of the input."""
        wanted = {name for table in read for name in _READ.get(table.shape, ())}
        if self.purpose == "training" and any(e.shape in (PAN, PAIRS, ID_PAIRS) for e in read):
            wanted.update(columns.LABELS)
        tables = *read, *(each.table for each in self.found.inspected)
        columns.check(self.source.uri, self.source.columns, tables, wanted)

    def _truths(self) -> list[Uri]:
        truths = {}
        for each in (each for each in self.found.main if not each.has_labels):
            if not (truth := self.found.truth_of(each)):
                self._check([each.table for each in self.found.main])
                raise NoLabels(
                    f'{each.file}: no labels: it has no column "same", and no truth file beside it'
                )
            truths[truth.file] = truth
        layout.take(self.inventory, truths.values())
        return list(truths)

    def _texts_of(self, pairs: FoundTable) -> Uri:
        """`--texts` may be a table, or a folder or zip file of them."""
        beside = self.found.beside(pairs, "texts")
        if place := self.source.texts:
            if place not in self._texts:
                own = Inventory(place)
                names = [name for name in own.files if own.is_one_file or format_of(name)]
                if not names:
                    raise UserError(*own.refusal("holds no table of texts", NOT_A_TABLE).args)
                self._texts[place] = [open_table(own.files[n], [TEXTS], self.source) for n in names]
                for name, table in zip(names, self._texts[place], strict=True):
                    own.take(name, table.not_read)
                self.inventory.take_all_of(own, NOT_A_TABLE)
        elif beside and beside is not pairs:
            if (place := beside.file) not in self._texts:
                layout.take(self.inventory, [beside])
                self._texts[place] = [open_table(place, [TEXTS], self.source)]
        else:
            cause = "pairs of ids need their texts: add --texts (or data.texts)"
            raise UserError(f"{pairs.file}: {cause}")
        return place


def _authors_texts(inventory: Inventory, found: Layout, source: Source) -> list[TextFile]:
    """Return the text files by author, unless a table in the folder lists texts and authors."""
    if inventory.is_one_file or any(each.table.shape == AUTHORED for each in found.inspected):
        return []
    return folders.find(inventory, source)


def _is_empty(inventory: Inventory, found: Layout) -> bool:
    tables = found.inspected
    has_content = any(each.fault or each.table.given for each in tables)
    return 0 < len(tables) == len(inventory.files) and not has_content


def parse_pair(row: Row, labelled: bool = False) -> Record:
    """Return the record of a row of `text1` and `text2`, or of PAN's `pair`."""
    if "pair" in row and (isinstance(row["pair"], list) or PAIRS[0] not in row):
        texts = [fields.as_text(text, "pair") for text in fields.two(row, "pair")]
    else:
        texts = [fields.text(row, column) for column in PAIRS]
    record = Record(fields.optional_name(row, "id"), texts)
    record.topics = _two_names(row, "fandom") or _two_names(row, "topic")
    if labelled:
        label, record.authors = _parse_label(row)
        record.labels = [label]
    return record


def _parse_authored(row: Row) -> Record:
    topic = fields.optional_tag(row, "topic") or fields.optional_tag(row, "fandom")
    author, work = fields.name(row, "author"), fields.optional_tag(row, "work")
    return Record(None, [fields.text(row, "text")], [topic], [author], [work], [])


def _two_names(row: Row, stem: str) -> list[str | None] | None:
    """Read PAN's list `fandoms`, or the columns `fandom1` and `fandom2`."""
    given = isinstance(row.get(f"{stem}s"), list)
    values = fields.two(row, f"{stem}s") if given else [row.get(f"{stem}1"), row.get(f"{stem}2")]
    read = fields.as_name if stem == "author" else fields.as_tag
    names = [read(value, stem) for value in values]
    return names if any(names) else None


def _parse_label(row: Row) -> tuple[int, list[str | None] | None]:
    label, authors = fields.label(row, "same"), _two_names(row, "author")
    if not authors or not all(authors):
        return label, None
    if (authors[0] == authors[1]) != bool(label):
        raise BadRecord(f'"same" is {row["same"]}, which does not fit the authors {authors}')
    return label, authors


def _parse_text(row: Row) -> Record:
    topic, author = fields.optional_tag(row, "topic"), fields.optional_name(row, "author")
    return Record(fields.name(row, "id"), [fields.text(row, "text")], [topic], [author])


def _stored_texts(place: Uri, tables: list[Table], builder: CorpusBuilder) -> tuple[Fragment, ...]:
    splits = bundled(split for each in tables for split in each.input_splits(_parse_text))
    return tuple(builder.build_shared(place, splits).fragments)


def _read_truth(files: Sequence[Uri], source: Source) -> Truth:
    """Read tables of labels, by the pairs' ids or else their numbers."""
    table = open_tables(files, LABELS, source)
    numbers = count(1)

    def parse(row: Row) -> tuple[str, Any]:
        id_ = fields.name(row, "id") if table.shape == TRUTH else str(next(numbers))
        return id_, _parse_label(row)

    return table.read(parse)


def truth_records(source: Source) -> tuple[pa.Table, ReadReport]:
    """Return an input's labels as records without texts."""
    inventory = Inventory(source.uri)
    found = layout.locate(inventory, source, "measuring")
    if not found.main:
        if texts := _authors_texts(inventory, found, source):
            return folders.truth(source, inventory, texts)
        raise layout.nothing_in(inventory, found, "measuring")
    tables = found.main
    if found.has_pairs:
        tables = list({(own := found.truth_of(each) or each).name: own for each in tables}.values())
    layout.take(inventory, tables)
    columns.check(source.uri, source.columns, (e.table for e in found.inspected), columns.LABELS)
    truth = _read_truth([each.file for each in tables], source)
    layout.skip_the_rest(inventory, found)
    rows = [
        {"id": id_, "texts": [0, 0], "labels": [label], "authors": authors}
        for id_, ((label, authors), _, _) in truth.items()
    ]
    return table_of(rows), inventory.close(NOT_A_TABLE)


def kept_of_labels(source: Source, ids: Sequence[str], flag: str) -> pa.Table:
    """Return the kept columns of these pairs, each from the labels' table or else the pairs'."""
    found = layout.locate(Inventory(source.uri), source, "measuring")
    if found.has_pairs:
        pairs = found.main
        labels = list({own.name: own for each in pairs if (own := found.truth_of(each))}.values())
    else:
        labels, beside = found.main, layout.locate(Inventory(source.uri), source, "scoring")
        pairs = beside.main
    kept.check_columns(source.uri, source.keep, [each.table for each in (*labels, *pairs)], flag)
    columns: dict[str, pa.ChunkedArray] = {}
    for some in labels, pairs:
        if some and (rest := {n: c for n, c in source.keep.items() if n not in columns}):
            table = kept.by_id([each.table for each in some], rest, ids)
            columns |= dict(zip(table.column_names, table.columns, strict=True))
    return pa.table({name: columns.get(name, pa.nulls(len(ids))) for name in source.keep})


def _join(built: StoredCorpus, truth: Truth, labels: Uri, pairs: Uri) -> list[Fragment]:
    """Give its label to each record that came without one."""
    fragments = []
    for fragment, split in zip(built.fragments, built.splits, strict=True):
        table, found = fragment.read(), []
        rows = (table[name].to_pylist() for name in ("id", "line", "labels", "authors"))
        for id_, line, own, authors in zip(*rows, strict=True):
            if own is None and id_ not in truth:
                raise UserError(f"{split.where(line)}: the id {id_!r} has no label in {labels}")
            found.append(truth.pop(id_)[0] if own is None else (own[0], authors))
        added = {"labels": [[label] for label, _ in found], "authors": [a for _, a in found]}
        for name, values in added.items():
            column = pa.array(values, SCHEMA.field(name).type)
            table = table.set_column(SCHEMA.get_field_index(name), name, column)
        fragments.append(
            Fragment.write(fragment.file, fragment.with_kept(table), fragment.first_row)
        )
    if truth:
        id_, (_, rows_, line) = next(iter(truth.items()))
        log.warning(
            f"{rows_.where(line)}: the id {id_!r} has no pair in {pairs}"
            f" (labels without a pair, which are not used: {len(truth):,})"
        )
    return fragments
