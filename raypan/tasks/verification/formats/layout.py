"""Which tables of an input hold the pairs, their labels and their texts.

A table's columns say what it holds. Its name says only which other table it belongs to.
"""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from raypan.corpus.reading import split_names
from raypan.corpus.reading.columns import ID_PAIRS, PAIRS, PAN
from raypan.corpus.reading.inventory import Inventory, why_unread
from raypan.corpus.reading.tables import (
    FORMATS,
    NotATable,
    Shape,
    Table,
    format_of,
    inspect_table,
    listed,
)
from raypan.corpus.records import Source
from raypan.storage import lines
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

AUTHORED = ("text", "author")
TEXTS = ("id", "text")
TRUTH = ("id", "same")
LABELS = (TRUTH, ("same",))
ANSWERS = ("id", "value")
NOT_A_TABLE = f"is not {FORMATS}"

_OF_PAIRS = (PAIRS, PAN, ID_PAIRS)

Purpose = Literal["scoring", "training", "measuring"]

_WITHOUT_PAIRS: dict[Purpose, Sequence[Shape]] = {
    "scoring": (),
    "training": [AUTHORED],
    "measuring": LABELS,
}


@dataclass(frozen=True)
class FoundTable:
    """A table of the input, or why it cannot be opened."""

    name: str
    file: Uri
    table: Table
    fault: UserError | None = None

    @property
    def stem(self) -> str:
        return _stem(self.name)

    @property
    def has_labels(self) -> bool:
        return "same" in self.table.columns


@dataclass
class Layout:
    """An input's tables. `main` are those of pairs, or else of texts to train on or of labels."""

    main: list[FoundTable]
    inspected: list[FoundTable]

    @cached_property
    def _by_stem(self) -> dict[tuple[str, str], FoundTable]:
        """Of tables that share a folder and a stem, the first counts."""
        return {(posixpath.dirname(each.name), each.stem): each for each in self.inspected[::-1]}

    @property
    def has_pairs(self) -> bool:
        return any(each.table.shape in _OF_PAIRS for each in self.main)

    def truth_of(self, pairs: FoundTable) -> FoundTable | None:
        """Find the table of labels: PAN has `pairs` and `truth`, or `NAME` and `NAME-truth`."""
        stems = *_truth_stems(pairs.stem), "truth"
        found = (each for stem in stems if (each := self.beside(pairs, stem)) and each is not pairs)
        return next(
            (each for each in found if each.fault or each.table.shape not in _OF_PAIRS), None
        )

    def beside(self, table: FoundTable, stem: str) -> FoundTable | None:
        return self._by_stem.get((posixpath.dirname(table.name), stem))


def locate(inventory: Inventory, source: Source, purpose: Purpose) -> Layout:
    """Find the tables that a job reads. The others stay in the inventory, except other splits'."""
    tables = _tables(inventory, source, purpose)
    pairs = [each for each in tables if each.table.shape in _OF_PAIRS]
    tables = _with_labelled_copies(tables, pairs)
    kinds = _OF_PAIRS, _WITHOUT_PAIRS[purpose]
    usable = [each for each in tables if any(each.table.shape in kind for kind in kinds)]
    if not usable:
        return Layout([], tables)
    chosen = _in_split(inventory, source, [*usable, *filter(_is_broken, tables)])
    of_kinds = ([each for each in chosen if each.table.shape in kind] for kind in kinds)
    main = next(filter(None, of_kinds), [])
    if main and main[0].table.shape in LABELS:
        main = _one_truth(source, main)
    if purpose != "measuring" or not any(each.stem.endswith("truth") for each in tables):
        main += filter(_is_broken, chosen)
    main = _of_one_set(inventory, source, sorted(main, key=lambda each: each.name))
    return Layout(main, tables)


def take(inventory: Inventory, tables: Iterable[FoundTable]) -> None:
    """Check these tables, and mark them as read."""
    for each in tables:
        if each.fault:
            raise each.fault
        each.table.check_header(each.file)
        if each.name in inventory.files:
            inventory.take(each.name, each.table.not_read)


