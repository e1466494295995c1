"""Examples as an Arrow block, with a row for each example and a column for each of its arrays.

A cell has the array's own type and shape, since a model may give any, and each time another.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

_ARRAY = pa.struct({"dtype": pa.string(), "shape": pa.list_(pa.int64()), "data": pa.large_binary()})


def to_block(examples: Sequence[Mapping[str, np.ndarray]]) -> pa.Table:
    def cell(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
        return array.dtype.str, array.shape, array.tobytes()

    def column(name: str) -> pa.Array:
        cells = [cell(np.asarray(each[name])) if name in each else None for each in examples]
        return pa.array(cells, _ARRAY)

    names = dict.fromkeys(name for each in examples for name in each)
    return pa.table({name: column(name) for name in names})


def from_block(block: pa.Table) -> list[dict[str, np.ndarray]]:
    """Return a block's examples, whose arrays are read-only."""
    examples: list[dict[str, np.ndarray]] = [{} for _ in range(len(block))]
    for name, column in zip(block.column_names, block.columns, strict=True):
        fields = (field.to_pylist() for field in column.flatten())
        for example, dtype, shape, data in zip(examples, *fields, strict=True):
            if dtype:
                example[name] = np.ndarray(shape, dtype, data)
    return examples
