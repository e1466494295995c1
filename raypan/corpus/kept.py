"""The user's own columns, which `--keep` carries from the rows of an input to those of a result."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.corpus.fragments import Fragment
from raypan.corpus.reading import column_types, kept_cells
from raypan.corpus.reading.fields import optional_name
from raypan.corpus.reading.kept_cells import KEPT, Keep
from raypan.corpus.reading.tables import Table, listed
from raypan.corpus.records import Source
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)


def parse(given: str | Iterable[str]) -> dict[str, str]:
    """Return each column by its name in the output, from `COLUMN` or `NEW=COLUMN`."""
    keep: dict[str, str] = {}
    for each in [given] if isinstance(given, str) else given:
        name, column = each.split("=", 1) if "=" in each else (each, each)
        if not (name.strip() and column.strip()):
            raise UserError(f"--keep needs COLUMN or NEW=COLUMN, not {each!r}")
        if keep.get(name) != column:
            check_names({name: column}, keep)
        keep[name] = column
    return keep


def check_names(keep: Keep, taken: Iterable[str]) -> None:
    """Refuse a kept column that is named like one of the output's own. SQL ignores case."""
    names = {name.casefold(): name for name in taken}
    for name, column in keep.items():
        if other := names.get(name.casefold()):
            raise UserError(
                f"{_flag(name, column)}: the output has a column {other} already."
                f" Rename yours, as in --keep my_{name}={column}"
            )


def check_columns(place: object, keep: Keep, tables: Sequence[Table], flag: str = "--keep") -> None:
    """Raise unless each kept column is in one of the tables. The others give nulls for it."""
    for name, column in keep.items():
        if any(table.given.count(column) > 1 for table in tables):
            raise UserError(f"{place}: {_flag(name, column, flag)}, but two columns have that name")
        if not any(_has(table, column) for table in tables):
            given = dict.fromkeys(name for table in tables for name in table.given)
            found = f"the columns are {listed(given)}" if given else "no table is read from it"
            hint = f". Give one {flag} for each column" if given and "," in column else ""
            raise UserError(f"{place}: {_flag(name, column, flag)}, but {found}{hint}")


def warn_of_gaps(keep: Keep, tables: Iterable[Table]) -> None:
    """Name the tables of one input that lack a kept column which others of them have."""
    filled = [table for table in tables if table.slices]
    for column in keep.values() if filled[1:] else ():
        lacking = [table.slices[0].uri for table in filled if not _has(table, column)]
        if 0 < len(lacking) < len(filled):
            log.warning(
                f"{lacking[0]}: has no column {column}, so its rows get nulls there"
                f" (tables without it: {len(lacking):,} of {len(filled):,})"
            )


def check_prepared(source: Source, fragments: Iterable[Fragment], flag: str = "--keep") -> None:
    """Raise unless a prepared corpus holds each kept column, under its name in the output."""
    stored = schema(fragments).names
    for name, column in source.keep.items():
        if name != column or name not in stored:
            found = f"only {listed(stored)}" if stored else "none of your columns"
            raise UserError(
                f"{source.uri}: {_flag(name, column, flag)}, but this prepared corpus has {found}."
                f" Prepare it with {_flag(name, column)}, and then give {flag} {name} here"
            )


def schema(fragments: Iterable[Fragment]) -> pa.Schema:
    """Return the kept columns that these fragments have, each with a type that fits all of it."""
    fragments, kinds = list(fragments), dict[str, list[pa.DataType]]()
    for table in map(Fragment.kept, fragments):
        for field, column in zip(table.schema, table.columns, strict=True):
            kinds.setdefault(field.name, []).append(column_types.typed(field, column).type)
    choices = {name: column_types.choices(own) for name, own in kinds.items()}
    mixed = {name for name, own in kinds.items() if len(set(own) - {pa.null()}) > 1}
    for table in map(Fragment.kept, fragments if mixed else ()):
        for name in mixed.intersection(table.column_names):
            own = table.field(name), table[name]
            choices[name] = [
                k for k in choices[name] if column_types.converted(*own, k) is not None
            ]
    return pa.schema({name: kinds[0] for name, kinds in choices.items()})


