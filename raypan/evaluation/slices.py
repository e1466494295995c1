"""Groups of records by the user's own columns, for `evaluate --by`."""

import numpy as np
import pyarrow as pa

from raypan.corpus.reading.fields import as_tag
from raypan.utils.errors import UserError

_MOST_VALUES = 100
_BLANK = "(empty)"


def by_value(columns: pa.Table) -> dict[str, np.ndarray]:
    """Return a mask of the rows for each value of each column, under a name like `genre=news`."""
    masks: dict[str, np.ndarray] = {}
    for name in columns.column_names:
        cells = [as_tag(cell, name) or _BLANK for cell in columns[name].to_pylist()]
        values = list(dict.fromkeys(cells))
        if len(values) > _MOST_VALUES:
            raise UserError(
                f"--by {name}: it has {len(values):,} different values, and a table of slices takes"
                f" {_MOST_VALUES} at most. Put them in groups first"
            )
        every = np.array(cells, object)
        masks |= {f"{name}={value}": every == value for value in sorted(values, key=_order)}
    return masks


def _order(value: str) -> tuple[bool, int, str]:
    """Whole numbers go by their size, and the empty cells last."""
    return value == _BLANK, len(value) if value.isdecimal() else 2**31, value