def skip_the_rest(inventory: Inventory, layout: Layout) -> None:
    """Report what each remaining table holds. An empty one counts as read."""
    for each in layout.inspected:
        if each.name not in inventory.files:
            continue
        if each.fault or each.table.given:
            inventory.skip([each.name], *_why_skipped(each))
        else:
            inventory.take(each.name)


def nothing_in(inventory: Inventory, layout: Layout, purpose: Purpose) -> UserError:
    """Return the error for an input that has nothing for this purpose."""
    if broken := next(filter(_is_broken, layout.inspected), None):
        return broken.fault or UserError()
    skip_the_rest(inventory, layout)
    lack = "holds no pairs: expected a table of them, or text files by author"
    if purpose == "measuring":
        lack = 'holds no labels: expected truth.jsonl, or a table with the column "same"'
    error = inventory.refusal(lack, NOT_A_TABLE)
    filled = [each for each in layout.inspected if each.table.given]
    if len(filled) != 1:
        return error
    shapes = [*(() if purpose == "measuring" else _OF_PAIRS), *_WITHOUT_PAIRS[purpose]]
    message = f"{filled[0].file}:1: {filled[0].table.mismatch(shapes)}"
    is_other_kind = filled[0].table.shape or filled[0].stem.endswith(("truth", "texts", "answers"))
    if not is_other_kind:
        return UserError(message)
    error.args = (message,)
    return error


def _tables(inventory: Inventory, source: Source, purpose: Purpose) -> list[FoundTable]:
    if not inventory.is_one_file:
        drafts = [name for name in inventory.files if format_of(name) and "/_" in f"/{name}"]
        inventory.skip(drafts, "has `_` at the start of its name or its folder's, as drafts do")
        return [_inspect(n, file, source) for n, file in inventory.files.items() if format_of(n)]
    found = _inspect(source.uri.name, source.uri, source)
    if not format_of(found.name) or source.files is not None:
        return [found]
    stems: Sequence[str] = ()
    if found.table.shape in _OF_PAIRS and purpose != "scoring":
        stems = _truth_stems(found.stem)
    elif found.table.shape in LABELS and found.stem.endswith("truth") and purpose != "measuring":
        stems = found.stem.removesuffix("-truth"), found.stem.removesuffix("truth") + "pairs"
    beside = filter(format_of, source.uri.parent.children() if stems else ())
    for name in (name for name in beside if _stem(name) in set(stems) - {found.stem}):
        inventory.files[name] = source.uri.parent / name
        return [found, _inspect(name, inventory.files[name], source)]
    return [found]


def _inspect(name: str, file: Uri, source: Source) -> FoundTable:
    shapes = (ID_PAIRS, PAIRS, PAN) if source.texts else _OF_PAIRS
    try:
        table = inspect_table(file, shapes, source)
        if table.shape or not table.given:
            return FoundTable(name, file, table)
        if {*PAIRS, *ID_PAIRS}.intersection(table.columns) and not _stem(name).endswith("truth"):
            raise UserError(f"{file}:1: {table.mismatch(shapes)}")
        table = inspect_table(file, [AUTHORED, TEXTS, *LABELS, ANSWERS], source)
        return FoundTable(name, file, table)
    except UserError as error:
        return FoundTable(name, file, Table(), error)


def _with_labelled_copies(tables: list[FoundTable], pairs: list[FoundTable]) -> list[FoundTable]:
    """Treat a truth file as labels, even if it repeats the columns of its pairs."""
    folder = posixpath.dirname
    wanted = {(folder(e.name), s) for e in pairs for s in _truth_stems(e.stem) if s != e.stem}
    copies = {e.name for e in pairs if e.has_labels and (folder(e.name), e.stem) in wanted}
    return [
        replace(e, table=replace(e.table, shape=LABELS[1])) if e.name in copies else e
        for e in tables
    ]


