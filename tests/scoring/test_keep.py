"""`raypan score --keep`: answers that join to the user's tables."""

import csv
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import corpora

LONG = 2**53 + 1
MINE = {
    "user_id": [LONG, None, -3],
    "at": [datetime(2026, 1, 5, 10, 30), None, datetime(2026, 1, 6)],
    "=note": pa.array(["=1+1", "plain", None], pa.large_string()),
    "tags": [["a"], [], None],
}
KEEP = "--keep", "user_id", "--keep", "at", "--keep", "+note==note", "--keep", "tags"


@pytest.fixture
def score(raypan, tetragram, pairs, tmp_path):
    rows = corpora.read_jsonl(pairs / "pairs.jsonl")[:3]
    texts = {f"text{side + 1}": [row["pair"][side] for row in rows] for side in (0, 1)}
    columns = {"id": [7, 8, 9], **texts, "same": [True, False, True], **MINE}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")

    def run(*flags, given="in.parquet", status=0):
        job = "score", "-m", tetragram, "-i", given, "-o", "out", "--local"
        return raypan(*job, *flags, status=status)

    return run


def test_parquet_has_the_inputs_types_and_pandas_keeps_long_ids(score):
    score("--format", "parquet")
    plain = pq.read_table("out")
    score("--format", "parquet", *KEEP, "--keep", "pair_id=id")
    found, given = pq.read_table("out"), pq.read_table("in.parquet")
    assert found.column_names[4:] == ["user_id", "at", "+note", "tags", "pair_id"]
    assert found.columns == [*plain.columns, *given.select([*MINE, "id"]).columns]
    assert pd.read_parquet("out")["user_id"].tolist() == [LONG, pd.NA, -3]


def test_ray_gives_the_same_table(cluster, score, raypan, tetragram, mlflow_store):
    score("--format", "parquet", *KEEP)
    job = "score", "-m", tetragram, "-i", "in.parquet", "-o", "ray", "--format", "parquet"
    raypan(*job, *KEEP, "--tracking-uri", mlflow_store)
    assert pq.read_table("ray") == pq.read_table("out")


def test_csv_holds_no_formula(score):
    score("--format", "csv", *KEEP)
    with open("out/answers.csv", encoding="utf-8-sig") as file:
        header, first, _, last = (row[4:] for row in csv.reader(file))
    assert header == ["user_id", "at", "'+note", "tags"]
    assert first == [str(LONG), "2026-01-05 10:30:00.000000", "'=1+1", '["a"]']
    assert last[0] == "-3"


def test_pans_lines_get_further_keys(score, tmp_path):
    score(*KEEP)
    first, second, _ = corpora.read_jsonl(tmp_path / "out" / "answers.jsonl")
    assert list(first.values())[-4:] == [LONG, "2026-01-05T10:30:00", "=1+1", ["a"]]
    assert (second["id"], second["user_id"]) == ("8", None)


def test_pairs_of_ids_keep_their_columns(score, tmp_path):
    texts = pq.read_table("in.parquet", columns=["id", "text1"]).rename_columns(["id", "text"])
    pq.write_table(texts, "texts.parquet")
    (tmp_path / "ids.csv").write_text("id1,id2,case\n7,8,11\n9,7,12\n")
    flags = "--texts", "texts.parquet", "--keep", "id1", "--keep", "case", "--format", "parquet"
    score(*flags, given="ids.csv")
    assert pq.read_table("out").select([4, 5]).to_pydict() == {"id1": [7, 9], "case": [11, 12]}


def test_a_prepared_corpus_holds_what_it_was_told_to_keep(score, raypan):
    raypan("prepare", "-i", "in.parquet", "-o", "prepared", "--local", *KEEP)
    score("--format", "parquet", "--keep", "user_id", given="prepared")
    assert pq.read_table("out").select([4]).to_pydict() == {"user_id": MINE["user_id"]}
    score("--format", "parquet", given="prepared")
    assert pq.read_table("out").num_columns == 4
    failed = score("--keep", "same", given="prepared", status=1)
    assert "this prepared corpus has only 'user_id, at, +note, tags'" in failed.err


def test_mistakes_leave_earlier_answers(score, raypan, tmp_path):
    score()
    before = (tmp_path / "out" / "answers.jsonl").read_bytes()
    assert "as in --keep my_ID=ID" in score("--keep", "ID", status=1).err
    assert "--keep user, but the columns are 'id, text1" in score("--keep", "user", status=1).err
    assert (tmp_path / "out" / "answers.jsonl").read_bytes() == before
    documents = corpora.write_documents(tmp_path / "documents", 1)
    job = "score", "-m", "intrinsic", "-i", documents, "-o", "other", "--local", "--keep", "x"
    assert "--keep x, but no table is read from it" in raypan(*job, status=1).err
