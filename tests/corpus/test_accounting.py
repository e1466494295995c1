"""Every file given is read, or named as not read, with the reason."""

import gzip
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import corpora, trained, trees
from tests.documents import writers as documents
from tests.trees import pairs, write

pytestmark = pytest.mark.slow


@pytest.fixture
def score(tetragram, raypan):
    def run(given, *more, status=0, model=tetragram):
        job = "score", "-m", model, "-i", given, "-o", "out", "--local"
        return raypan(*job, *more, status=status).err

    return run


def answered():
    return [row["id"] for row in corpora.read_jsonl("out/answers.jsonl")]


def manifest():
    return json.loads(Path("out/_manifest.json").read_text())


def not_read():
    return {each["file"]: each["reason"] for each in manifest()["not_read"]}


@pytest.mark.parametrize(
    "names",
    [
        ("pairs (1).csv", "pairs-2.csv", "pairs.csv"),
        ("Jan.csv", "jan.csv", "jan.csv.gz", "jan.jsonl"),
        ("answers-2026.csv", "ground truth.csv", "pairs.jsonl", "truthful.tsv"),
        ("a.csv", "more/b.csv", "more/still/c.parquet"),
        ("feb.xlsx", "jan.csv", "mar.json"),
        (" a\n.csv", "%41#?*[b].parquet", "-c\\.XLSX", "s3:d.jsonl"),
    ],
    ids=["pairs", "namesakes", "words", "folders", "formats", "marks"],
)
def test_no_name_hides_a_table(names, score):
    for number, name in enumerate(names):
        write(f"in/{name}", pairs(f"{number}-", 2))
    score("in")
    assert answered() == [f"{number}-{n}" for number in range(len(names)) for n in (0, 1)]
    assert (manifest()["read"], not_read()) == (list(names), {})


def test_each_file_that_is_not_read_is_named_with_its_reason(score):
    table = write("in/a.csv", pairs("a", 2))
    write("in/a.csv.gz", gzip.compress(table.read_bytes()))
    write("in/b.ods", pairs("b", 2))
    write("in/.c.csv", pairs("c", 2))
    write("in/prices.csv", [{"item": "ink", "price": 3}])
    write("in/truth.jsonl", [{"id": "a0", "same": True}])
    Path("in/loop").symlink_to("loop")
    Path("in/up").symlink_to(".")
    os.mkfifo("in/pipe.csv")
    log = score("in")
    assert answered() == ["a0", "a1"]
    assert not_read() == {
        ".c.csv": "is hidden",
        "a.csv.gz": "is a packed copy of another file here",
        "b.ods": "is not a .jsonl, .json, .csv, .tsv, .xlsx or .parquet file",
        "loop": "is a link that leads nowhere",
        "pipe.csv": "is a pipe or a device",
        "prices.csv": "has the columns 'item, price', which are not those of pairs",
        "truth.jsonl": "holds labels",
        "up": "is a link back to a folder that holds it",
    }
    assert all(f"{name} {reason}" in log for name, reason in not_read().items())
    write("in/later.pdf", "%PDF")
    assert "b.ods, later.pdf" in score("in") and "later.pdf" in not_read()


def test_a_run_that_reads_nothing_fails(score):
    write("in/a.ods", pairs("a", 2))
    assert "Not read: a.ods is not a " in score("in", status=1)
    write("header/a.csv", "id,text1,text2\n")
    assert "holds no pairs" in score("header", status=1)
    assert not trees.files_in("out")


def test_a_model_of_the_other_task_fails(pairs, score):
    documents = corpora.write_documents(Path("documents/train"), 4).parent
    assert "holds documents for style change" in score(documents, status=1)
    assert "holds no problem-N.txt files" in score(pairs, model=trained.segmenter(), status=1)


@pytest.mark.parametrize("index", [[3, 2, 1], [9, 2, 5], ["c", "b", "a"]], ids=str)
@pytest.mark.parametrize("name", ["id", "ID"])
def test_a_pandas_index_gives_the_ids(index, name, score):
    frame = pd.DataFrame(pairs("a", 3)).drop(columns="id")
    frame.index = (
        pd.RangeIndex(3, 0, -1, name=name) if index[0] == 3 else pd.Index(index, name=name)
    )
    frame.to_parquet("a.parquet", row_group_size=2)
    score("a.parquet")
    assert answered() == list(map(str, index))


def test_partitioned_parquet_has_its_folders_as_columns(score, raypan):
    rows = [row | {"topic1": "a b/c"} for row in pairs("a", 4, labelled=True)]
    pq.write_to_dataset(pa.Table.from_pylist(rows), "in", ["topic1", "same"])
    write("in/_SUCCESS", "")
    found = corpora.load("verification", "in", "staged").records.sort_by("id")
    assert found["labels"].to_pylist() == [[1], [0], [1], [0]]
    assert found["topics"].to_pylist() == [["a b/c", None]] * 4
    score("in")
    measured = raypan("evaluate", "-i", "in", "-a", "out", "--details", "--json")
    assert json.loads(measured.out)["count"] == len(rows)


