"""Counts of character 4-grams, cut as scikit-learn's `analyzer="char"` cuts them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from raypan.text.characters import code_points
from raypan.utils.pipeline import chunks

SIZE = 4

# Four code points overflow an int64, so Arrow's hash tables compare them as 16 bytes.
_GRAM = pa.binary(4 * SIZE)
_SPACES = re.compile(r"\s\s+")


def commonest(texts: Sequence[str], limit: int) -> list[str]:
    """Return the commonest 4-grams, sorted. Ties go to the lower code points."""
    totals = pa.schema({"values": _GRAM, "counts": pa.int64()}).empty_table()
    for some in chunks(texts, 256):
        counted = pc.value_counts(pa.chunked_array(map(_grams, some), _GRAM))
        both = pa.concat_tables([totals, pa.Table.from_struct_array(counted)])
        summed = both.group_by("values", use_threads=False).aggregate([("counts", "sum")])
        totals = summed.rename_columns({"counts_sum": "counts"})
    ranked = totals.sort_by([("counts", "descending"), ("values", "ascending")])
    return sorted(gram.decode("utf-32-be") for gram in ranked["values"][:limit].to_pylist())


def count(texts: Sequence[str], vocabulary: Sequence[str]) -> np.ndarray:
    """Return a float32 row for each text, with a column for each 4-gram of the vocabulary."""
    known = pa.array([gram.encode("utf-32-be") for gram in vocabulary], _GRAM)
    counts = np.empty((len(texts), len(known)), np.float32)
    for row, text in zip(counts, texts, strict=True):
        columns = pc.index_in(_grams(text), known).fill_null(len(known))
        row[:] = np.bincount(columns.to_numpy(), minlength=len(known) + 1)[:-1]
    return counts


def _grams(text: str) -> pa.Array:
    """Big-endian, so that bytes sort as characters do."""
    points = code_points(_SPACES.sub(" ", text.lower())).astype(">u4")
    if len(points) < SIZE:
        return pa.array([], _GRAM)
    windows = np.ascontiguousarray(sliding_window_view(points, SIZE).view(f"V{_GRAM.byte_width}"))
    return pa.Array.from_buffers(_GRAM, len(windows), [None, pa.py_buffer(windows)])
