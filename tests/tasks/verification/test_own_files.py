"""Folders of authors, and what spreadsheets save and open."""

import csv
import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.storage.uri import Uri
from raypan.tasks.verification.formats import answers, folders
from raypan.tasks.verification.task import TASK
from raypan.utils.errors import UserError
from tests import corpora, fitting


@pytest.fixture
def authors(tmp_path):
    root = tmp_path / "my texts; 2026"
    for writer in range(6):
        (root / f"writer {writer}").mkdir(parents=True)
        for piece in range(3):
            (root / f"writer {writer}/{piece}.txt").write_text(corpora.prose(writer, piece))
    return root


def test_each_folder_is_an_author(authors, tmp_path):
    (authors / "README.txt").write_text("Nobody's")
    (authors / "index.csv").write_text("name,born\n")
    (authors / "writer 0/.draft.txt").write_text("Hidden")
    (authors / "writer 0/novel").mkdir()
    (authors / "writer 0/novel/1.TXT").write_bytes(b"\xef\xbb\xbfOne\r\nline")
    (authors / "writer 0/novel/2.txt.gz").write_bytes(gzip.compress(b"Two"))
    corpus = corpora.load("verification", authors, tmp_path / "s")
    found = {
        record.texts[0]: (*record.authors, *record.works) for record in corpus.read(corpus.known)
    }
    assert len(found) == 20
    assert found["One\nline"] == found["Two"] == ("writer 0", "writer 0/novel")
    assert found[corpora.prose(5, 2)] == ("writer 5", "writer 5/2.txt")


def test_it_trains_scores_every_pair_and_evaluates(authors, raypan, tmp_path):
    corpus = TASK.with_problems(corpora.load("verification", authors, tmp_path / "s"), None, 0)
    fitting.fit("verification/tetragram", corpus).save(Uri.of("model"))
    (authors / "writer 0/empty.txt").touch()
    raypan("score", "-m", "model", "-i", authors, "-o", "out", "--local")
    found = {row.pop("id"): row for row in corpora.read_jsonl(tmp_path / "out/answers.jsonl")}
    assert len(found) == 19 * 18 // 2
    assert found["writer 0/0.txt|writer 0/empty.txt"]["value"] == 0.5
    assert json.loads(raypan("evaluate", "-i", authors, "-a", "out", "--json").out)["auc"] > 0.9


def test_another_encoding_is_named(authors, tmp_path):
    (authors / "writer 1/0.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(UserError, match=r"writer 1/0\.txt: .* --encoding"):
        corpora.load("verification", authors, tmp_path / "s")
    corpus = corpora.load("verification", authors, tmp_path / "s", encoding="cp1252")
    assert ["café"] in [record.texts for record in corpus.read(corpus.known)]


def test_too_many_texts_to_pair_are_refused(authors, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MOST_TO_PAIR", 17)
    with pytest.raises(UserError, match="has 18 texts"):
        corpora.load("verification", authors, tmp_path / "s", labelled=False)


@pytest.mark.parametrize("form", ["pan", "csv", "parquet"])
@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.dictionaries(
        st.text("=+-@'\"\\,;\n\x7f0é\U0001f600", min_size=1, max_size=4).filter(
            lambda x: x == x.strip()
        ),
        st.floats(0, 1),
        min_size=1,
        max_size=5,
    )
)
def test_answers_read_back_as_written(tmp_path_factory, form, values):
    folder = Uri.of(tmp_path_factory.mktemp("answers"))
    rows = [
        {"id": id_, "value": value, "reason": "=" * (value < 0.1) or None}
        for id_, value in values.items()
    ]
    (name,) = formats.write(TASK, [pa.Table.from_pylist(rows, answers.SCHEMA)], folder, form)
    assert answers.read(folder, list(values))[0].tolist() == list(values.values())
    if form == "csv":
        with open((folder / name).path, encoding="utf-8-sig", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in set("=+-@")]
    if form == "pan":
        assert {type(row["value"]) for row in corpora.read_jsonl((folder / name).path)} == {float}


def test_a_folder_of_tables_is_one_input(tmp_path):
    folder = tmp_path / "in"
    corpora.write_jsonl(folder / "a.jsonl", [{"text1": "one", "text2": "two", "same": True}])
    (folder / "a.csv").write_text("text1,text2,same\nthree,four,no\n")
    (folder / "b.csv.gz").write_bytes(gzip.compress(b"Text 1;Text 2;Same\nfive;six;no\n"))
    for name in "c.jsonl", "d.csv.gz", "e.parquet":
        (folder / name).touch()
    (folder / "f.jsonl.gz").write_bytes(gzip.compress(b""))
    records = corpora.load("verification", folder, tmp_path / "s").read()
    expected = {"1": ("three", 0), "2": ("one", 1), "3": ("five", 0)}
    assert {each.id: (each.texts[0], *each.labels) for each in records} == expected
    truth, _ = TASK.read_truth(Source(Uri.of(folder)))
    assert truth["labels"].to_pylist() == [[0], [1], [0]]
    (folder / "a.csv").rename(folder / "my_test.csv")
    with pytest.raises(UserError, match="several tables"):
        corpora.load("verification", folder, tmp_path / "s")


def test_a_cell_may_hold_a_novel(tmp_path):
    novel = 'He said, "wait";\nand left. ' * 150_000
    with (tmp_path / "in.csv").open("w", encoding="utf-8-sig", newline="\r\n") as file:
        rows = [["ID", "Text1", "Text2"], [], ["007", novel, "short"]]
        csv.writer(file, delimiter=";", lineterminator="\n").writerows(rows)
    (record,) = corpora.load("verification", tmp_path / "in.csv", tmp_path / "s", False).read()
    assert (record.id, record.texts) == ("007", [novel, "short"])
