"""Which files of a folder hold the pairs, their labels and their texts."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raypan.corpus.records import Source
from raypan.corpus.tables import format_of
from raypan.errors import UserError
from raypan.storage import Uri

_SET = re.compile(r"(?<![a-z])(train|training|valid|validation|val|dev|test)(?![a-z])")


@dataclass(frozen=True)
class Layout:
    pairs: Sequence[Uri] = ()
    truth: Uri | None = None
    texts: Uri | None = None


def _stem(name: str) -> str:
    lower = name.lower()
    return lower[: lower.rindex(f".{format_of(name)}")]


def locate(source: Source) -> Layout:
    """PAN calls its files `pairs` and `truth`, or `NAME` and `NAME-truth`.

    Several other tables in one folder are parts of one input, unless their names say otherwise.
    """
    uri = source.uri.existing()
    if not uri.is_folder():
        if not format_of(uri.name):
            return Layout([uri])
        stem, beside = _stem(uri.name), _tables(uri.parent)
        if stem.endswith("truth"):
            names = stem.removesuffix("-truth"), stem.removesuffix("truth") + "pairs"
            return Layout(
                [beside[name] for name in names if name in beside.keys() - {stem}][:1], uri
            )
        truth = beside.get(f"{stem}-truth") or beside.get(stem.replace("pairs", "truth"))
        return Layout([uri], None if truth == uri else truth)
    tables = _tables(uri) or _tables_below(uri, source.split)
    texts = tables.pop("texts", None)
    truths = {stem: tables.pop(stem) for stem in list(tables) if stem.endswith("truth")}
    tables.pop("answers", None)
    filled = [stem for stem, file in tables.items() if file.info().size] or list(tables)[:1]
    stems = ["pairs"] if "pairs" in filled else filled
    are_sets = len(stems) > 1 and any(map(_SET.search, stems))
    if are_sets or (len(stems) != 1 and len(truths) > 1):
        listed = ", ".join(file.name for file in (tables or truths).values())
        raise UserError(f"{uri}: holds several tables ({listed}). Name one of them")
    if not stems:
        return Layout((), next(iter(truths.values()), None), texts)
    truth = truths.get(f"{stems[0]}-truth") or truths.get("truth")
    return Layout([tables[stem] for stem in stems], truth, texts)


def _tables(folder: Uri) -> dict[str, Uri]:
    names = (name for name in folder.files() if format_of(name) and not name.startswith("_"))
    tables: dict[str, Uri] = {}
    for name in names:
        # A packed copy sorts after its file, and is passed over.
        twin = tables.setdefault(_stem(name), folder / name)
        if format_of(twin.name) != format_of(name) and tables_of_pairs([name]):
            tables[name.lower()] = folder / name
    return tables


def _tables_below(folder: Uri, split: str | None) -> dict[str, Uri]:
    """An unpacked download has its files one folder down."""
    names = (name for name in folder.files(recursive=True) if name.count("/") == 1)
    inner = sorted({name.partition("/")[0] for name in names if format_of(name)})
    if split in inner:
        inner = [split]
    if len(inner) > 1:
        raise UserError(f"{folder}: holds several sets ({', '.join(inner)}). Name one of them")
    return _tables(folder / inner[0]) if inner else {}


def tables_of_pairs(names: Iterable[str]) -> list[str]:
    """Of some files' paths, the tables that are not labels, texts or answers."""
    stems = {name: _stem(name).rpartition("/")[2] for name in names if format_of(name)}
    others = "texts", "answers"
    return [n for n, stem in stems.items() if stem not in others and not stem.endswith("truth")]
