"""PAN's answers.jsonl."""

import json
import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypan.core.scores import NO_ANSWER, logit
from raypan.corpus.reading import column_types, fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

FILE = "answers.jsonl"
SCHEMA = pa.schema(
    {"id": pa.string(), "value": pa.float64(), "reason": pa.string(), "log10_lr": pa.float64()}
)


def write(answers: Iterable[pa.Table], out: Uri) -> list[str]:
    """Write the answers and any columns after them into a folder, and return the file's name."""
    with (out / FILE).writing() as file:
        for table in answers:
            id_, value, reason = (column.combine_chunks() for column in table.columns[:3])
            number = pc.replace_substring_regex(value.cast(pa.string()), "^([01])$", r"\1.0")
            why = _joined(', "reason": ', _quoted(reason)).fill_null("")
            kept = _members(table.drop_columns(SCHEMA.names))
            lines = _joined('{"id": ', _quoted(id_), ', "value": ', number, why, kept, "}\n")
            file.write("".join(lines.to_pylist()).encode())
    return [FILE]


def _members(table: pa.Table) -> pa.Array | str:
    """Spell each row as further members of a JSON object."""
    if not table.num_columns:
        return ""
    rows = map(column_types.for_json, table.to_pylist())
    return pa.array([f", {json.dumps(row)[1:-1]}" for row in rows], pa.string())


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _quoted(texts: pa.Array) -> pa.Array:
    """Spell texts as JSON strings. Most need no escapes."""
    odd = pc.match_substring_regex(texts, r'[^ -~]|["\\]').fill_null(False)
    escaped = pa.array(map(json.dumps, texts.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(_joined('"', texts, '"'), odd, escaped)


def read(answers: Uri, ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each id's value and log10_lr, which defaults to the value's log odds.

    As in PAN's evaluator, a missing id counts as no answer.
    """
    if answers.existing().is_folder():
        names = [name for name in answers.files() if name.startswith("answers.")]
        if not names:
            raise UserError(f"{answers}: holds no {FILE}")
        answers /= FILE if FILE in names else names[0]
    wanted = set(ids)

    def parse(row: Row) -> tuple[str, tuple[float, float]]:
        id_ = fields.name(row, "id")
        id_ = fields.as_typed(id_) if answers.name == "answers.csv" else id_
        if id_ not in wanted:
            raise BadRecord(f"the id {id_!r} is not in the truth")
        value = fields.required(row, "value")
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return id_, (
            fields.probability(value, "value"),
            _ratio(row.get(fields.plain_name("log10_lr"))),
        )

    table = open_table(answers, [("id", "value")], Source(answers))
    table.warn_of_unread(answers)
    found = table.read(parse)
    if len(found) < len(ids):
        log.warning(f"{answers}: {len(ids) - len(found):,} ids are missing, and count as no answer")
    both = [found[id_][0] if id_ in found else (NO_ANSWER, 0) for id_ in ids]
    values, ratios = np.array(both, float).reshape(-1, 2).T
    return values, np.where(np.isnan(ratios), logit(values) / np.log(10), ratios)


def _ratio(value: object) -> float:
    if value in (None, ""):
        return np.nan
    if not np.isfinite(number := fields.as_number(value)):
        raise BadRecord(f'"log10_lr" must be a number, not {fields.shown(value)}')
    return number