def read(fragment: Fragment, schema: pa.Schema) -> pa.Table:
    """Return these kept columns of a fragment, with a row for each of its records."""
    return _cast(fragment.kept(), schema, fragment.rows) if schema else pa.table({})


def cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return these columns of a table in these types, with nulls for one that it lacks."""
    return _cast(table, schema, len(table))


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables whose columns or types may differ, without changing a value."""
    return kept_cells.concat(tables)


def by_id(tables: Sequence[Table], keep: Keep, ids: Sequence[str]) -> pa.Table:
    """Read the kept columns of tables in this process, with a row for each of these ids.

    A row without an id has its number. The first row of an id counts, and no row gives nulls.
    """
    names, parts = list[str](), []
    for table in tables:
        found = list(table.parsed(partial(optional_name, name="id")))
        names += [id_ or str(number) for number, (id_, _, _) in enumerate(found, len(names) + 1)]
        for each in table.slices:
            if lines := [position for _, own, position in found if own is each]:
                parts.append(_at(kept_cells.batches(each, keep), lines, each.uri))
    joined = typed(concat(parts))
    return _take({n: joined[n] for n in keep if n in joined.column_names}, names, ids)


def of_split(split: Any, lines: Sequence[int]) -> pa.Table:
    """Read the kept cells at these positions of an input split, for `concat` and then `typed`."""
    if not getattr(split, "keep", None):
        return pa.table({"line": lines})
    return _at(split.kept(), lines, split.where(lines[0]))


def typed(cells: pa.Table) -> pa.Table:
    """Return the kept cells of a whole input under their own names, and in their own types."""
    own = (each for each in cells.schema if each.name.startswith(KEPT))
    return pa.table({f.name.removeprefix(KEPT): column_types.typed(f, cells[f.name]) for f in own})


def _at(batches: Iterable[pa.Table], lines: Sequence[int], place: object) -> pa.Table:
    if (rows := kept_cells.Cursor(batches).take(np.array(lines))) is None:
        raise UserError(f"{place}: the input changed while it was being read")
    return rows.append_column("line", pa.array(lines))


def stored_by_id(fragments: Sequence[Fragment], keep: Keep, ids: Sequence[str]) -> pa.Table:
    """Return what `by_id` does, from stored records."""
    wanted = pa.schema(each for each in schema(fragments) if each.name in keep)
    table = pa.concat_tables(read(each, wanted) for each in fragments)
    names = [id_ for each in fragments for id_ in each.read()["id"].to_pylist()]
    return _take(dict(zip(wanted.names, table.columns, strict=True)), names, ids)


def _take(columns: Mapping[str, Any], names: Sequence[str], ids: Sequence[str]) -> pa.Table:
    rows = pc.index_in(pa.array(ids, pa.string()), pa.array(names, pa.string()))
    return pa.table({name: column.take(rows) for name, column in columns.items()})


def _cast(table: pa.Table, schema: pa.Schema, rows: int) -> pa.Table:
    columns = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        column = pa.nulls(rows, kind)
        if name in table.column_names:
            own = table.field(name), table[name]
            if (column := column_types.converted(*own, kind)) is None:
                found = column_types.typed(*own).type
                raise UserError(f"--keep {name}: it has been {kind}, and these values are {found}")
        columns.append(column)
    return pa.table(columns, schema=schema)


def _has(table: Table, column: str) -> bool:
    is_given = kept_cells.named(column, table.given)
    return bool(is_given) or any(kept_cells.has(each, column) for each in table.slices)


def _flag(name: str, column: str, flag: str = "--keep") -> str:
    return f"{flag} {column}" if name == column else f"{flag} {name}={column}"
