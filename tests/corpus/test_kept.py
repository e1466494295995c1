"""The user's own columns stay with their rows, in their types."""

import csv
import io
import json
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core import catalog
from raypan.corpus import accounts, kept, scanner
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.reading import kept_cells
from raypan.corpus.reading.objects import InMemory
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

LONG = 2**53 + 1


def stored(given, *keep, allowance=0, **options):
    """The kept columns of an input, after its rows' ids."""
    if isinstance(given, Path):
        given = Source(Uri.of(given), keep=kept.parse(keep), **options)
        accounts.check_columns(given)
    with tempfile.TemporaryDirectory() as work:
        fragments = accounts.build(
            given, CorpusBuilder(Uri.of(work), allowance=allowance)
        ).fragments
        schema = kept.schema(fragments)
        return pa.concat_tables(
            kept.read(each, schema).add_column(0, "row", each.read()["id"]) for each in fragments
        )


def write_csv(file, cells):
    rows = io.StringIO()
    csv.writer(rows).writerows([("text", "mine"), *(("Some words.", cell) for cell in cells)])
    file.write_text(rows.getvalue())
    return file


def write_parquet(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"text": ["Some words."] * count, **columns}), file, row_group_size=2)
    return file


def test_parquet_types_stay(tmp_path):
    columns = {
        "user_id": pa.array([LONG, None, -LONG]),
        "small": pa.array([1, 2, None], pa.int8()),
        "code": pa.array(["7", "", None]),
        "at": pa.array([1, None, 1_700_000_000_123_456_789], pa.timestamp("ns", "Asia/Tokyo")),
        "price": pa.array([Decimal("1.10"), None, Decimal("2.00")]),
        "line": pa.array([[1], [], None]),
        "uuid": pa.array([b"0" * 16, None, b"1" * 16], pa.uuid()),
        "none": pa.nulls(3, pa.int32()),
    }
    file = write_parquet(tmp_path / "a.parquet", **columns)
    assert stored(file, *columns).drop_columns("row") == pq.read_table(file).drop_columns("text")


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ([LONG, "", "NULL", -1], pa.int64(), [LONG, None, None, -1]),
        ([2**64 - 1, 1], pa.uint64(), [2**64 - 1, 1]),
        (["1.5", "2", "1e-05"], pa.float64(), [1.5, 2, 1e-5]),
        (["TRUE", "false"], pa.bool_(), [True, False]),
        (["2026-01-05"], pa.date32(), [date(2026, 1, 5)]),
        (["2026-01-05 10:30:00"], pa.timestamp("us"), [datetime(2026, 1, 5, 10, 30)]),
        (
            ["2026-01-05T10:30Z"],
            pa.timestamp("us", "UTC"),
            [datetime(2026, 1, 5, 10, 30, 0, 0, UTC)],
        ),
        *(
            (cells, pa.string(), cells)
            for cells in (
                ["007", "12"],
                ["1e3", "12"],
                ["NA", "NA"],
                ["NA", "DE"],
                ["1.5", str(LONG)],
                [str(2**64), "1"],
                ["1.23457E+18"],
                ["1700000000.123456789"],
                ["01/02/2026"],
                ["2026-13-45"],
                ["2026-01-05T10:30+02:00"],
            )
        ),
    ],
)
def test_text_gets_a_type_only_where_nothing_is_lost(cells, kind, values, tmp_path):
    column = stored(write_csv(tmp_path / "a.csv", cells), "mine")["mine"]
    assert (column.type, column.to_pylist()) == (kind, values)


def test_a_type_follows_from_the_whole_column(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "FRAGMENT_ROWS", 2)
    cells = ["1.50", "2", "3", "4", "none yet"]
    assert stored(write_csv(tmp_path / "a.csv", cells), "mine")["mine"].to_pylist() == cells
    file = write_csv(tmp_path / "b.csv", ["NULL", "NULL", 1, 2])
    assert stored(file, "mine")["mine"].to_pylist() == [None, None, 1, 2]


def test_json_keeps_its_types_and_may_name_a_column_late(tmp_path):
    rows = [{"text": "Some words.", "code": "7", "mixed": 1} for _ in range(60)]
    rows.append({"text": "More.", "User ID": LONG, "mixed": "a", "tags": ["x"], "o": {"k": 1}})
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = stored(tmp_path / "a.jsonl", "code", "user_id", "mixed", "tags", "o").to_pylist()
    assert list(found[0].values()) == ["1", "7", None, "1", None, None]
    assert list(found[-1].values()) == ["61", None, LONG, "a", ["x"], '{"k": 1}']


def test_a_workbook_gives_numbers_and_dates(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["text", "user_id", "day", "bad"])
        sheet.write_row(2, 1, ["Some words.", 12, date(2026, 1, 5)])
        sheet.write_row(3, 1, ["More words."])
        sheet.write_formula(3, 2, "=NA()", None, "#N/A")
        sheet.write_formula(3, 4, "=1/0", None, "#DIV/0!")
    found = stored(tmp_path / "a.xlsx", "user_id", "day").to_pydict()
    assert found == {"row": ["1", "2"], "user_id": [12, None], "day": [date(2026, 1, 5), None]}
    with pytest.raises(UserError, match='row 4: "bad" cannot be kept: it is the error #DIV/0!'):
        stored(tmp_path / "a.xlsx", "bad")


