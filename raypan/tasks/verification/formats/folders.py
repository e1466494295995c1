"""Text files by author: a folder for each, or names such as `Author_Title.txt`."""

import logging
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa

from raypan import documents
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading import authors, split_names, text_files, twins
from raypan.corpus.reading.input_splits import Files
from raypan.corpus.reading.inventory import Inventory, NothingToRead, ReadReport, is_notice
from raypan.corpus.records import Record, Skipped, Source, flat, table_of
from raypan.corpus.scanner import FRAGMENT_ROWS
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.pipeline import chunks

log = logging.getLogger(__name__)

MOST_TO_PAIR = 2000
_FILES_IN_A_SPLIT, _DOCUMENTS_IN_A_SPLIT = 256, 32
_OF_DOCUMENTS = re.compile(r"(?is)problem-.+\.txt(\.gz)?|truth-problem-.+\.json")


class Text(NamedTuple):
    id: str
    file: Uri
    author: str
    work: str


class Texts(NamedTuple):
    found: list[Text]
    read_report: ReadReport


def refuse_documents(inventory: Inventory) -> None:
    """PAN's style-change folders look like authors' folders, and its truth files like tables."""
    paths = [posixpath.split(name) for name in inventory.files if not is_notice(name)]
    own = [(folder, name) for folder, name in paths if _OF_DOCUMENTS.fullmatch(name)]
    if 2 * len(own) <= len(paths):
        return
    folders = {posixpath.basename(folder) for folder, _ in own}
    is_pan = folders <= {"easy", "medium", "hard"} or all(map(split_names.sets_in, folders))
    if len(folders) == 1 or is_pan or any(name.endswith(".json") for _, name in own):
        raise NothingToRead(
            f"{inventory.place}: holds documents for style change, and this is verification"
        )


def find(inventory: Inventory, source: Source) -> Texts | None:
    names = _in_split(inventory, source, authors.text_files(inventory))
    found = authors.authorship(names)
    if not found.authors:
        return None
    twins.skip(inventory, list(found.authors), source.encoding, found.authors)
    if found.above or found.is_by_name:
        how = "the part of a name before `_`" if found.is_by_name else "each folder"
        log.info(f"In {source.uri / found.above}, {how} is an author")
    texts = [
        Text(printable(name), inventory.take(name), printable(author), printable(found.work(name)))
        for name, author in found.authors.items()
        if name in inventory.files
    ]
    lack = "is in no author's folder"
    if found.is_by_name:
        lack = "has no author before a `_` in its name"
    for name in (name for name in names if name not in found.authors):
        inventory.skip([name], lack, is_usual=is_notice(name))
    return Texts(texts, inventory.close(authors.NOT_TEXT))


def _in_split(inventory: Inventory, source: Source, names: list[str]) -> list[str]:
    """Folders that are all called `train`, `test` and the like are not authors."""
    found = authors.authorship(names)
    folders = sorted(set(found.authors.values()))
    if found.is_by_name or len(folders) < 2 or not all(map(split_names.is_set, folders)):
        above = found.above.split("/")
        if names and not any(split_names.fits(each, source.split or "") for each in above if each):
            split_names.check_absent_split(source, list(filter(split_names.is_set, above)))
        return names
    chosen = [each for each in folders if source.split and split_names.fits(each, source.split)]
    if len(chosen) != 1:
        split_names.check_absent_split(source, [] if chosen else folders)
        raise UserError(
            f"{source.uri}: holds several sets ({', '.join(folders)}). Name one of them"
        )
    others = {name for name, folder in found.authors.items() if folder != chosen[0]}
    inventory.skip(others, split_names.other_split(source), is_usual=True)
    return [name for name in names if name not in others]


def _read(each: Text, encoding: str) -> Record:
    try:
        document = documents.read(each.file, encoding)
    except BadRecord as error:
        raise Skipped(error) if documents.is_document(each.id) else error from None
    text = document.text.replace("\r\n", "\n")
    record = Record(each.id, [text], [None], [each.author], [each.work], [])
    return replace(record, left_out=document.left_out, caveat=document.caveat)


def _without(source: Source, texts: Texts, skipped: Mapping[str, str]) -> Texts:
    """`skipped` has the reason for each document that could not be read, by its whole path."""
    reasons = {
        each.id: skipped[path] for each in texts.found if (path := str(each.file)) in skipped
    }
    kept = [each for each in texts.found if each.id not in reasons]
    report = texts.read_report.without(reasons)
    if not kept:
        name, reason = next(iter(reasons.items()))
        lack = f"{source.uri}: holds no text that can be read."
        raise NothingToRead(lack, f"Not read: {name} {reason}", not_read=report.not_read)
    return Texts(kept, report)


def prepare(source: Source, texts: Texts, builder: CorpusBuilder, labelled: bool) -> StoredCorpus:
    """For training, texts with their authors. For scoring, every pair of the texts."""
    if not labelled:
        _check_count(source, texts.found)
    read = partial(_read, encoding=source.encoding)
    is_costly = 8 * sum(documents.is_document(each.id) for each in texts.found) > len(texts.found)
    groups = chunks(texts.found, _DOCUMENTS_IN_A_SPLIT if is_costly else _FILES_IN_A_SPLIT)
    splits = [Files(some, read, is_costly) for some in groups]
    built = builder.build_shared((source.uri, *texts.read_report.read), splits)
    texts = _without(source, texts, {each.where: each.reason for each in built.skipped})
    text_files.say_which_are_documents(source.uri, [each.id for each in texts.found])
    if labelled:
        return StoredCorpus([], builder.store, built.fragments, read_report=texts.read_report)
    pairs = _pairs(texts.found, flat(joined(built.fragments), "texts").tolist())
    fragments = [
        Fragment.write(builder.folder / "records" / f"pairs-{number:05}.parquet", some)
        for number, some in enumerate(chunks(pairs, FRAGMENT_ROWS))
    ]
    return StoredCorpus(fragments, builder.store, read_report=texts.read_report)


def truth(source: Source, texts: Texts) -> pa.Table:
    _check_count(source, texts.found)
    skipped = {}
    for each in (each for each in texts.found if documents.is_document(each.id)):
        try:
            documents.read(each.file, source.encoding)
        except BadRecord as error:
            skipped[str(each.file)] = str(error)
    texts = _without(source, texts, skipped)
    texts.read_report.warn(source.uri)
    return _pairs(texts.found, [0] * len(texts.found))


def _pairs(texts: list[Text], keys: list[int]) -> pa.Table:
    tables = [table_of([])]
    for some in chunks(list(combinations(range(len(texts)), 2)), FRAGMENT_ROWS):
        rows = []
        for one, other in some:
            first, second = texts[one], texts[other]
            row = {"id": f"{first.id}|{second.id}", "texts": [keys[one], keys[other]]}
            label = int(first.author == second.author)
            rows.append(row | {"authors": (first.author, second.author), "labels": [label]})
        tables.append(table_of(rows))
    return pa.concat_tables(tables)


def _check_count(source: Source, texts: list[Text]) -> None:
    if len(texts) > MOST_TO_PAIR:
        raise UserError(
            f"{source.uri}: has {len(texts):,} texts, and every pair is scored only for up to"
            f" {MOST_TO_PAIR:,}. List the pairs that you want in a table of id1 and id2"
        )
