"""Answers, matches, vectors and rejects as files."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from raypan.core.task import Task
from raypan.corpus.reading import column_types
from raypan.corpus.reading.fields import FORMULA
from raypan.corpus.records import Reject, Source
from raypan.storage.uri import Uri

Format = Literal["pan", "parquet", "csv"]

_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP = 2**17, 2**26
_LINES_AT_ONCE = 2**14
_EXACT_IN_A_FLOAT = 2**53
_PLAIN_IN_CSV = (
    *(pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean),
    *(pa.types.is_date, pa.types.is_timestamp),
)


def names(task: Task, form: str) -> list[str]:
    """Return the files of answers that a job writes whatever its input is."""
    return list(task.pan_names) if form == "pan" else [f"answers.{form}"]


def write(
    task: Task,
    tables: Iterable[pa.Table],
    folder: Uri,
    form: str,
    source: Source | None = None,
    kept: Iterable[pa.Field] = (),
) -> list[str]:
    """Write a task's answers and the `kept` columns after them, and return the files' names."""
    if form == "pan":
        return task.write_pan(tables, folder, source)
    file, schema = folder / f"answers.{form}", pa.schema([*task.answer_schema, *kept])
    if form == "csv":
        tables, schema = map(task.flattened, tables), task.flattened(schema.empty_table()).schema
    write_tables(tables, schema, file)
    return [file.name]


def write_tables(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """Write these columns of the tables, in the format that the file's suffix names."""
    writers = {"jsonl": _write_jsonl, "csv": _write_csv, "parquet": write_parquet}
    writers[file.name.rpartition(".")[2]](tables, schema, file)


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    # For vectors, a dictionary, statistics and compression cost time and save little.
    flat = [each.name for each in schema if not pa.types.is_nested(each.type)]
    options: dict[str, Any] = {"use_dictionary": flat, "write_statistics": flat}
    options["compression"] = dict.fromkeys(flat, "snappy") if "vector" in schema.names else "snappy"
    with file.writing() as sink, pq.ParquetWriter(sink, schema, **options) as writer:
        group, rows, size = list[pa.Table](), 0, 0
        gapped, large = set[str](), set[str]()
        for table in _selected(tables, schema):
            integers = [each.name for each in schema if pa.types.is_integer(each.type)]
            gapped.update(name for name in integers if table[name].null_count)
            large.update(name for name in integers if _is_large(table[name]))
            group.append(table)
            rows, size = rows + len(table), size + table.nbytes
            if rows >= _ROWS_IN_A_GROUP or size >= _BYTES_IN_A_GROUP:
                writer.write_table(pa.concat_tables(group))
                group, rows, size = [], 0, 0
        if group:
            writer.write_table(pa.concat_tables(group))
        if gapped & large:
            writer.add_key_value_metadata(_for_pandas(schema, gapped & large))


def _is_large(numbers: pa.ChunkedArray) -> bool:
    return any(abs(each or 0) > _EXACT_IN_A_FLOAT for each in pc.min_max(numbers).as_py().values())


def _for_pandas(schema: pa.Schema, names: set[str]) -> dict[str, str]:
    """pandas reads integers beside a null as floats, and so rounds long ids, unless it is told."""
    dtypes = {pa.int64(): "Int64", pa.uint64(): "UInt64"}
    columns = [
        {"name": each.name, "field_name": each.name, "metadata": None}
        | {"pandas_type": str(each.type), "numpy_type": dtypes[each.type]}
        for each in schema
        if each.name in names
    ]
    told = {"pandas": json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})}
    stored = base64.b64encode(schema.with_metadata(told).serialize()).decode()
    return told | {"ARROW:schema": stored}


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
    plain = column_types.for_json
    write_lines(({k: plain(v) for k, v in r.items() if v or k != "reason"} for r in rows), file)


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, file: Uri) -> None:
    """Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula."""
    names = [re.sub(f"^({FORMULA})", r"'\1", name) for name in schema.names]

    def cells(table: pa.Table) -> pa.Table:
        return pa.table(list(map(_inert, table.columns)), names=names)

    with file.writing() as sink:
        sink.write("\ufeff".encode())  # Excel takes a file without one for a legacy encoding.
        with pyarrow.csv.CSVWriter(sink, cells(schema.empty_table()).schema) as writer:
            for table in _selected(tables, schema):
                writer.write_table(cells(table))


def _selected(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    return (table.select(schema.names).cast(schema) for table in tables)


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if any(is_kind(column.type) for is_kind in _PLAIN_IN_CSV):
        return column
    return pc.replace_substring_regex(column_types.as_text(column), f"^({FORMULA})", r"'\1")
