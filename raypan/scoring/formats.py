"""Answers and rejects as files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from raypan.core.task import Task
from raypan.corpus.reading.fields import FORMULA
from raypan.corpus.records import Reject, Source
from raypan.scoring.output import REJECTS
from raypan.storage.uri import Uri

Format = Literal["pan", "parquet", "csv"]

_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP = 2**17, 2**26


def names(task: Task, form: Format, has_rejects: bool) -> list[str]:
    """The files that a job writes whatever its input is."""
    answers = list(task.pan_names) if form == "pan" else [f"answers.{form}"]
    return answers + [REJECTS] * has_rejects


def write(
    task: Task, tables: Iterable[pa.Table], folder: Uri, form: Format, source: Source | None = None
) -> list[str]:
    """Returns the files' names."""
    if form == "pan":
        return task.write_pan(tables, folder, source)
    file = folder / f"answers.{form}"
    if form == "parquet":
        write_parquet(tables, task.answer_schema, file)
    else:
        schema = task.flattened(task.answer_schema.empty_table()).schema
        write_csv(map(task.flattened, tables), schema, file)
    return [file.name]


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    with file.writing() as sink, pq.ParquetWriter(sink, schema) as writer:
        group, rows, size = list[pa.Table](), 0, 0
        for table in tables:
            group.append(table)
            rows, size = rows + len(table), size + table.nbytes
            if rows >= _ROWS_IN_A_GROUP or size >= _BYTES_IN_A_GROUP:
                writer.write_table(pa.concat_tables(group))
                group, rows, size = [], 0, 0
        if group:
            writer.write_table(pa.concat_tables(group))


def write_rejects(rejects: Sequence[Reject], file: Uri) -> None:
    file.write("".join(json.dumps(asdict(each)) + "\n" for each in rejects).encode())


def write_csv(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula."""
    with file.writing() as sink:
        sink.write("\ufeff".encode())  # Excel takes a file without one for a legacy encoding.
        with pyarrow.csv.CSVWriter(sink, schema) as writer:
            for table in tables:
                writer.write_table(pa.table(list(map(_inert, table.columns)), schema=schema))


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = column.type == pa.string()
    return pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1") if is_text else column
