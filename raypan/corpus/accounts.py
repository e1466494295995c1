"""The stored rows of a search. Rows that share an author are one account, and others one each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus import kept, texts
from raypan.corpus.builder import CorpusBuilder, Fault, rejected
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.ids import MISSING, SeenIds
from raypan.corpus.left_out import Summary
from raypan.corpus.reading import columns
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import InputSplit, Record, Reject, Skipped, Source
from raypan.storage.lines import MAX_RECORD_BYTES, TOO_LARGE
from raypan.utils.errors import UserError

ROWS = pa.schema(
    {"id": pa.string(), "is_numbered": pa.bool_(), "author": pa.string(), "text": pa.large_string()}
)


def build(given: Source | InMemory, builder: CorpusBuilder) -> StoredCorpus:
    """Store a record for each row, message or text file of an input, edited posts included."""
    if isinstance(given, InMemory):
        corpus = builder.build([texts.split_of(given, "accounts")], allows_edits=True)
    else:
        reader = texts.TextReader(given, "accounts")
        kept.warn_of_gaps(given.keep, reader.tables.values())
        corpus = builder.build(reader.input_splits(), allows_edits=True)
        reader.skipped += corpus.skipped
        if corpus.skipped and not corpus.fragments:
            raise reader.refusal()
        corpus = replace(corpus, read_report=reader.close())
    return without_clashes(corpus, None, builder)


def read(given: Source | InMemory) -> tuple[pa.Table, pa.Table]:
    """Return in memory what `build` stores: the `ROWS`, and their kept columns.

    It writes no file, logs what it does not read, and raises for the first bad row.
    """
    if isinstance(given, InMemory):
        return _read([texts.split_of(given, "accounts")], [])
    reader = texts.TextReader(given, "accounts")
    kept.warn_of_gaps(given.keep, reader.tables.values())
    rows, own = _read(reader.input_splits(), reader.skipped)
    if reader.skipped and not len(rows):
        raise reader.refusal()
    reader.close().warn(given.uri)
    return rows, own


def _read(splits: Sequence[InputSplit], skipped: list[Reject]) -> tuple[pa.Table, pa.Table]:
    found, summary = list[tuple[InputSplit, int, Record]](), Summary()
    parts = [pa.table({"line": np.empty(0, np.int64)})]
    for split in splits:
        lines = []
        for position, record in split.records():
            if isinstance(record, Skipped):
                skipped.append(Reject(split.where(position), str(record)))
                continue
            if not isinstance(record, Record):
                raise UserError(f"{split.where(position)}: {record}")
            if len(record.texts[0]) > MAX_RECORD_BYTES:
                raise UserError(f"{split.where(position)}: {TOO_LARGE}")
            if record.left_out or record.caveat:
                summary.add(record.id or split.where(position), record)
            found.append((split, position, record))
            lines.append(position)
        if lines:
            parts.append(kept.of_split(split, lines))
    rows = _checked(found)
    summary.warn()
    return rows, kept.typed(kept.concat(parts))


def _checked(found: Sequence[tuple[InputSplit, int, Record]]) -> pa.Table:
    authors = [record.authors[0] if record.authors else None for _, _, record in found]
    has_ids = any(
        record.id and not getattr(split, "makes_ids", False) for split, _, record in found
    )
    names, seen, rows = set(authors), SeenIds(allows_edits=True), list[dict[str, object]]()
    for (split, position, record), author in zip(found, authors, strict=True):
        id_, fault = record.id or str(len(rows) + 1), MISSING if has_ids else None
        if record.id:
            fault = seen.fault(id_, author, split, position)
        if not (fault or author) and id_ in names:
            fault = _clash(id_)
        if fault:
            raise UserError(f"{split.where(position)}: {fault}")
        cells = id_, not record.id, author, record.texts[0]
        rows.append(dict(zip(ROWS.names, cells, strict=True)))
    return pa.Table.from_pylist(rows, ROWS)


def _clash(id_: str) -> str:
    return f"has no author, and {id_!r} names both it and an author. Give it an author"


def check_columns(*sources: Source) -> None:
    """Raise for a mapped or a kept column that none of the inputs has."""
    if (first := sources[0]).columns or first.keep:
        readers = [texts.TextReader(each, "accounts") for each in sources]
        tables = [table for each in readers for table in each.tables.values()]
        columns.check(first.uri, first.columns, tables)
        kept.check_columns(first.uri, first.keep, tables)


def authors_in(fragments: Iterable[Fragment]) -> set[str]:
    """Return the authors that these rows name."""
    each = (pc.list_flatten(fragment.as_given()["authors"]) for fragment in fragments)
    return {name for names in each for name in names.drop_null().unique().to_pylist()}


def without_clashes(
    corpus: StoredCorpus, authors: Collection[str] | None, builder: CorpusBuilder
) -> StoredCorpus:
    """Reject each row that has no author and is named like one of these, or else of its own."""
    if authors is not None and not authors:
        return corpus
    given = list(corpus.fragments), list(corpus.splits), authors
    fragments, rejects = builder.call(_clashes, *given, builder.allowance, len(corpus.rejects))
    return replace(corpus, fragments=fragments, rejects=[*corpus.rejects, *rejects])


def _clashes(
    fragments: list[Fragment],
    splits: list[InputSplit],
    authors: Collection[str] | None,
    allowance: int,
    earlier: int,
) -> tuple[list[Fragment], list[Reject]]:
    names = pa.array(authors_in(fragments) if authors is None else authors, pa.string())
    if not len(names):
        return fragments, []
    kept, faults = [], list[Fault]()
    for fragment, split in zip(fragments, splits, strict=True):
        table = fragment.read()
        is_lone = pc.list_flatten(table["authors"]).is_null()
        is_clash = pc.and_(is_lone, pc.is_in(table["id"], names)).to_numpy()
        for row in table.select(["id", "line"]).filter(is_clash).to_pylist():
            faults.append((split, row["line"], _clash(row["id"])))
        kept.append(fragment.only(~is_clash) if is_clash.any() else fragment)
    return kept, rejected(faults, allowance, earlier)
