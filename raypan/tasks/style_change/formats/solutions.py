"""Style-change answers: PAN's solution-problem-N.json files, and a line for each other document."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan import documents
from raypan.core.scores import Scores
from raypan.corpus.reading import fields
from raypan.corpus.reading.tables import open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats.editions import Edition
from raypan.tasks.style_change.formats.reader import mismatch, read_changes
from raypan.utils.errors import BadRecord, UserError

_VERDICT = {"mixed": pa.bool_(), "reason": pa.string(), "score": pa.float64()}
_SPAN = pa.struct(dict.fromkeys(("start", "end", "hand"), pa.int64()))
SCHEMA = pa.schema(
    {"id": pa.string(), "changes": pa.list_(pa.int8()), "values": pa.list_(pa.float64())}
    | _VERDICT
    | {"spans": pa.list_(_SPAN)}
)
_BY_BOUNDARY = pa.schema(
    {"id": pa.string(), "boundary": pa.int64(), "change": pa.int8(), "value": pa.float64()}
    | _VERDICT
)
_LINES = "answers.jsonl"


def name_of(id_: str) -> str:
    if documents.is_text(id_):
        return _LINES
    level, slash, problem = id_.rpartition("/")
    return f"{level}{slash}solution-{problem}.json"


def write(tables: Iterable[pa.Table], out: Uri, edition: Edition) -> list[str]:
    names, lines = dict[str, None](), None
    with ExitStack() as stack:
        for row in (row for table in tables for row in table.to_pylist()):
            names[name := name_of(row["id"])] = None
            if name == _LINES:
                lines = lines or stack.enter_context((out / name).writing())
                lines.write(json.dumps(row).encode() + b"\n")
            else:
                (out / name).write(json.dumps(edition.solution(row)).encode() + b"\n")
    return list(names)


def by_boundary(answers: pa.Table) -> pa.Table:
    """A row for each boundary, counted from 1. A document of one unit has a row with none."""
    rows = [
        {"id": row["id"], "boundary": number, "change": change, "value": value}
        | {key: row[key] for key in _VERDICT}
        for row in answers.to_pylist()
        for number, change, value in zip_longest(
            range(1, len(row["changes"]) + 1), row["changes"], row["values"] or [None]
        )
    ]
    return pa.Table.from_pylist(rows, _BY_BOUNDARY)


def read(answers: Uri, records: pa.Table) -> Scores:
    """A missing solution, or one of the wrong length, is an error: skipping it would raise F1."""
    tables = answers.existing(), answers / "answers.parquet", answers / "answers.csv"
    found = (each for each in tables if each.name.endswith((".parquet", ".csv")) and each.exists())
    table = next(found, None)
    rows, probabilities = _answers_in(table) if table else (None, {})
    folder = answers if answers.is_folder() else answers.parent
    values: list[int] = []
    for id_, labels in zip(records["id"].to_pylist(), records["labels"].to_pylist(), strict=True):
        if rows is None:
            file = folder / name_of(id_)
            if not file.exists():
                raise UserError(f"{file}: the solution is missing")
            changes = read_changes(file)
            if len(changes) != len(labels):
                raise UserError(mismatch(file, len(changes), len(labels), "its truth"))
        elif id_ not in rows or len(changes := rows[id_]) != len(labels):
            raise UserError(f"{table}: has no answer for the {len(labels)} boundaries of {id_}")
        values += changes
    given = [value for id_ in records["id"].to_pylist() for value in probabilities.get(id_, ())]
    return _scores(np.array(values, float), np.array(given, float), [None] * len(records))


def _scores(changes: np.ndarray, values: np.ndarray, reasons: list[None]) -> Scores:
    """Uses the probabilities if one threshold on them reproduces the changes, or else those."""
    if len(values) == len(changes) and ((values >= 0) & (values <= 1)).all():
        threshold = float(values[changes == 0].max(initial=0))
        if np.array_equal(values > threshold, changes):
            return Scores(values, reasons, threshold)
    return Scores(changes, reasons)


def _answers_in(table: Uri) -> tuple[dict[str, list[int]], dict[str, list[float]]]:
    """Each document's changes, and from Parquet its probabilities."""
    if table.name.endswith(".parquet"):
        columns = pq.read_table(table.open()).to_pydict()
        ids, given, values = (columns.get(name, []) for name in ("id", "changes", "values"))
        return dict(zip(ids, given, strict=False)), dict(zip(ids, values, strict=False))

    def parse(row: fields.Row) -> tuple[str, tuple[str, int, int]]:
        id_, number = fields.as_typed(fields.name(row, "id")), row["boundary"].strip() or "0"
        if not number.isdecimal():
            raise BadRecord(f'"boundary" must be a whole number, not {fields.shown(number)}')
        return f"{id_} {number}", (id_, int(number), int(number) and fields.label(row, "change"))

    rows = open_table(table, [("id", "boundary", "change")], Source(table)).read(parse)
    changes: dict[str, list[int]] = {}
    for id_, number, change in sorted(each[0] for each in rows.values()):
        changes.setdefault(id_, []).extend([change] if number else [])
    return changes, {}
