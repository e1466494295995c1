"""Excel workbooks are read as they show, in memory that follows from their filled cells."""

import io
import subprocess
import sys
import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.corpus.reading import fields, workbooks
from raypan.corpus.reading.tables import open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError
from tests import trees

HEADER = ["id", "author", "text"]


@pytest.fixture
def book(tmp_path):
    book = xlsxwriter.Workbook(tmp_path / "a.xlsx")
    book.add_worksheet("Posts").write_row(0, 0, HEADER)
    return book


def opened(book):
    book.close()
    file = Uri.of(book.filename)
    return open_table(file, [("text",)], Source(file))


def rows_of(table):
    return {number: row for each in table.slices for number, row in each.rows()}


def test_a_merged_cell_counts_in_each_of_its_rows(book):
    sheet = book.worksheets()[0]
    sheet.write_column("C2", list("abcdef"))
    sheet.merge_range("B2:B4", "Ames")
    sheet.merge_range("B6:B1000", "Birch")
    authors = {number: row["author"] for number, row in rows_of(opened(book)).items()}
    assert authors == {2: "Ames", 3: "Ames", 4: "Ames", 5: "", 6: "Birch", 7: "Birch"}


def test_a_heading_across_the_columns_is_no_record(book):
    book.worksheets()[0].merge_range("A2:C2", "Spring term")
    with pytest.raises(BadRecord, match="a merged cell that begins in another column"):
        fields.text(rows_of(opened(book))[2], "text")


@pytest.mark.parametrize(
    ("result", "cause"), [("#N/A", "the error #N/A"), ("", "a formula that has no saved result")]
)
def test_a_failed_formula_is_no_author(book, result, cause):
    sheet = book.worksheets()[0]
    sheet.write_column("C2", "ab")
    sheet.write_formula("B2", "=D2", None, "Ames")
    sheet.write_formula("B3", "=D3", None, result)
    rows = rows_of(opened(book))
    assert fields.optional_name(rows[2], "author") == "Ames"
    with pytest.raises(BadRecord, match=f'"author" must be a name, not {cause}'):
        fields.optional_name(rows[3], "author")


def test_hidden_sheets_are_named_and_not_read(book):
    book.worksheets()[0].write_row(1, 0, ["1", "Ames", "a"])
    for name, hide in ("Old", "hide"), ("Older", "very_hidden"):
        sheet = book.add_worksheet(name)
        sheet.write_column(0, 0, ["text", "b", "c"])
        getattr(sheet, hide)()
    table = opened(book)
    assert rows_of(table) == {2: {"id": "1", "author": "Ames", "text": "a"}}
    assert table.not_read == {"sheet Old": "is hidden", "sheet Older": "is hidden"}


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (123, "00000", "00123"),
        (1234567, "00000", "1234567"),
        (123, '"S"000\\-000;@', "S000-123"),
        (12345678, "000-00", "123456-78"),
        (123, "[Red]###0_ ", "123"),
        (1234, "#,##0.00", "1234"),
        (0.85, "0%", "0.85"),
        (999_999_999_999_999, "General", "999999999999999"),
        (123456789012345678, "0", "1.23456789012346E+17"),
        (True, "General", "True"),
        (date(2024, 1, 2), "d mmm yy", "2024-01-02"),
        (date(2024, 1, 2), 14, "2024-01-02"),
        (datetime(2024, 1, 2, 3, 4, 5), "[$-409]m/d/yy h:mm", "2024-01-02 03:04:05"),
        (date(2024, 1, 2), "yyyy\\-mm\\-dd", "2024-01-02"),
        (1, '"TRUE";"TRUE";"FALSE"', "1"),
        (time(3, 4), "h:mm", "03:04:00"),
    ],
)
def test_a_number_is_read_as_it_shows(book, value, code, expected):
    book.worksheets()[0].write("A2", value, book.add_format({"num_format": code}))
    assert rows_of(opened(book))[2]["id"] == expected


def test_a_text_in_several_fonts_is_one_text(book):
    book.worksheets()[0].write_rich_string("C2", "One ", book.add_format({"bold": True}), "word.")
    assert rows_of(opened(book))[2]["text"] == "One word."


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.lists(st.sampled_from([*" \t\n\x0b<&é😀a", "_x000D_ ", "\r\n"]), min_size=1).map("".join),
    st.booleans(),
)
def test_any_text_comes_back_as_it_was_typed(text, is_inline):
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"constant_memory": is_inline}) as book:
        book.add_worksheet("One").write_string("AB7", text)
    found = workbooks.read(sink.getvalue(), 2**20)["One"].rows
    assert found == {7: {27: text.replace("\r\n", "\n")}}


@settings(deadline=None, derandomize=True, max_examples=100)
@given(st.data())
def test_a_damaged_workbook_is_read_or_refused_in_one_line(data):
    whole = zipfile.ZipFile(io.BytesIO(trees.workbook({"One": [HEADER, [1, True, "a"]]})))
    parts = {name: whole.read(name) for name in whole.namelist()}
    name = data.draw(st.sampled_from([each for each in parts if each.startswith(("xl/w", "xl/_"))]))
    start = data.draw(st.integers(0, len(parts[name])))
    parts[name] = parts[name][:start] + parts[name][start + data.draw(st.integers(1, 3)) :]
    try:
        assert len(workbooks.read(trees.zipped(parts), 2**20)) <= 1
    except BadRecord as error:
        assert str(error).startswith("not an Excel workbook, or a damaged one: ")


_UNDER_A_CAP = """
import resource, sys, psutil
from raypan.corpus.reading.tables import open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

cap = psutil.Process().memory_info().vms + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for file in map(Uri.of, sys.argv[1:]):
    try:
        table = open_table(file, [("text",)], Source(file))
        print(sum(1 for each in table.slices for _ in each.rows()), *table.not_read)
    except UserError as error:
        print(str(error).partition(": ")[2])
"""


def test_small_workbooks_that_span_much_need_little_memory(tmp_path):
    files = [tmp_path / f"{name}.xlsx" for name in ("stray", "repeated", "merged", "bold")]
    books = [xlsxwriter.Workbook(file) for file in files]
    stray, repeated, merged, bold = sheets = [each.add_worksheet("One") for each in books]
    for sheet in sheets:
        sheet.write_column(0, 0, ["text", *"abcde"])
    stray.write("AO1048576", "x")
    repeated.write_column(1, 0, ["word " * 6000] * 10_000)
    merged.merge_range("B2:B10000", "word " * 6000)
    merged.write_column(1, 0, ["a"] * 10_000)
    for cell in "XFD1", "A1048576":
        bold.write_blank(cell, None, books[-1].add_format({"bold": True}))
    for each in books:
        each.close()
    refusal = (
        "is larger than the limit of 256 MiB when each repeated text is written out. Save it as CSV"
    )
    found = subprocess.check_output([sys.executable, "-c", _UNDER_A_CAP, *files], text=True)
    assert found.splitlines() == ["5 sheet One, row 1048576", refusal, refusal, "5"]


def test_a_workbook_whose_visible_sheet_is_empty_says_why_it_has_no_table(book):
    book.add_worksheet("Empty").activate()
    book.worksheets()[0].hide()
    with pytest.raises(UserError, match="only its hidden sheets"):
        opened(book)
