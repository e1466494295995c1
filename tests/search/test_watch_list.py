"""`raypan nightly --known` as a watch list: its state, its queue, and its kept columns."""

import json
import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markupsafe import escape

import raypan as package
from raypan.search import nightly
from raypan.search.watchlist import recall
from tests.search import accounts
from tests.search.accounts import firsts, prose
from tests.search.watching import current, published, write

pytestmark = pytest.mark.slow


def post(id_, author, writer, piece):
    return {"id": id_, "author": author, "text": prose(writer, piece, 130)}


def test_old_tables_are_not_read_again_and_may_be_removed(night, tetragram, monkeypatch):
    first, second = accounts.rows("n", [1, 2], [2]), accounts.rows("n", [1, 2], [3])
    write("in/a.jsonl", first)
    night()
    read, given = [], nightly.accounts.build
    monkeypatch.setattr(nightly.accounts, "build", lambda s, b: read.append(s.uri) or given(s, b))
    write("in/b.jsonl", second[:1])
    assert night()["embedded"] == 1 and [each.name for each in read] == ["b.jsonl"]
    shutil.rmtree("in")
    write("in/c.jsonl", first + second)
    assert (lambda n: (n["records"], n["unchanged"], n["embedded"]))(night()) == (1, 3, 1)
    whole = pd.DataFrame(first + second).query("author == 'n2'")
    once = package.load(tetragram).search(whole, Path("known")).iloc[0]
    assert current()["n2", "k2"]["score"] == pytest.approx(once["score"], rel=0.03)
    assert sum(f.stat().st_size for f in Path("out").rglob("*.cells")) < 4000 * 32


@pytest.mark.deployment
def test_an_account_of_one_short_post_a_night_is_searched_once_it_has_enough(night):
    words = prose(3, 5, 130).split()
    for number in range(3):
        text = " ".join(words[40 * number :][: 40 if number else 5])
        write("in/posts.jsonl", [{"id": number, "author": "n3", "text": text}])
        assert night("-m", "default")["left_out"] == 0
    assert "too short so far" in published(1)[0]["reason"] and published(3)[0]["candidate"]


@pytest.mark.parametrize("few", [1024, 2])
def test_a_new_known_account_is_searched_for_among_those_seen_before(few, night, monkeypatch):
    monkeypatch.setattr(recall, "SAMPLE", few)
    monkeypatch.setattr(recall, "ENOUGH_KNOWN", few)
    write("in/a.jsonl", accounts.new([1, 2, 35, 36, 37]))
    night()
    Path("in/a.jsonl").unlink()
    write("known/b.jsonl", accounts.known([35]))
    found = night()
    assert (found["new_known"], found["embedded"], found["records"]) == (1, 2, 0)
    assert current()["n35", "k35"]["first_raised"] == date(2026, 1, 2)
    assert current()["n1", "k1"]["batch"] == 1 and "accounts" not in night()
    write("known/a.jsonl", accounts.known(range(2, 30)))
    night()
    assert ("n1", "k1") not in current() and firsts(published(3))["n1"]["candidate"] != "k1"


def test_an_edit_replaces_its_post_and_an_old_version_does_not_come_back(night):
    old = write(
        "in/z.jsonl",
        [post("p", "a", 1, 2), post("q", "a", 2, 2), {"id": "r", "text": prose(3, 2, 260)}],
    )
    night()
    write("in/b.jsonl", [post("p", "a", 2, 3), {"id": "r", "text": prose(4, 2, 260)}])
    assert night()["edited"] == 2 and "no longer" not in night.said
    assert set(current()) == {("a", "k2"), ("r", "k4")}
    old.write_text(old.read_text())
    assert night()["records"] == 0 and night("--rebuild")["records"] == 0
    assert set(current()) == {("a", "k2"), ("r", "k4")}


def test_an_edit_says_what_it_costs_where_the_other_posts_are_gone(night):
    rows = [
        post(f"{name}{n}", name, w, n + 2)
        for name, w, k in (("a", 1, 12), ("b", 2, 2))
        for n in range(k)
    ]
    write("in/a.jsonl", rows)
    night()
    Path("in/a.jsonl").unlink()
    write("in/b.jsonl", [post("a0", "a", 1, 20), post("b0", "b", 5, 20)])
    night()
    assert "for 1 account, the earlier version" in night.said
    assert "1 account had to be embedded again, without 1 earlier post" in night.said
    best = firsts(published(2))
    assert (best["a"]["candidate"], best["b"]["candidate"]) == ("k1", "k5")
    write("in/a.jsonl", rows)
    assert night()["records"] == 1


@pytest.mark.deployment
def test_another_model_loses_no_post_unless_it_is_told_to(night, other_model):
    write("in/a.jsonl", accounts.new([1]))
    night()
    Path("in/a.jsonl").rename("a.jsonl")
    write("in/b.jsonl", accounts.new([2]))
    night("-m", other_model, status=1)
    assert "no longer has 2 posts" in night.said and set(current()) == {("n1", "k1")}
    assert night("-m", other_model, "--rebuild")["seen_accounts"] == 1
    assert set(current()) == {("n2", "k2")}


