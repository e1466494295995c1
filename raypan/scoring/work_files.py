"""The files that one step of a job leaves for the next, or for the job that resumes it."""

from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load, save

from raypan.storage.uri import Uri

T = TypeVar("T")
Arrays = dict[str, np.ndarray]


def unwritten(items: Iterable[T], file_of: Callable[[T], Uri] = attrgetter("file")) -> list[T]:
    """Return the items whose files do not exist yet. It lists each folder once."""
    names_in = cache(lambda folder: set(folder.files()))
    return [each for each in items if (file := file_of(each)).name not in names_in(file.parent)]


def write_arrays(file: Uri, arrays: Arrays) -> None:
    file.write(save({name: np.ascontiguousarray(each) for name, each in arrays.items()}))


def read_arrays(file: Uri) -> Arrays:
    return load(file.read())


def write_table(file: Uri, table: pa.Table) -> None:
    codec = "none" if "vector" in table.column_names else "snappy"  # Floats hardly compress.
    with file.writing() as sink:
        pq.write_table(table, sink, compression=codec, use_dictionary=False, write_statistics=False)


def read_table(file: Uri, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read())).read(columns, use_threads=False)
