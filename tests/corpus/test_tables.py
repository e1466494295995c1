import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypan.corpus.reading import slices, tables
from raypan.storage import lines
from raypan.utils.errors import UserError
from tests import corpora

ROWS = [
    {"id": "007", "text1": "Café, crème; fin", "text2": 'She said "no"\nand left'},
    {"id": "1e3", "text1": "one\u2028line\x85still", "text2": "NA"},
]
EXPECTED = {row["id"]: [row["text1"], row["text2"]] for row in ROWS}
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def delimited(separator):
    rows = [["id", "text1", "text2"], *(row.values() for row in ROWS)]
    quoted = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
    return "".join(separator.join(row) + "\n" for row in quoted)


CSV = delimited(",")


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, **source):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        corpus = corpora.load("verification", tmp_path / name, tmp_path / "s", False, **source)
        return {record.id: record.texts for record in corpus.read()}

    return read


FORMS = {
    "plain.jsonl": JSONL,
    "no-final-newline.jsonl": JSONL.rstrip("\n"),
    "bom.jsonl": "\ufeff" + JSONL,
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "plain.csv": CSV,
    "no-final-newline.csv": CSV.rstrip("\n"),
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "semicolons.csv": delimited(";"),
    "spaced.csv": delimited(", "),
    "title-rows.csv": "Essays, spring term\n,,\n" + CSV + ",,\n",
    "spelled.csv": CSV.replace('"id","text1","text2"', "ID, Text 1 ,TEXT_2"),
    "tabs.tsv": delimited("\t"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "UPPER.CSV": CSV,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_the_same_records(read, name):
    assert read(name, FORMS[name]) == EXPECTED


def test_parquet_is_cut_between_row_groups(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SPLIT_BYTES", 1)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet", row_group_size=1)
    assert read("a.parquet") == EXPECTED
    pq.write_table(pa.Table.from_pylist([*ROWS, {"id": "x"}]), tmp_path / "b.parquet", 1)
    with pytest.raises(UserError, match=r'b.parquet: row 3: "text1" is missing'):
        read("b.parquet")


@pytest.mark.parametrize(("name", "text"), [("a.csv", CSV), ("a.jsonl", JSONL)])
def test_another_encoding_is_read_when_named_and_refused_when_not(read, name, text):
    assert read(name, text.encode("gb18030"), encoding="gb18030") == EXPECTED
    with pytest.raises(UserError, match=r"a\.\w+:\d: this is not UTF-8 text.*--encoding"):
        read(name)


@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
@pytest.mark.parametrize("own", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_declares_the_encoding(read, own, named):
    assert read("a.csv", f"\ufeff{CSV}".encode(own), encoding=named) == EXPECTED
    assert read("a.jsonl", f"\ufeff{JSONL}".encode(own), encoding=named) == EXPECTED
    assert lines.decode_file("\ufeffcafé".encode(own), named) == "café"


def test_a_named_encoding_holds_also_for_bytes_that_are_valid_utf_8(read):
    content = "text1,text2\n茅,a\n".encode("gbk")
    assert content.decode("utf-8") == "text1,text2\né,a\n"
    assert read("a.csv", content, encoding="gbk") == {"1": ["茅", "a"]}
    assert lines.decode_file(content, "gbk") == "text1,text2\n茅,a\n"
    with pytest.raises(UserError, match="this is not UTF-16 text"):
        lines.decode_file(b"An even number", "utf-16")


def test_a_lone_surrogate_becomes_a_replacement_character(read):
    line = r'{"id": 5, "pair": ["a\ud83d b", "\ud83d\ude00"]}'
    assert read("a.jsonl", line) == {"5": ["a\ufffd b", "\U0001f600"]}


def test_rows_without_ids_are_numbered_across_pieces(read, monkeypatch):
    monkeypatch.setattr(tables, "SPLIT_BYTES", 70)
    text = "".join(json.dumps({"text1": str(n), "text2": ""}) + "\n" for n in range(1, 10))
    assert read("a.jsonl", text) == {str(n): [str(n), ""] for n in range(1, 10)}


def test_columns_can_be_mapped(read):
    columns = {"text1": "Essay", "text2": "text1"}
    assert read("a.csv", "essay,text1\na,b\n", columns=columns) == {"1": ["a", "b"]}


def test_a_texts_own_leading_space_is_kept(read):
    assert read("a.csv", "text1,text2\na,  b\n") == {"1": ["a", "  b"]}


def test_an_unquoted_tsv_keeps_the_quotation_marks_of_its_prose(read):
    text = 'id\ttext1\ttext2\n1\tplain\ttext\n2\t"No," she said.\tHe said "yes"\n'
    assert read("a.tsv", text)["2"] == ['"No," she said.', 'He said "yes"']


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "left,right\na,b\n", r"a.csv:1: found the columns 'left, right'.*text1, text2"),
        ("a.csv", 'text1,text2\n"a\nb",c\nd,e,f\n', r"a.csv:4: the row has 3 cells"),
        ("a.csv", 'text1,text2\na,b\n"c,d\n', r"a.csv:3: a cell is wrongly quoted"),
        ("a.tsv", 'text1\ttext2\na\tb\nc\t"cut sh', r"a.tsv:3: a cell is wrongly quoted"),
        ("a.csv", "text1,text2,Text1\na,b,c\n", r"a.csv: the header has the column 'text1' twice"),
        ("a.csv", "id,text1,text2\n1,a,b\n,c,d\n", r'a.csv:3: "id" is missing'),
        ("a.jsonl", "[1, 2]\n", r"a.jsonl:1: each line must be one JSON object"),
        ("a.jsonl", '[\n{"pair": ["a", "b"]},\n]', r"a.jsonl:1: each line must be one JSON object"),
        ("a.jsonl.gz", "not packed", r"a.jsonl.gz: cannot be read"),
        ("a.parquet", "not Parquet", r"a.parquet: not a Parquet file"),
        ("a.xlsx", "cells", r"a.xlsx: not an Excel workbook"),
        ("a.ods", "cells", r"a.ods: a table must be"),
    ],
)
def test_a_bad_table_gets_its_place_and_cause(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(name, text)


def test_a_record_over_the_size_limit_is_refused(read, monkeypatch):
    for module in (lines, slices, tables):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 200)
    with pytest.raises(UserError, match=r"a.jsonl:3: the record is larger"):
        read("a.jsonl", JSONL + json.dumps({"id": "x", "pair": ["a" * 500, "b"]}))