def test_the_current_matches_join_in_pandas_polars_and_duckdb(night):
    import duckdb
    import polars

    def table(name, rows, **more):
        Path(name).parent.mkdir(exist_ok=True)
        own = [row | {"user_id": 2**60 + int(row["author"][1:])} | more for row in rows]
        pq.write_table(pa.Table.from_pylist(own), name)

    Path("known/a.jsonl").unlink()
    table("known/a.parquet", accounts.known(), why="spam")
    table("in/date=1/a.parquet", accounts.rows("n", [1, 2], [2]) + accounts.rows("k", [3], [2]))
    night()
    table("in/date=2/a.parquet", accounts.rows("n", [1, 2], [3]))
    assert "--keep nothing, but" in (night("--keep", "nothing", status=1), night.said)[1]
    night(*(keep := ("--keep", "user_id", "--keep", "why")))
    assert not [row for row in published() if row["id"] == row["candidate"]]
    file, columns = "out/_current.parquet", ["id", "user_id", "candidate_user_id", "candidate_why"]
    expected = [[f"n{n}", 2**60 + n, 2**60 + n, "spam"] for n in (1, 2)]
    for rows in (
        pd.read_parquet(file)[columns].values.tolist(),
        polars.read_parquet(file)[columns].rows(),
        duckdb.sql(f"select {', '.join(columns)} from '{file}'").fetchall(),
    ):
        assert sorted(list(row) for row in rows if row[0] != "k3") == expected
    assert pq.read_table("out").schema.field("user_id").type == pa.int64()
    table("in/date=3/a.parquet", accounts.new([4]), user_id="four")
    assert "it has been int64" in night(*keep, status=1)["failed"]["date=3/a.parquet"]
    assert "has a column date" in (night("--keep", "date", status=1), night.said)[1]


def test_a_queue_has_each_match_from_its_first_night_until_it_is_cleared(night):
    write("in/a.jsonl", accounts.new([1, 2]))
    assert night("--html", "page.html")["raised"] == 2
    write("in/b.jsonl", accounts.rows("n", [1, 2], [4]) + accounts.new([3]))
    assert night("--html", "page.html")["raised"] == 1
    page = Path("page.html").read_text()
    assert all(str(escape(prose(3, n, 130))) in page for n in (0, 2)) and ">n1<" not in page
    days = {pair[0]: row["first_raised"].day for pair, row in current().items()}
    assert days == {"n1": 1, "n2": 1, "n3": 2}
    Path("cleared.csv").write_text("id,candidate\nn1,k1\nn2,k22\n")
    assert night("--cleared", "cleared.csv")["cleared"] == 1 and "'n2' with 'k22'" in night.said
    assert "accounts" not in night("--cleared", "cleared.csv")
    write("in/c.jsonl", accounts.rows("n", [1], [5]))
    assert night()["flagged"] == 0 and set(current()) == {("n2", "k2"), ("n3", "k3")}
    assert "cleared" in firsts(published(4))["n1"]["reason"]


def test_the_ledger_and_the_run_record_the_data_sets_and_the_threshold(night, mlflow_store):
    import mlflow

    write("in/a.jsonl", accounts.new([1]))
    found, entry = night(), json.loads(Path("out/_nightly/ledger/00000001.json").read_text())
    run = mlflow.MlflowClient(mlflow_store).get_run(found["run"])
    logged = {each.tags[0].value: each.dataset.digest for each in run.inputs.dataset_inputs}
    assert logged == {role: each["fingerprint"] for role, each in entry["datasets"].items()}
    assert {role: each["rows"] for role, each in entry["datasets"].items()} == {
        "input": 2,
        "known": 60,
    }
    assert run.data.metrics["threshold"] == entry["search"]["threshold"] == found["threshold"]


def test_scores_of_pairs_keep_a_column_from_the_night_that_it_is_named(raypan, night, tetragram):
    rows = [
        {"id": n, "text1": prose(n, 0), "text2": prose(n, 1), "case": 2**60 + n} for n in (1, 2)
    ]
    command = [*night.command[:3], *night.command[5:-2]]
    write("in/a.jsonl", rows[:1])
    raypan(*command)
    write("in/a.jsonl", rows)
    raypan(*command, "--keep", "case")
    assert pd.read_parquet("out")["case"].fillna(0).tolist() == [0, 2**60 + 2]


@pytest.mark.deployment
def test_a_watch_list_on_ray(night, cluster, monkeypatch):
    monkeypatch.setattr(recall, "SAMPLE", 1)
    write("in/a.jsonl", [row | {"n": 1} for row in accounts.new([1, 2, 35])])
    night("--keep", "n")
    night.command = tuple(each for each in night.command if each != "--local")
    write("in/b.jsonl", [*accounts.rows("n", [1], [4]), post("n2-2", "n2", 2, 9)])
    write("known/b.jsonl", accounts.known([35]))
    night("--keep", "n", "--html", "page.html")
    assert {pair: row["n"] for pair, row in current().items()} == {
        (f"n{n}", f"k{n}"): 1 for n in (1, 2, 35)
    }
    assert ">n35<" in Path("page.html").read_text()
