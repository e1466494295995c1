"""Which files of a folder hold the pairs, their labels and their texts."""

from collections.abc import Iterable
from dataclasses import dataclass

from raypan.corpus.records import Source
from raypan.corpus.tables import format_of
from raypan.errors import UserError
from raypan.storage import Uri


@dataclass(frozen=True)
class Layout:
    pairs: Uri | None = None
    truth: Uri | None = None
    texts: Uri | None = None


def _stem(name: str) -> str:
    lower = name.lower()
    return lower[: lower.rindex(f".{format_of(name)}")]


def locate(source: Source) -> Layout:
    """PAN calls its files `pairs` and `truth`, or `NAME` and `NAME-truth`."""
    uri = source.uri.existing()
    if not uri.is_folder():
        if not format_of(uri.name):
            return Layout(uri)
        stem, beside = _stem(uri.name), _tables(uri.parent)
        if stem.endswith("truth"):
            names = stem.removesuffix("-truth"), stem.removesuffix("truth") + "pairs"
            pairs = next((beside[name] for name in names if name in beside.keys() - {stem}), None)
            return Layout(pairs, uri)
        truth = beside.get(f"{stem}-truth") or beside.get(stem.replace("pairs", "truth"))
        return Layout(uri, None if truth == uri else truth)
    tables = _tables(uri) or _tables_below(uri, source.split)
    texts = tables.pop("texts", None)
    truths = {stem: tables.pop(stem) for stem in list(tables) if stem.endswith("truth")}
    tables.pop("answers", None)
    stems = ["pairs"] if "pairs" in tables else list(tables)
    if len(stems) > 1 or (not stems and len(truths) > 1):
        listed = ", ".join(file.name for file in (tables or truths).values())
        raise UserError(f"{uri}: holds several tables ({listed}). Name one of them")
    if not stems:
        return Layout(None, next(iter(truths.values()), None), texts)
    return Layout(tables[stems[0]], truths.get(f"{stems[0]}-truth") or truths.get("truth"), texts)


def _tables(folder: Uri) -> dict[str, Uri]:
    names = (name for name in folder.files() if format_of(name) and not name.startswith("_"))
    return {_stem(name): folder / name for name in names}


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


def has_pans_tables(folder: Uri) -> bool:
    names = (name for name in folder.files(recursive=True) if name.count("/") < 2)
    stems = (_stem(name).rpartition("/")[2] for name in names if format_of(name))
    return any(stem in ("pairs", "texts") or stem.endswith("truth") for stem in stems)
