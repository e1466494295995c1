"""Style-change answers: PAN's solution-problem-N.json files, and a line for each other document."""

import json
import logging
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypan import documents
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.reading import fields
from raypan.corpus.reading.tables import format_of, open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats.editions import Edition
from raypan.tasks.style_change.formats.reader import mismatch, read_changes
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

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
_DOCUMENT_ROWS, _BOUNDARY_ROWS = ("id", "changes"), ("id", "boundary", "change")


class _Answer(NamedTuple):
    change: int
    value: float  # NaN if no probability is given.


def changes_of(scores: Scores) -> np.ndarray:
    """Return whether each boundary is marked as a change. One without an answer is not."""
    return np.asarray((scores.values > scores.threshold) & (scores.values != NO_ANSWER))


def name_of(id_: str) -> str:
    """Return the name of the file that holds a document's answer."""
    if documents.is_text(id_):
        return _LINES
    level, slash, problem = id_.rpartition("/")
    return f"{level}{slash}solution-{problem}.json"


def write(tables: Iterable[pa.Table], out: Uri, edition: Edition) -> list[str]:
    """Write the answers into a folder, and return the names of their files."""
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
    """Return a row for each boundary, from 1. A document of one unit has a row with none."""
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
    """Read the answers for these documents, from a table or else from PAN's solution files.

    A missing answer, or one of the wrong length, is an error: skipping it would raise F1.
    """
    tables = answers.existing(), answers / "answers.parquet", answers / "answers.csv"
    table = next((each for each in tables if _is_table(each)), None)
    by_id = _answers_in(table) if table else {}
    folder = answers if answers.is_folder() else answers.parent
    found: list[_Answer] = []
    for id_, labels in zip(records["id"].to_pylist(), records["labels"].to_pylist(), strict=True):
        if not table:
            found += _solution(folder / name_of(id_), len(labels))
        elif id_ in by_id and by_id[id_].keys() == set(range(1, len(labels) + 1)):
            found += (answer for _, answer in sorted(by_id[id_].items()))
        else:
            raise UserError(f"{table}: has no answer for the {len(labels)} boundaries of {id_}")
    changes, values = np.array(found, float).reshape(-1, 2).T
    unchanged = values[(changes == 0) & (values != NO_ANSWER)]
    scores = Scores(values, [None] * len(records), float(unchanged.max(initial=0)))
    if not np.isnan(values).any() and np.array_equal(changes_of(scores), changes):
        return scores
    if not np.isnan(values).all():
        log.warning(f"{table}: no threshold on the values gives the changes, so only those count")
    return Scores(changes, scores.reasons)


def _is_table(file: Uri) -> bool:
    return format_of(file.name) in ("parquet", "csv", "tsv", "xlsx") and file.exists()


def _solution(file: Uri, boundaries: int) -> list[_Answer]:
    if not file.exists():
        raise UserError(f"{file}: the solution is missing")
    if len(changes := read_changes(file)) != boundaries:
        raise UserError(mismatch(file, len(changes), boundaries, "its truth"))
    return [_Answer(change, np.nan) for change in changes]


def _answers_in(file: Uri) -> dict[str, dict[int, _Answer]]:
    """Return each document's answers by boundary, from a row for each document or boundary."""
    table = open_table(file, [_BOUNDARY_ROWS, _DOCUMENT_ROWS], Source(file))
    table.warn_of_unread(file)
    parse = _boundary if table.shape == _BOUNDARY_ROWS else _document
    found: dict[str, dict[int, _Answer]] = {}
    for (id_, answers), _, _ in table.read(parse).values():
        found.setdefault(id_, {}).update(answers)
    return found


def _document(row: fields.Row) -> tuple[str, tuple[str, dict[int, _Answer]]]:
    id_, changes, values = fields.name(row, "id"), row["changes"], row.get("values") or []
    if not isinstance(changes, list) or not isinstance(values, list):
        raise BadRecord('"changes" and "values" must be lists')
    cells = ({"change": change, "value": value} for change, value in zip_longest(changes, values))
    return id_, (id_, dict(enumerate(map(_answer, cells), 1)))


def _boundary(row: fields.Row) -> tuple[str, tuple[str, dict[int, _Answer]]]:
    id_, cell = fields.as_typed(fields.name(row, "id")), fields.optional_tag(row, "boundary")
    if cell is None:
        return id_, (id_, {})
    if not (number := fields.as_number(cell)).is_integer():
        raise BadRecord(f'"boundary" must be a whole number, not {fields.shown(cell)}')
    return f"{id_} {int(number)}", (id_, {int(number): _answer(row)})


def _answer(row: fields.Row) -> _Answer:
    value = row.get("value")
    probability = np.nan if value in (None, "") else fields.probability(value, "value")
    return _Answer(fields.label(row, "change"), probability)
