"""PAN's solution-problem-N.json files."""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan.errors import UserError
from raypan.storage import Uri
from raypan.style_change.reading import misfit, read_changes

SCHEMA = pa.schema(
    {"id": pa.string(), "changes": pa.list_(pa.int8()), "values": pa.list_(pa.float64())}
)


def name_of(id_: str) -> str:
    level, slash, problem = id_.rpartition("/")
    return f"{level}{slash}solution-{problem}.json"


def write(tables: Iterable[pa.Table], out: Uri) -> list[str]:
    names = []
    for table in tables:
        for row in table.to_pylist():
            names.append(name_of(row["id"]))
            (out / names[-1]).write(json.dumps({"changes": row["changes"]}).encode() + b"\n")
    return names


def read(answers: Uri, records: pa.Table) -> np.ndarray:
    """A missing solution, or one of the wrong length, is refused: skipping it would flatter."""
    table = answers / "answers.parquet" if answers.existing().is_folder() else answers
    rows = None
    if table.exists() and table.name.endswith(".parquet"):
        columns = pq.read_table(table.path, filesystem=table.fs).to_pydict()
        rows = dict(zip(columns.get("id", []), columns.get("changes", []), strict=False))
    folder = answers if answers.is_folder() else answers.parent
    values: list[int] = []
    for id_, labels in zip(records["id"].to_pylist(), records["labels"].to_pylist(), strict=True):
        if rows is None:
            file = folder / name_of(id_)
            if not file.exists():
                raise UserError(f"{file}: the solution is missing")
            changes = read_changes(file)
            if len(changes) != len(labels):
                raise UserError(misfit(file, len(changes), len(labels), "its truth"))
        elif id_ not in rows or len(changes := rows[id_]) != len(labels):
            raise UserError(f"{table}: has no answer for the {len(labels)} boundaries of {id_}")
        values += changes
    return np.array(values, float)
