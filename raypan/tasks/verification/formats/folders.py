"""Text files by author: a folder for each, or names such as `Author_Title.txt`."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import pyarrow as pa

from raypan import documents
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.corpus import StoredCorpus
from raypan.corpus.fragments import Fragment, joined
from raypan.corpus.reading import authors, split_names, text_files, twins
from raypan.corpus.reading.inventory import Inventory, NothingToRead, ReadReport, is_notice
from raypan.corpus.reading.text_files import TextFile
from raypan.corpus.records import Record, Reject, Source, flat, table_of
from raypan.corpus.scanner import FRAGMENT_ROWS
from raypan.storage.listing import printable
from raypan.tasks.verification.sampling import MOST_TO_PAIR
from raypan.utils.errors import BadRecord, UserError
from raypan.utils.pipeline import chunks

_OF_DOCUMENTS = re.compile(r"(?is)problem-.+\.txt(\.gz)?|truth-problem-.+\.json")


def refuse_documents(inventory: Inventory) -> None:
    """Refuse PAN's style-change folders, which look like authors' folders with tables."""
    paths = [posixpath.split(name) for name in inventory.files if not is_notice(name)]
    own = [(folder, name) for folder, name in paths if _OF_DOCUMENTS.fullmatch(name)]
    if 2 * len(own) <= len(paths):
        return
    folders = {posixpath.basename(folder) for folder, _ in own}
    is_pan = folders <= {"easy", "medium", "hard"} or all(map(split_names.sets_in, folders))
    if len(folders) == 1 or is_pan or any(name.endswith(".json") for _, name in own):
        raise NothingToRead.of_file(
            inventory.place, "holds documents for style change, and this is verification"
        )


def find(inventory: Inventory, source: Source) -> list[TextFile]:
    """Take the text files that have an author from the inventory."""
    names = _in_split(inventory, source, authors.text_files(inventory))
    found = authors.authorship(names)
    if not found.authors:
        return []
    twins.skip(inventory, list(found.authors), source.encoding, found.authors)
    found.explain(source.uri)
    texts = [
        TextFile(
            printable(name), inventory.take(name), printable(author), printable(found.work(name))
        )
        for name, author in found.authors.items()
        if name in inventory.files
    ]
    lack = "is in no author's folder"
    if found.is_by_name:
        lack = "has no author before a `_` in its name"
    for name in set(names) - found.authors.keys():
        inventory.skip([name], lack, is_usual=is_notice(name))
    return texts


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


def _read(each: TextFile, encoding: str) -> Record:
    record = text_files.record_of(each.id, text_files.read(each.file, encoding), each.author)
    return replace(record, topics=[None], works=[each.work], labels=[])


def _readable(
    inventory: Inventory, texts: list[TextFile], skipped: Sequence[Reject]
) -> tuple[list[TextFile], ReadReport]:
    inventory.give_up(skipped)
    if len(skipped) == len(texts):
        raise inventory.refusal("holds no text that can be read", documents.NOT_TEXT)
    lost = {each.where for each in skipped}
    kept = [each for each in texts if str(each.file) not in lost]
    return kept, inventory.close(documents.NOT_TEXT)


def prepare(
    source: Source,
    inventory: Inventory,
    texts: list[TextFile],
    builder: CorpusBuilder,
    labelled: bool,
) -> StoredCorpus:
    """Store the texts with their authors for training, or else every pair of them for scoring."""
    if not labelled:
        _check_count(source, texts)
    splits = text_files.input_splits(texts, partial(_read, encoding=source.encoding))
    built = builder.build_shared((source.uri, *(each.id for each in texts)), splits)
    texts, report = _readable(inventory, texts, built.skipped)
    text_files.say_which_are_documents(source.uri, [each.id for each in texts])
    if labelled:
        return StoredCorpus([], builder.store, built.fragments, read_report=report)
    pairs = _pairs(texts, flat(joined(built.fragments), "texts").tolist())
    fragments = [
        Fragment.write(builder.folder / "records" / f"pairs-{number:05}.parquet", some)
        for number, some in enumerate(chunks(pairs, FRAGMENT_ROWS))
    ]
    return StoredCorpus(fragments, builder.store, read_report=report)


def truth(
    source: Source, inventory: Inventory, texts: list[TextFile]
) -> tuple[pa.Table, ReadReport]:
    """Return every pair of the readable texts, with its label."""
    _check_count(source, texts)
    skipped = []
    for each in (each for each in texts if documents.is_document(each.id)):
        try:
            documents.read(each.file, source.encoding)
        except BadRecord as error:
            skipped.append(Reject(str(each.file), str(error)))
    texts, report = _readable(inventory, texts, skipped)
    return _pairs(texts, [0] * len(texts)), report


def _pairs(texts: list[TextFile], keys: list[int]) -> pa.Table:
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


def _check_count(source: Source, texts: list[TextFile]) -> None:
    if len(texts) > MOST_TO_PAIR:
        raise UserError(
            f"{source.uri}: has {len(texts):,} texts, and every pair is scored only for up to"
            f" {MOST_TO_PAIR:,}. List the pairs that you want in a table of id1 and id2"
        )
