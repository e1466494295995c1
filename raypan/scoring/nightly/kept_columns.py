"""The types of a data set's kept columns. A column's first value fixes its type."""

import base64
from collections.abc import Sequence

import pyarrow as pa

from raypan.corpus import kept
from raypan.corpus.fragments import Fragment


def stored(text: str | None) -> pa.Schema:
    """Return the columns that a ledger entry records."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else pa.schema([])


def as_text(schema: pa.Schema) -> str:
    """Return the columns as a ledger entry records them."""
    return base64.b64encode(schema.serialize().to_pybytes()).decode()


def check(fragments: Sequence[Fragment], earlier: pa.Schema) -> None:
    """Raise if a value does not fit the type that its column has had."""
    typed = pa.schema([each for each in earlier if each.type != pa.null()])
    for fragment in fragments:
        kept.read(fragment, typed)


def widened(earlier: pa.Schema, fragments: Sequence[Fragment]) -> pa.Schema:
    """Return the earlier columns, and after them those that only these fragments have."""
    types = dict(zip(earlier.names, earlier.types, strict=True))
    found = kept.schema(fragments)
    return pa.schema(
        types | {f.name: f.type for f in found if types.get(f.name) in (None, pa.null())}
    )


def after(own: pa.Schema, columns: Sequence[pa.Field]) -> pa.Schema:
    """Return a batch's columns and then the kept ones, whose long integers pandas will not round.

    pandas reads integers as floats if any batch has a null, unless the first batch says otherwise.
    """
    import pandas as pd

    dtypes = {pa.int64(): "Int64", pa.uint64(): "UInt64"}
    long = {
        each.name: pd.Series(dtype=dtypes[each.type]) for each in columns if each.type in dtypes
    }
    told = (
        pa.Schema.from_pandas(pd.DataFrame(long), preserve_index=False).metadata if long else None
    )
    return pa.schema([*own, *columns], told)
