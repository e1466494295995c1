"""`embed` and `search` in Python. They share the commands' steps, and write no file."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from raypan.core.predictor import Predictor
from raypan.core.text_vectors import embedder_of, text_vectors
from raypan.corpus import accounts, kept
from raypan.corpus.fragments import beside
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.search import grouping, matches, pooling, results, summaries
from raypan.search.grouping import Grouped
from raypan.search.known import KnownAccounts
from raypan.search.searcher import Search, tables_of
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import chunks

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

Keep = str | Iterable[str]

_ACCOUNTS_AT_ONCE = 128


def embed(predictor: Predictor, texts: Any, keep: Keep = ()) -> Any:
    """Return a vector for one text, a matrix for a list, and else a frame of `id` and `vector`.

    The row of a text that the model cannot use is NaN.
    """
    embedder_of(predictor)
    kept.check_names(columns := kept.parse(keep), results.VECTORS.names)
    given = table_of(texts, "texts", columns)
    if isinstance(given, InMemory) and given.is_list and not columns:
        rows, reasons = text_vectors(predictor, [str(row["text"]) for row in given.rows])
        warn({}, [{"id": str(n), "reason": why} for n, why in enumerate(reasons, 1) if why])
        return rows[0] if isinstance(texts, str) else rows
    (grouped,) = read({"input": given}, columns).values()
    some = chunks(grouped.texts(), _ACCOUNTS_AT_ONCE)
    vectors = (pooling.vectors(predictor, pooling.encode(predictor, each, False)) for each in some)
    table = beside(grouped.accounts, pa.concat_tables(vectors))
    figures = grouped.figures | {"unjudged": table["vector"].null_count}
    judged = matches.published(pooling.with_lists(table), results.VECTORS)
    return frame_of(judged, figures, results.left_out("input", table))


def search(
    predictor: Predictor, new: Any, known: Any, top: int, false_alarms: float, keep: Keep = ()
) -> "pd.DataFrame":
    """Return the matches of the new accounts among the known ones, or else among themselves."""
    embedder_of(predictor)
    asked, columns = Search(None, top, false_alarms), kept.parse(keep)
    matches.check_names(columns)
    others = None if known is None or known is new else table_of(known, "known", columns)
    grouped = read(tables_of(table_of(new, "new", columns), others), columns)
    tables = {role: summarised(predictor, each) for role, each in grouped.items()}
    among = KnownAccounts(tables.get("known", tables["input"]))
    figures = grouping.added([each.figures for each in grouped.values()])
    left_out = [row for role, table in tables.items() for row in results.left_out(role, table)]
    return searched(among, tables["input"] if "known" in tables else None, asked, figures, left_out)


def table_of(given: Any, name: str, keep: Mapping[str, str]) -> Source | InMemory:
    """Return the table that an argument stands for. A string is a text, and a `Path` a path."""
    if isinstance(given, os.PathLike | Uri):
        return Source(Uri.of(given).existing(), keep=keep)
    return InMemory.of(given, name, keep)


def read(tables: Mapping[str, Source | InMemory], keep: Mapping[str, str]) -> dict[str, Grouped]:
    """Read each table's accounts. Every column to keep must be in at least one of them."""
    grouped = {}
    for role, table in tables.items():
        rows, own = accounts.read(table)
        if not len(rows):
            raise UserError(f"{table.uri if isinstance(table, Source) else role}: holds no texts")
        grouped[role] = Grouped.of(rows, own)
    for name, column in keep.items():
        if not any(summaries.KEPT + name in g.accounts.column_names for g in grouped.values()):
            raise UserError(f"keep: no table has the column {column}")
    return grouped


def summarised(predictor: Predictor, grouped: Grouped) -> pa.Table:
    """Return the accounts with their summaries."""
    return beside(grouped.accounts, summaries.summarise(predictor, grouped.texts()))


def searched(
    known: KnownAccounts,
    new: pa.Table | None,
    asked: Search,
    figures: Mapping[str, Any],
    left_out: list[dict[str, str]],
) -> "pd.DataFrame":
    """Search summarised accounts. `figures` and `left_out` are those of reading them."""
    table, found = known.search(new, asked.top, asked.false_alarms)
    results.counted(found, table)
    frame = frame_of(matches.published(table), {**figures, **found}, left_out)
    frame.attrs["threshold"] = found["threshold"]
    return frame


def frame_of(
    table: pa.Table, figures: Mapping[str, Any], left_out: list[dict[str, str]]
) -> "pd.DataFrame":
    """Return a result as a frame. Whole numbers beside a null stay whole, so that they join."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            frame[name] = column.to_pandas(integer_object_nulls=True).astype(_nullable(column.type))
    frame.attrs.update(left_out=left_out, warnings=warn(figures, left_out))
    return frame


def warn(figures: Mapping[str, Any], left_out: list[dict[str, str]]) -> list[str]:
    """Log the warnings about a result, and return them."""
    example = f"row {left_out[0]['id']!r}, which {left_out[0]['reason']}" if left_out else ""
    warnings = list(map(str, results.notices({**figures, "left_out": len(left_out)}, example)))
    for warning in warnings:
        log.warning(warning)
    return warnings


def _nullable(kind: pa.DataType) -> str:
    return f"{'Int' if pa.types.is_signed_integer(kind) else 'UInt'}{kind.bit_width}"