def _in_split(inventory: Inventory, source: Source, tables: list[FoundTable]) -> list[FoundTable]:
    split = source.split
    if not split or (source.is_split_implied and any(map(_is_pan_file, tables))):
        return tables
    paths = _below_common_folder([each.name for each in tables])
    chosen = [
        each for each, path in zip(tables, paths, strict=True) if split_names.fits(path, split)
    ]
    if not chosen:
        if not split_names.fits(tables[0].name, split):
            split_names.check_absent_split(source, [each.name for each in tables])
        return tables
    names = {each.name for each in chosen}
    others = [each.name for each in tables if each.name not in names]
    in_sets = [name for name in others if split_names.sets_in(name)]
    inventory.skip(in_sets, split_names.other_split(source), is_usual=True)
    rest = [name for name in others if name in inventory.files and _stem(name) != "texts"]
    inventory.skip(rest, split_names.other_split(source))
    return chosen


def _of_one_set(inventory: Inventory, source: Source, tables: list[FoundTable]) -> list[FoundTable]:
    """Tables are one input, unless their names say that they are different sets."""
    of_sets = {each.name: split_names.sets_in(each.name) for each in tables}
    if len(set(of_sets.values())) < 2:
        return tables
    plain = [each for each in tables if not of_sets[each.name]]
    others = [name for name, own in of_sets.items() if own]
    are_below = all("/" in name for name in others) and any("/" not in e.name for e in plain)
    if are_below or any(map(_is_pan_file, plain)):
        inventory.skip(others, "has the name of a set of its own. To read it, name it")
        return plain
    paths = _below_common_folder(list(of_sets))
    names = list(dict.fromkeys(path.partition("/")[0] for path in paths))
    what = "sets" if all("/" in path for path in paths) else "tables"
    raise UserError(
        f"{source.uri}: holds several {what} ({', '.join(names[:20])}). Name one, or add --split"
    )


def _one_truth(source: Source, tables: list[FoundTable]) -> list[FoundTable]:
    named = [each for each in tables if each.stem.endswith("truth")]
    named = [each for each in named if each.stem == "truth"] or named
    if len({each.stem for each in named}) > 1:
        names = ", ".join(each.name for each in named)
        raise UserError(f"{source.uri}: holds several tables ({names}). Name one of them")
    return named or tables


def _why_skipped(found: FoundTable) -> tuple[str, bool]:
    """Return why a table is not read, and whether that is usual."""
    shape = found.table.shape
    if found.fault:
        return why_unread(found.fault), False
    if shape in _OF_PAIRS:
        return "holds pairs, whose labels are in another file", True
    if shape in (AUTHORED, TEXTS):
        return "holds single texts, and not pairs", found.stem in ("texts", "reference")
    if shape in LABELS:
        return "holds labels", found.stem.endswith("truth") and PAIRS[0] not in found.table.columns
    if shape == ANSWERS:
        return "holds answers", True
    return f"has the columns {listed(found.table.given)}, which are not those of pairs", False


def _is_broken(found: FoundTable) -> bool:
    """Return whether an unreadable table may hold pairs. Labels and texts fail when needed."""
    is_aside = found.stem == "texts" or found.stem.endswith("truth")
    return bool(found.fault) and not isinstance(found.fault, NotATable) and not is_aside


def _is_pan_file(found: FoundTable) -> bool:
    return found.stem == "pairs" and "/" not in found.name


def _stem(name: str) -> str:
    return posixpath.basename(lines.unpacked_name(name)).lower().rpartition(".")[0]


def _truth_stems(stem: str) -> tuple[str, str]:
    return f"{stem}-truth", stem.replace("pairs", "truth")


def _below_common_folder(names: list[str]) -> list[str]:
    above = posixpath.commonprefix(names).rpartition("/")[0]
    return [name.removeprefix(f"{above}/") for name in names]
