"""A folder for each author, with text files inside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import pyarrow as pa

from raypan.corpus import lines
from raypan.corpus.corpus import Prepared
from raypan.corpus.parts import Part
from raypan.corpus.records import Record, Source, flat, table_of
from raypan.corpus.scanning import PART_ROWS
from raypan.corpus.staging import Stager
from raypan.errors import BadRecord, UserError
from raypan.mapping import chunks
from raypan.storage import Uri

MOST_TO_PAIR = 2000
_TEXT = tuple(
    f"{kind}{packing}" for kind in (".txt", ".md") for packing in ("", *lines.COMPRESSIONS)
)
_FILES_IN_A_PIECE = 256


def text_files(folder: Uri) -> list[str]:
    """As AUTHOR/…/NAME. A file beside the authors' folders, such as a README, is nobody's."""
    names = folder.files(recursive=True) if folder.is_folder() else []
    inside = (name for name in names if "/" in name and not name.startswith("__MACOSX"))
    return [name for name in inside if name.lower().endswith(_TEXT)]


@dataclass(frozen=True)
class _Files:
    """A `Piece`. A file is one work, unless it is in a work's folder: AUTHOR/WORK/NAME."""

    folder: Uri
    names: Sequence[str]
    encoding: str

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        for position, name in enumerate(self.names, 1):
            work = "/".join(name.split("/")[:2])
            try:
                text = lines.read_text(self.folder / name, self.encoding).replace("\r\n", "\n")
                yield position, Record(name, [text], [None], [_author(name)], [work], [])
            except BadRecord as error:
                yield position, error

    def where(self, position: int) -> str:
        return str(self.folder / self.names[position - 1])


def prepare(source: Source, names: list[str], stager: Stager, labelled: bool) -> Prepared:
    """To train on, texts of known authorship. To score, every pair of them."""
    if not labelled:
        _check_count(source, names)
    pieces = [
        _Files(source.uri, some, source.encoding) for some in chunks(names, _FILES_IN_A_PIECE)
    ]
    staged = stager.stage_shared(source.uri, pieces)
    if labelled:
        return Prepared([], stager.store, staged.parts)
    pairs = _pairs(names, flat(staged.table(), "texts").tolist())
    parts = [
        Part.write(stager.folder / "records" / f"pairs-{number:05}.parquet", some)
        for number, some in enumerate(chunks(pairs, PART_ROWS))
    ]
    return Prepared(parts, stager.store)


def truth(source: Source, names: list[str]) -> pa.Table:
    _check_count(source, names)
    return _pairs(names, [0] * len(names))


def _pairs(names: list[str], keys: list[int]) -> pa.Table:
    tables = [table_of([])]
    for some in chunks(list(combinations(range(len(names)), 2)), PART_ROWS):
        rows = []
        for first, second in some:
            authors = _author(names[first]), _author(names[second])
            row = {"id": f"{names[first]}|{names[second]}", "texts": [keys[first], keys[second]]}
            rows.append(row | {"authors": authors, "labels": [int(authors[0] == authors[1])]})
        tables.append(table_of(rows))
    return pa.concat_tables(tables)


def _author(name: str) -> str:
    return name.partition("/")[0]


def _check_count(source: Source, names: list[str]) -> None:
    if len(names) > MOST_TO_PAIR:
        raise UserError(
            f"{source.uri}: has {len(names):,} texts, and every pair is scored only for up to"
            f" {MOST_TO_PAIR:,}. List the pairs that you want in a table of id1 and id2"
        )