def test_a_warehouse_export_with_partitions_that_differ(tmp_path, caplog):
    write_parquet(tmp_path / "day=2026-01-05/shop=7/a.parquet", user_id=[LONG])
    write_parquet(tmp_path / "day=2026-01-06/shop=8/a.parquet", user_id=[2.0, None], new=["x", "y"])
    (last := tmp_path / "day=2026-01-07/shop=__HIVE_DEFAULT_PARTITION__").mkdir(parents=True)
    (last / "a.csv").write_text("text,user_id,new\nSome words.,3,z\n")
    assert stored(tmp_path, "user_id", "day", "shop", "new").drop_columns("row").to_pydict() == {
        "user_id": [LONG, 2, None, 3],
        "day": [date(2026, 1, day) for day in (5, 6, 6, 7)],
        "shop": [7, 8, 8, None],
        "new": [None, "x", "y", "z"],
    }
    assert "shop=7/a.parquet: has no column new, so its rows get nulls" in caplog.text


def test_a_column_that_a_mapping_hides_can_be_kept(tmp_path):
    (tmp_path / "a.csv").write_text("id,post,text\n5,a,Some words.\n")
    found = stored(tmp_path / "a.csv", "mine=id", "post", columns={"id": "post"})
    assert found.to_pylist() == [{"row": "a", "mine": 5, "post": "a"}]


def test_frames_and_their_indexes_keep_their_types(tmp_path):
    frame = pd.DataFrame({"text": ["One.", "Two."], "n": pd.array([LONG, None], "Int64")})
    frame = frame.assign(kind=pd.Categorical([3, 4])).rename_axis("at")
    frame.to_parquet(tmp_path / "a.parquet")
    expected = {"row": ["1", "2"], "n": [LONG, None], "kind": [3, 4], "at": [0, 1]}
    keep = kept.parse(["n", "kind", "at"])
    assert stored(tmp_path / "a.parquet", *keep).to_pydict() == expected
    for given_ in frame, pa.table(frame.reset_index()):
        assert stored(InMemory.of(given_, "new", keep)).to_pydict() == expected


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        (["mien"], "--keep mien, but the columns are 'text, mine, twice'"),
        (["text,mine"], "Give one --keep for each column"),
        (["twice"], "two columns have that name"),
        (["a=text", "A=mine"], "the output has a column a already"),
        (["=mine"], "needs COLUMN or NEW=COLUMN"),
    ],
)
def test_mistakes_are_named(keep, message, tmp_path):
    (tmp_path / "a.csv").write_text("text,mine,twice,twice\nSome words.,1,2,3\n")
    with pytest.raises(UserError, match=message):
        stored(tmp_path / "a.csv", *keep)


def test_a_value_that_does_not_fit_an_earlier_type_is_refused():
    schema = pa.schema({"n": pa.int64(), "absent": pa.date32()})
    assert kept.cast(pa.table({"n": [2.0]}), schema).to_pylist() == [{"n": 2, "absent": None}]
    for cell in 2.5, "007":
        with pytest.raises(UserError, match="--keep n: it has been int64"):
            kept.cast(pa.table({"n": [cell]}), schema)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=20), st.booleans()
)
def test_values_stay_with_their_rows_around_rejects(rows, is_parquet):
    rows = [(99, True), *rows]
    records = [{"id": f"r{n}", "text": "Words." if ok else None, "n": n} for n, ok in rows]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanner, "FRAGMENT_ROWS", 4)
        patch.setattr(kept_cells, "_ROWS_AT_ONCE", 3)
        for part, some in enumerate(filter(None, (records[:5], records[5:]))):
            if is_parquet:
                pq.write_table(pa.Table.from_pylist(some), f"{folder}/{part}.parquet")
            else:
                Path(folder, f"{part}.jsonl").write_text("\n\n".join(map(json.dumps, some)))
        found = stored(Path(folder), "n", allowance=len(rows)).to_pylist()
    assert found == [{"row": f"r{n}", "n": n} for n in dict.fromkeys(n for n, ok in rows if ok)]


def test_labelled_pairs_find_their_columns_in_either_table(raypan, tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "pairs.csv").write_text("id,text1,text2,year\na,One.,Two.,1999\nb,Six.,Ten.,2001\n")
    (folder / "truth.csv").write_text("id,same,genre\nb,1,mail\na,0,blog\n")
    task, keep = catalog.task("verification"), kept.parse(["year", "genre"])
    for place in folder, folder / "pairs.csv", folder / "truth.csv":
        found = task.read_kept(Source(Uri.of(place), keep=keep), ["a", "b"])
        assert found.to_pydict() == {"year": [1999, 2001], "genre": ["blog", "mail"]}
    raypan("prepare", "-i", folder, "-o", "prepared", "--local", "--keep", "year")
    source = Source(Uri.of(tmp_path / "prepared"), keep={"year": "year"})
    assert task.read_kept(source, ["b", "a"]).to_pydict() == {"year": [2001, 1999]}
