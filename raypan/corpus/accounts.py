"""The stored rows of a search. Rows that share an author are one account, and others one each."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus import kept, texts
from raypan.corpus.builder import CorpusBuilder, Fault, rejected
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment
from raypan.corpus.reading import columns
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import InputSplit, Reject, Source


def build(given: Source | InMemory, builder: CorpusBuilder) -> StoredCorpus:
    """Store a record for each row, message or text file of an input."""
    if isinstance(given, InMemory):
        corpus = builder.build([texts.split_of(given, "accounts")])
    else:
        reader = texts.TextReader(given, "accounts")
        kept.warn_of_gaps(given.keep, reader.tables.values())
        corpus = builder.build(reader.input_splits())
        reader.skipped += corpus.skipped
        if corpus.skipped and not corpus.fragments:
            raise reader.refusal()
        corpus = replace(corpus, read_report=reader.close())
    return without_clashes(corpus, None, builder)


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
            cause = (
                f"has no author, and {row['id']!r} names both it and an author. Give it an author"
            )
            faults.append((split, row["line"], cause))
        kept.append(fragment.only(~is_clash) if is_clash.any() else fragment)
    return kept, rejected(faults, allowance, earlier)
