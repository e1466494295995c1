"""The queue to review: the current matches, when each was first raised, and the cleared pairs."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import format_of, inspect_table, listed
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.nightly import kept_columns
from raypan.scoring.nightly.batch import ORIGIN
from raypan.search import matches
from raypan.search.watchlist.posts import name_key
from raypan.search.watchlist.segments import SegmentedTable, is_among
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import prefetched

CURRENT = "_current.parquet"  # `pyarrow.dataset` ignores the name, and so reads the batches alone.
CLEARED = "a reviewer has cleared this pair"

COLUMNS = pa.schema([*matches.SCHEMA, *ORIGIN.items(), ("first_raised", pa.date32())])
_KEYS = {"_name": pa.int64(), "_candidate": pa.int64()}  # Each side's `name_key`.
MATCHES = pa.schema([*COLUMNS, ("date", pa.date32()), *_KEYS.items()])
PAIRS = pa.schema({**_KEYS, "first_raised": pa.date32(), "is_cleared": pa.bool_()})


class Cleared(NamedTuple):
    """A pair that a reviewer has dismissed."""

    id: str
    candidate: str
    source: str | None

    def sides(self) -> list[tuple[int, int]]:
        """Return its accounts' keys, twice if `id` may be a row number of `source`."""
        tables = [None, self.source] if self.source and self.id.isdecimal() else [None]
        return [(name_key(self.id, each), name_key(self.candidate)) for each in tables]


def read_cleared(source: Source) -> list[Cleared]:
    """Read a table of `id` and `candidate`, or a folder of such tables."""

    def parse(row: Row) -> Cleared:
        id_, candidate = (fields.as_typed(fields.name(row, name)) for name in Cleared._fields[:2])
        table = fields.optional_tag(row, "source")
        return Cleared(normalize("NFC", id_), normalize("NFC", candidate), table)

    files = [source.uri]
    if source.uri.is_folder():
        names = [name for name in source.uri.files(recursive=True) if "/_" not in f"/{name}"]
        if other := next((name for name in names if not format_of(name)), None):
            raise UserError(f"{source.uri / other}: --cleared takes a folder of tables alone")
        files = [source.uri / name for name in names]
    cleared = list[Cleared]()
    for file in files:
        table = inspect_table(file, [("id", "candidate")], source)
        if table.given and not table.shape:
            found = listed(table.given)
            raise UserError(f"{file}:1: --cleared needs the columns id and candidate, not {found}")
        table.check_header(file)
        table.warn_of_unread(file)
        cleared += (each for each, _, _ in table.parsed(parse))
    return cleared


def pair_keys(rows: pa.Table) -> np.ndarray:
    """Return a key for each row's pair, whichever side each account is on."""
    return np.asarray(rows["_name"].to_numpy() ^ rows["_candidate"].fill_null(0).to_numpy())


def among(table: SegmentedTable, keys: np.ndarray) -> pa.Table:
    """Return the rows of `pairs` or `matches` that have one of these `pair_keys`."""
    if not len(keys):
        return table.having("_name", ())
    return table.find(lambda rows: is_among(pair_keys(rows), keys), list(_KEYS))


def uncleared(pairs: SegmentedTable, given: Iterable[Cleared]) -> dict[Cleared, bool]:
    """Return the given pairs that are not stored as cleared, and whether each was ever raised."""
    keys = {each: [a ^ b for a, b in each.sides()] for each in given}
    found = among(pairs, np.array([key for own in keys.values() for key in own], np.int64))
    is_cleared = dict(zip(pair_keys(found).tolist(), found["is_cleared"].to_pylist(), strict=True))
    return {
        each: any(key in is_cleared for key in own)
        for each, own in keys.items()
        if not all(map(is_cleared.get, own))
    }


def with_cleared(pairs: SegmentedTable, given: Iterable[Cleared], folder: str) -> SegmentedTable:
    """Return the next version of the pairs, in which these are cleared."""
    sides = {a ^ b: (a, b) for each in given for a, b in each.sides()}
    found = among(pairs, np.array(list(sides), np.int64))
    dates = _by_pair(found, "first_raised")
    rows = [
        dict(zip(PAIRS.names, (*own, dates.get(k), True), strict=True)) for k, own in sides.items()
    ]
    return pairs.changed(found, pairs.write(folder, pa.Table.from_pylist(rows, PAIRS)))


def reviewed(rows: pa.Table, earlier: pa.Table, today: date) -> tuple[pa.Table, pa.Table]:
    """Give each match `first_raised`, or withdraw it if it is cleared. Also return the new pairs.

    `earlier` has the stored pairs of these rows' matches.
    """
    dates, cleared = _by_pair(earlier, "first_raised"), _by_pair(earlier, "is_cleared")
    keys, is_match = pair_keys(rows), np.array(rows["match"].to_numpy())
    reasons, raised = np.array(rows["reason"].to_numpy()), np.full(len(rows), None)
    is_new = np.zeros(len(rows), bool)
    for place in np.flatnonzero(is_match):
        key = int(keys[place])
        raised[place], is_new[place] = dates.get(key, today), key not in dates
        if cleared.get(key):
            is_match[place], reasons[place] = False, CLEARED
    for name, column in ("match", is_match), ("reason", reasons):
        own = pa.array(column, COLUMNS.field(name).type)
        rows = rows.set_column(rows.column_names.index(name), name, own)
    rows = rows.append_column("first_raised", pa.array(raised, pa.date32()))
    new = rows.filter(is_new).select(PAIRS.names[:3])
    return rows, new.append_column("is_cleared", pa.repeat(False, len(new)))


def schema_of(kept: pa.Schema, known_kept: pa.Schema) -> pa.Schema:
    """Return a batch's columns."""
    theirs = (each.with_name(matches.CANDIDATE + each.name) for each in known_kept)
    return kept_columns.after(COLUMNS, [*kept, *theirs])


def write_current(current: SegmentedTable, schema: pa.Schema, file: Uri) -> None:
    """Write the current matches, with a batch's columns and the `date` of their search."""
    schema = schema.append(MATCHES.field("date"))
    tables = prefetched(SegmentedTable.read, current.parts())
    formats.write_parquet((filled(each, schema) for each in tables), schema, file)


def filled(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return these columns of some rows, with nulls for one that they lack."""
    names = set(rows.column_names)
    columns = [rows[f.name] if f.name in names else pa.nulls(len(rows), f.type) for f in schema]
    return pa.table(columns, names=schema.names).cast(schema)


def _by_pair(rows: pa.Table, column: str) -> Mapping[int, object]:
    return dict(zip(pair_keys(rows).tolist(), rows[column].to_pylist(), strict=True))
