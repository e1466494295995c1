"""Verification input: PAN's files, tables of pairs, and texts with their authors."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from raypan.corpus import fields
from raypan.corpus.corpus import Prepared
from raypan.corpus.fields import Row
from raypan.corpus.parts import Part
from raypan.corpus.records import SCHEMA, Record, Source, table_of
from raypan.corpus.slices import Slice
from raypan.corpus.staging import Staged, Stager
from raypan.corpus.tables import Table, format_of, open_table, open_tables
from raypan.errors import BadRecord, NoLabels, UserError
from raypan.storage import Uri
from raypan.verification import folders
from raypan.verification.id_pairs import IdPairs
from raypan.verification.layout import Layout, locate

log = logging.getLogger(__name__)

PAN = ("pair",)
PAIRS = ("text1", "text2")
ID_PAIRS = ("id1", "id2")
AUTHORED = ("text", "author")
TEXTS = ("id", "text")
TRUTH = ("id", "same")

Truth = dict[str, tuple[tuple[int, list[str | None] | None], Slice, int]]


def prepare(source: Source, stager: Stager, labelled: bool) -> Prepared:
    if names := _authors_files(source):
        return folders.prepare(source, names, stager, labelled)
    layout = locate(source)
    files = layout.pairs or ([layout.texts] if layout.texts else [])
    if not files:
        raise UserError(
            f"{source.uri}: holds no pairs: expected pairs.jsonl, another table,"
            " or a folder of text files for each author"
        )
    shapes = [ID_PAIRS, PAN, PAIRS] if source.texts else [PAN, PAIRS, ID_PAIRS]
    table = open_tables(files, [*shapes, AUTHORED] if labelled else shapes, source)
    if table.shape == AUTHORED:
        known = stager.stage(table.pieces(parse_authored))
        return Prepared([], stager.store, known.parts)

    inline = labelled and "same" in table.columns
    truth = None
    if labelled and not inline and table.shape:
        if layout.truth is None:
            raise NoLabels(
                f'{files[0]}: no labels: it has no column "same", and no truth file beside it'
            )
        truth = read_truth([layout.truth], source)
    if table.shape == ID_PAIRS:
        texts = _stage_texts(source.texts or layout.texts, files[0], source, stager)
        label = _parse_label if inline else None
        staged = stager.stage([IdPairs(each, texts, label) for each in table.slices])
    else:
        staged = stager.stage(table.pieces(partial(parse_pair, labelled=inline)))
    parts = staged.parts if truth is None else _join(staged, truth, layout)

    authored = Table(None, [], [])
    if labelled and layout.texts:
        authored = open_table(layout.texts, [AUTHORED, TEXTS], source)
    known = stager.stage(authored.pieces(parse_authored) if authored.shape == AUTHORED else [])
    return Prepared(parts, stager.store, known.parts, staged.rejects)


def _authors_files(source: Source) -> list[str]:
    """A folder with a table that raypan can read is not one of authors, whatever else it holds."""
    names = folders.text_files(source.uri)
    for name in filter(format_of, source.uri.files(recursive=True) if names else []):
        with suppress(UserError):
            shapes = [PAN, PAIRS, ID_PAIRS, AUTHORED, TRUTH]
            if name.count("/") < 2 and open_table(source.uri / name, shapes, source).shape:
                return []
    return names


def parse_pair(row: Row, labelled: bool = False) -> Record:
    if "pair" in row:
        texts = [fields.as_text(text, "pair") for text in fields.two(row, "pair")]
    else:
        texts = [fields.text(row, column) for column in PAIRS]
    record = Record(fields.optional_name(row, "id"), texts)
    record.topics = _two_names(row, "fandom") or _two_names(row, "topic")
    if labelled:
        label, record.authors = _parse_label(row)
        record.labels = [label]
    return record


def parse_authored(row: Row) -> Record:
    topic = fields.optional_name(row, "topic") or fields.optional_name(row, "fandom")
    author, work = fields.name(row, "author"), fields.optional_name(row, "work")
    return Record(None, [fields.text(row, "text")], [topic], [author], [work], [])


def _two_names(row: Row, stem: str) -> list[str | None] | None:
    """From PAN's list `fandoms`, or from the columns `fandom1` and `fandom2`."""
    given = row.get(f"{stem}s") is not None
    values = fields.two(row, f"{stem}s") if given else [row.get(f"{stem}1"), row.get(f"{stem}2")]
    names = [fields.as_name(value, stem) for value in values]
    return names if any(names) else None


def _parse_label(row: Row) -> tuple[int, list[str | None] | None]:
    label, authors = fields.label(row, "same"), _two_names(row, "author")
    if not authors or not all(authors):
        return label, None
    if (authors[0] == authors[1]) != bool(label):
        raise BadRecord(f'"same" is {row["same"]}, which does not fit the authors {authors}')
    return label, authors


def _parse_text(row: Row) -> Record:
    topic, author = (fields.optional_name(row, column) for column in ("topic", "author"))
    return Record(fields.name(row, "id"), [fields.text(row, "text")], [topic], [author])


def _stage_texts(file: Uri | None, pairs: Uri, source: Source, stager: Stager) -> tuple[Part, ...]:
    if file is None:
        raise UserError(f"{pairs}: pairs of ids need their texts: add --texts (or data.texts)")
    pieces = open_table(file, [TEXTS], source).pieces(_parse_text)
    return tuple(stager.stage_shared(file, pieces).parts)


def read_truth(files: Sequence[Uri], source: Source) -> Truth:
    table = open_tables(files, [TRUTH, ("same",)], source)
    numbers = iter(range(1, 2**62))

    def parse(row: Row) -> tuple[str, Any]:
        id_ = fields.name(row, "id") if table.shape == TRUTH else str(next(numbers))
        return id_, _parse_label(row)

    return table.read(parse)


def truth_records(source: Source) -> pa.Table:
    if names := _authors_files(source):
        return folders.truth(source, names)
    layout = locate(source)
    files = [layout.truth] if layout.truth else layout.pairs
    if not files:
        raise UserError(f"{source.uri}: holds no labels: expected truth.jsonl")
    return table_of(
        [
            {"id": id_, "texts": [0, 0], "labels": [label], "authors": authors}
            for id_, ((label, authors), _, _) in read_truth(files, source).items()
        ]
    )


def _join(staged: Staged, truth: Truth, layout: Layout) -> list[Part]:
    parts = []
    for part, piece in zip(staged.parts, staged.pieces, strict=True):
        table, found = part.read(), []
        for id_, line in zip(table["id"].to_pylist(), table["line"].to_pylist(), strict=True):
            if id_ not in truth:
                raise UserError(
                    f"{piece.where(line)}: the id {id_!r} has no label in {layout.truth}"
                )
            found.append(truth.pop(id_)[0])
        columns = {"labels": [[label] for label, _ in found], "authors": [a for _, a in found]}
        for name, values in columns.items():
            column = pa.array(values, SCHEMA.field(name).type)
            table = table.set_column(SCHEMA.get_field_index(name), name, column)
        parts.append(replace(Part.write(part.file, table), first_row=part.first_row))
    if truth:
        id_, (_, piece_, line) = next(iter(truth.items()))
        log.warning(
            f"{piece_.where(line)}: the id {id_!r} has no pair in {layout.pairs[0]}"
            f" (labels without a pair, which are not used: {len(truth):,})"
        )
    return parts
