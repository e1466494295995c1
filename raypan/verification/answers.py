"""PAN's answers.jsonl."""

import json
import logging
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from raypan.corpus import fields
from raypan.corpus.fields import Row
from raypan.corpus.records import Source
from raypan.corpus.tables import open_table
from raypan.errors import BadRecord, UserError
from raypan.model import NO_ANSWER
from raypan.storage import Uri

log = logging.getLogger(__name__)

FILE = "answers.jsonl"
SCHEMA = pa.schema({"id": pa.string(), "value": pa.float64(), "reason": pa.string()})


def write(answers: Iterable[pa.Table], out: Uri) -> list[str]:
    with (out / FILE).writing() as file:
        for table in answers:
            lines = []
            for id_, value, reason in zip(*table.to_pydict().values(), strict=True):
                why = f', "reason": {json.dumps(reason)}' if reason else ""
                lines.append(f'{{"id": {json.dumps(id_)}, "value": {value!r}{why}}}\n')
            file.write("".join(lines).encode())
    return [FILE]


def read(answers: Uri, ids: list[str]) -> np.ndarray:
    """A value for each id. As in PAN, a missing id is no answer."""
    if answers.existing().is_folder():
        names = [name for name in answers.files() if name.startswith("answers.")]
        if not names:
            raise UserError(f"{answers}: holds no {FILE}")
        answers /= FILE if FILE in names else names[0]
    wanted = set(ids)

    def parse(row: Row) -> tuple[str, float]:
        id_ = fields.name(row, "id")
        if id_ not in wanted:
            raise BadRecord(f"the id {id_!r} is not in the truth")
        return id_, _probability(fields.required(row, "value"))

    found = open_table(answers, [("id", "value")], Source(answers)).read(parse)
    if len(found) < len(ids):
        log.warning(f"{answers}: {len(ids) - len(found):,} ids are missing, and count as no answer")
    return np.array([found[id_][0] if id_ in found else NO_ANSWER for id_ in ids])


def _probability(value: object) -> float:
    inner = value[0] if isinstance(value, list) and len(value) == 1 else value
    try:
        number = float(inner.replace(",", ".") if isinstance(inner, str) else inner)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = np.nan
    if not 0 <= number <= 1:
        raise BadRecord(f'"value" must be a number from 0 to 1, not {fields.shown(value)}')
    return number
