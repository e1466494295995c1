"""The files that one step of a search leaves for the next."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load, save

from raypan.storage.uri import Uri

Arrays = dict[str, np.ndarray]


def write_arrays(file: Uri, arrays: Arrays) -> None:
    file.write(save({name: np.ascontiguousarray(each) for name, each in arrays.items()}))


def read_arrays(file: Uri) -> Arrays:
    return load(file.read())


def write_table(file: Uri, table: pa.Table) -> None:
    with file.writing() as sink:
        pq.write_table(table, sink, use_dictionary=False)


def read_table(file: Uri, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file.read())).read(columns, use_threads=False)
