"""Answers, matches, vectors and rejects as files."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from raypan.core.task import Task
from raypan.corpus.reading.fields import FORMULA
from raypan.corpus.records import Reject, Source
from raypan.storage.uri import Uri

Format = Literal["pan", "parquet", "csv"]

_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP = 2**17, 2**26
_LINES_AT_ONCE = 2**14


def names(task: Task, form: str) -> list[str]:
    """Return the files of answers that a job writes whatever its input is."""
    return list(task.pan_names) if form == "pan" else [f"answers.{form}"]


def write(
    task: Task, tables: Iterable[pa.Table], folder: Uri, form: str, source: Source | None = None
) -> list[str]:
    """Write a task's answers in this format, and return the files' names."""
    if form == "pan":
        return task.write_pan(tables, folder, source)
    file, schema = folder / f"answers.{form}", task.answer_schema
    if form == "csv":
        tables, schema = map(task.flattened, tables), task.flattened(schema.empty_table()).schema
    write_tables(tables, schema, file)
    return [file.name]


def write_tables(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """Write these columns of the tables, in the format that the file's suffix names."""
    writers = {"jsonl": _write_jsonl, "csv": _write_csv, "parquet": write_parquet}
    writers[file.name.rpartition(".")[2]](tables, schema, file)


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    with file.writing() as sink, pq.ParquetWriter(sink, schema) as writer:
        group, rows, size = list[pa.Table](), 0, 0
        for table in _selected(tables, schema):
            group.append(table)
            rows, size = rows + len(table), size + table.nbytes
            if rows >= _ROWS_IN_A_GROUP or size >= _BYTES_IN_A_GROUP:
                writer.write_table(pa.concat_tables(group))
                group, rows, size = [], 0, 0
        if group:
            writer.write_table(pa.concat_tables(group))


def write_rejects(rejects: Iterable[Reject], file: Uri) -> None:
    write_lines(map(asdict, rejects), file)


def write_lines(rows: Iterator[Mapping[str, Any]], file: Uri) -> None:
    with file.writing() as sink:
        while lines := [f"{json.dumps(row)}\n" for row in islice(rows, _LINES_AT_ONCE)]:
            sink.write("".join(lines).encode())


def _write_jsonl(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """A row that has no reason gets no such key."""
    batches = (
        batch for each in _selected(tables, schema) for batch in each.to_batches(_LINES_AT_ONCE)
    )
    rows = (row for batch in batches for row in batch.to_pylist())
    write_lines(({k: v for k, v in row.items() if v or k != "reason"} for row in rows), file)


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula."""
    with file.writing() as sink:
        sink.write("\ufeff".encode())  # Excel takes a file without one for a legacy encoding.
        with pyarrow.csv.CSVWriter(sink, schema) as writer:
            for table in _selected(tables, schema):
                writer.write_table(pa.table(list(map(_inert, table.columns)), schema=schema))


def _selected(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    return (table.select(schema.names).cast(schema) for table in tables)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = column.type == pa.string()
    return pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1") if is_text else column
