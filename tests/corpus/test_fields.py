"""Ids and authors are kept exactly, or refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.corpus import texts
from raypan.corpus.reading import fields
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.reading.parquet import cells_of
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from tests import corpora, trees

LONG = 123456789012345678
KEPT = ["007", "1e3", "12e45678", "1e+05", "1.5", "12.0", "#1", "N/A", "NA", str(LONG)]
ROUNDED = ["1.23457E+17", "1,23457E+17", "1E+17", "1.23E+08", "1.2345678901234568E17", f"{LONG}.0"]


@pytest.mark.parametrize("name", [*KEPT, *ROUNDED, "#N/A", " #REF! ", "#NV"])
def test_a_column_and_a_cell_agree_on_what_is_a_name(name):
    column = fields.names(pa.array(["a", None, name]))
    if name in KEPT:
        assert fields.as_name(name, "id") == column[2].as_py() == name
    else:
        assert column is None
        with pytest.raises(BadRecord, match="lost digits" if name in ROUNDED else "the error #"):
            fields.as_name(name, "id")


def test_exact_numbers_are_names():
    found = [fields.as_name(each, "id") for each in (12.0, float("nan"), Decimal(LONG), LONG)]
    assert found == ["12", None, str(LONG), str(LONG)]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.integers(0, 63), st.integers(-2, 2), st.sampled_from([np.float32, np.float64]))
def test_a_number_that_was_a_float_is_exact_or_refused(power, offset, dtype):
    number = 2**power + offset
    [cell] = cells_of(pa.array(np.array([number], dtype)))
    if number < 2 ** (np.finfo(dtype).nmant + 1):
        assert fields.as_name(cell, "id") == str(number)
    else:
        with pytest.raises(BadRecord, match="lost digits"):
            fields.as_name(cell, "id")
    if number >= 2**53:
        for spelled in repr(float(number)), f"{number:.5E}":
            with pytest.raises(BadRecord, match="lost digits"):
                fields.as_name(spelled, "id")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "xlsx", "parquet"])
def test_an_id_that_lost_digits_is_refused_in_every_format(ending, tmp_path):
    rows = [{"id": id_, "text1": "a", "text2": "b"} for id_ in (1.0, float(LONG))]
    file = trees.write(tmp_path / f"a.{ending}", rows)
    with pytest.raises(UserError, match=rf'a.{ending}:.*[23]: "id" is 1.2345\d+[eE]\+17, a number'):
        corpora.load("verification", file, tmp_path / "staged", False)


@pytest.mark.parametrize("purpose", ["reference", "candidates", "accounts"])
@pytest.mark.parametrize(
    "kind", ["float64", "float32", "Float32", "category", "arrow", "csv", "parquet"]
)
def test_authors_that_lost_digits_are_never_merged(purpose, kind, tmp_path):
    is_narrow = kind not in ("float64", "csv")
    authors = pd.Series([2**25, 2**25 + 1], dtype="float32") if is_narrow else [LONG + 0.0] * 2
    frame = pd.DataFrame({"author": authors, "text": ["a", "b"]})
    if kind in ("csv", "parquet"):
        getattr(frame, f"to_{kind}")(file := tmp_path / f"a.{kind}")
        given = Source(Uri.of(file))
    elif kind == "arrow":
        given = InMemory.of(pa.table(frame), "known")
    else:
        given = InMemory.of(frame.astype({"author": kind}), "known")
    with pytest.raises(UserError, match=r'"author" is .*, a number that has lost digits'):
        list(texts.read(given, purpose))