def test_every_format_gives_the_same_answers_also_in_a_zip_file(score):
    found = []
    for ending in trees.FORMATS:
        table = write(f"a.{ending}", pairs("a", 3))
        packed = write(f"{ending}.zip", trees.zipped({f"x/{table}": table.read_bytes()}))
        for each in table, packed:
            score(each)
            found.append(corpora.read_jsonl("out/answers.jsonl"))
    assert len({row["value"] for row in found[0]}) > 1
    assert found == [found[0]] * len(found)


def test_a_workbook_is_read_as_its_cells_show(score):
    texts = [list(row.values())[1:] for row in pairs("a", 3)]
    sheets = {
        "Notes": [["Checked in May"]],
        "One": [["Our pairs"], [], ["ID", "Text 1", "Text 2"], [7, *texts[0]], ["007", *texts[1]]],
        "Two": [["text2", "text1", "id"], [], [*texts[2], 1.5]],
    }
    log = score(write("a.xlsx", trees.workbook(sheets)))
    assert answered() == ["7", "007", "1.5"]
    assert "a.xlsx: sheet Notes has other columns" in log


@pytest.mark.parametrize("closing", ["", '"', '" he said.'])
def test_a_quotation_mark_in_a_tsv_file_swallows_no_row(closing, tmp_path):
    texts = [['"Come in, she said', "b"], ["c", "d"], [f"Not now{closing}", "f"]]
    lines = "".join(f"{n}\t{one}\t{other}\n" for n, (one, other) in enumerate(texts))
    file = write(tmp_path / "a.tsv", f"id\ttext1\ttext2\n{lines}")
    found = corpora.load("verification", file, tmp_path / "staged", False).read()
    assert {each.id: each.texts for each in found} == {str(n): t for n, t in enumerate(texts)}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "xlsx", "parquet"])
def test_a_misspelt_column_is_refused_with_the_columns(ending, score):
    file = write(f"a.{ending}", [{"Pair_Id": row.pop("id"), **row} for row in pairs("a", 2)])
    failed = score(file, "--column", "id=pairid", status=1)
    assert "id=pairid, but the columns are 'Pair_Id, text1, text2'" in failed
    assert "Did you mean id" in score(file, "--column", "idd=pair_id", status=1)
    score(file, "--column", "id=pair id")
    assert answered() == ["a0", "a1"]


def test_a_column_that_is_not_used_never_matters(score):
    rows = pairs("a", 2)
    cells = "".join(f'{row["id"]},"{row["text1"]}","{row["text2"]}",1,2,?,x\n' for row in rows)
    write("a.csv", f"id,text1,text2,note,Note,same,pair\n{cells}")
    write("a.jsonl", [rows[0] | {"extra": [1], "same": "?"}, rows[1] | {"extra": {"a": 1}}])
    far = pa.array([2**62, 0], pa.timestamp("ms"))
    pq.write_table(pa.Table.from_pylist(rows).append_column("when", far), "a.parquet")
    for name in "a.csv", "a.jsonl", "a.parquet":
        score(name)
        assert answered() == ["a0", "a1"]


def test_a_split_that_does_not_exist_is_refused(score):
    write("in/train/pairs.jsonl", pairs("a", 2))
    corpora.write_documents(Path("documents/easy/train"), 2)
    assert "has no split 'test', only train" in score("in", "--split", "test", status=1)
    failed = score("documents", "--split", "test", model=trained.segmenter(), status=1)
    assert "has no split 'test', only train" in failed
    assert "Warning" not in score("documents", "--split", "train", model=trained.segmenter())
    write("in/test/pairs.jsonl", pairs("b", 1))
    assert "has no split 'tset', only test and train" in score("in", "--split", "tset", status=1)
    score("in", "--split", "test")
    assert answered() == ["b0"]
    assert not_read() == {"train/pairs.jsonl": "is not in the split 'test'"}


_NFC, _NFD = (unicodedata.normalize(form, "Brontë") for form in ("NFC", "NFD"))
_AUTHORS = {
    "folders": ("Ames/1.txt", "Ames/2.txt", "Birch/1.txt"),
    "an-extra-level": ("all/Ames/1.txt", "all/Ames/2.txt", "all/Birch/1.txt"),
    "two-spellings": (f"{_NFC}/1.txt", f"{_NFD}/2.txt", "Zola/1.txt"),
    "stylo": ("Ames_Letters.txt", "Ames_Old_Diary.txt", "Birch_Letters.txt"),
    "not-utf-8": (f"{trees.NOT_UTF8}/1.txt", f"{trees.NOT_UTF8}/2.txt", "zola/1.txt"),
}


@pytest.mark.parametrize("names", _AUTHORS.values(), ids=_AUTHORS)
@pytest.mark.parametrize("packed", [False, True], ids=["folder", "zip"])
def test_texts_by_author_keep_their_authors(names, packed, raypan):
    if packed and not names[0].isprintable():
        names = [os.fsencode(name).decode("cp437") for name in names]
    files = {name: corpora.prose(n // 2, n, 500) for n, name in enumerate(names)}
    files[f"{os.path.dirname(names[0]) or '.'}/scan.pdf"] = "%PDF"
    for name, text in files.items():
        write(f"in/{name}", text)
    given = write("in.zip", trees.zipped(files)) if packed else "in"
    known = corpora.load("verification", given, "staged").known["authors"].to_pylist()
    assert sorted(map(known.count, known)) == [1, 2, 2]
    text = write("a.txt", corpora.prose(0, 9, 500))
    done = raypan("compare", "-m", trained.verifier(), text, given, "--json")
    assert [len(each["texts"]) for each in json.loads(done.out)["candidates"]] == [2, 1]
    assert "scan.pdf is damaged" in done.err


def test_every_command_takes_a_folder_whose_name_is_not_utf_8(tetragram, raypan):
    folder = Path(trees.NOT_UTF8)
    table = write(folder / f"{folder}.csv", pairs("a", 64, labelled=True))
    text = write(folder / f"{folder}.txt", corpora.prose(0, 0))
    model, page = ("-m", folder / "model"), ("--html", folder / f"{folder}.html")
    raypan("calibrate", "-m", tetragram, "-i", table, "-o", model[1], "--local")
    raypan("prepare", "-i", table, "-o", folder / "corpus", "--local")
    raypan("score", *model, "-i", folder / "corpus", "-o", folder / "out", "--local")
    raypan("evaluate", "-i", table, "-a", folder / "out", *page)
    raypan("compare", *model, text, text, *page)
    assert "caf\\xe9.txt" in page[1].read_text()
    assert len(corpora.read_jsonl(folder / "out/answers.jsonl")) == 64


def test_training_takes_stylos_folder_under_any_name(cluster, raypan):
    folder = Path(trees.NOT_UTF8)
    for n in range(48):
        ending = documents.FORMATS[n % 6]
        content = documents.made(ending, [corpora.prose(n // 4, n)])
        write(folder / f"corpus/Writer{n // 4}_Book {n}.{ending}", content)
    write(folder / "corpus/Writer0_Scan.pdf", documents.SCAN)
    raypan("train", "verification/tetragram", f"data.train={folder}/corpus", f"output={folder}/run")
    held_out = json.loads((folder / "run/split.json").read_text())["validation"]["authors"]
    assert len(held_out) > 1 and set(held_out) < {f"Writer{n}" for n in range(12)}
    assert json.loads((folder / "run/metrics.json").read_text())["version"]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "json"])
@pytest.mark.slow
def test_a_packed_line_of_ten_gibibytes_is_refused_under_a_memory_cap(ending, tetragram, tmp_path):
    start = {"jsonl": '{"text1": "', "json": '[{"text1": "', "csv": "text1,text2\na,"}[ending]
    content = gzip.compress(start.encode()) + gzip.compress(b"a" * 2**24) * 640
    file = write(tmp_path / f"a.{ending}.gz", content)
    job = "score", "-m", tetragram, "-i", file, "-o", tmp_path / "out", "--local"
    capped = 'ulimit -d 2000000 && exec "$@"'
    command = ["sh", "-c", capped, "sh", sys.executable, "-m", "raypan", *job, "--max-rejects=9"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "larger than the limit" in line


def test_a_link_loop_gets_one_line(score):
    write("a.csv", pairs("a", 1))
    Path("loop").symlink_to("loop")
    for flag in "-i", "-o", "-m", "--texts":
        (line,) = score("a.csv", flag, "loop", status=1).splitlines()
        assert line.startswith("Error: ") and "loop" in line


def test_a_closed_standard_error_stops_no_job(tetragram, tmp_path):
    write(tmp_path / "in/a.csv", pairs("a", 2))
    write(tmp_path / "in/b.ods", "gives a warning")
    job = "score", "-m", tetragram, "-i", tmp_path / "in", "-o", tmp_path / "out", "--local"
    command = ["sh", "-c", 'exec "$@" 2>&-', "sh", sys.executable, "-m", "raypan", *job]
    (printed,) = subprocess.check_output(command, text=True).splitlines()
    assert printed.startswith("2 ")
    assert len(corpora.read_jsonl(tmp_path / "out/answers.jsonl")) == 2
