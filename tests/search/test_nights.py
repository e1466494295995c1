"""`raypan nightly --known`."""

import json
import mailbox
import shutil
from itertools import count, product
from pathlib import Path

import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from raypan.scoring.nightly.ledger import Ledger
from raypan.search.watchlist.state import State
from raypan.storage.uri import Uri
from tests import corpora, killing
from tests.search import accounts
from tests.search.accounts import firsts

pytestmark = pytest.mark.slow


@pytest.fixture
def command(tetragram, mlflow_store, tmp_path):
    known = corpora.write_jsonl(tmp_path / "known/a.jsonl", accounts.known()).parent
    corpora.write_jsonl(tmp_path / "in/first.jsonl", accounts.new([1, 2, 40]))
    places = "--known", known, "-i", tmp_path / "in", "-o", tmp_path / "out"
    how = "--local", "--settle", 0, "--json", "--tracking-uri", mlflow_store, "--top", 3
    return "nightly", "-m", tetragram, *places, *how


def published(batch):
    rows = ds.dataset("out", partitioning="hive").to_table().to_pylist()
    return [row for row in rows if row["batch"] == batch]


def test_only_new_texts_are_embedded_until_the_model_changes(
    command, raypan, tetragram, other_model
):
    def night(*more):
        return json.loads(raypan(*command, *more).out)

    assert night()["embedded"] == 66 and night()["inputs"] == 0
    raypan(
        "search",
        "-m",
        tetragram,
        "--known",
        "known",
        "-i",
        "in",
        "-o",
        "once",
        "--local",
        "--top",
        3,
    )
    for row, same in zip(published(1), corpora.read_jsonl("once/matches.jsonl"), strict=True):
        assert same.items() <= row.items() and row["source"] == "first.jsonl"

    later = [*accounts.rows("n", [1], [4]), *accounts.new([35]), {"id": "x", "text": ""}]
    corpora.write_jsonl(Path("in/second.jsonl"), later)
    corpora.write_jsonl(Path("known/b.jsonl"), accounts.known([35]))
    second, best = night(), firsts(published(2))
    assert (second["embedded"], second["known_accounts"], second["left_out"]) == (6, 31, 1)
    assert [best[name]["candidate"] for name in ("n1", "n35", "x")] == ["k1", "k35", None]
    corpora.write_jsonl(Path("whole.jsonl"), accounts.new([1]) + later)
    raypan(
        "search", "-m", tetragram, "--known", "known", "-i", "whole.jsonl", "-o", "once", "--local"
    )
    score = firsts(corpora.read_jsonl("once/matches.jsonl"))["n1"]["score"]
    assert best["n1"]["score"] == pytest.approx(score, rel=0.02)

    corpora.write_jsonl(Path("in/third.jsonl"), accounts.new([3]))
    assert night()["embedded"] == 2
    corpora.write_jsonl(Path("in/fourth.jsonl"), accounts.new([4]))
    assert night("-m", other_model)["embedded"] == 76

    Path("truth.csv").write_text("id,candidate\nn1,k1\nn4,k4\nn40,\n")
    assert json.loads(raypan("evaluate", "-i", "truth.csv", "-a", "out", "--json").out)["mrr"] == 1


def test_a_row_that_is_named_like_an_author_is_a_bad_record(command, raypan):
    def night(*more, status=0):
        return json.loads(raypan(*command, *more, status=status).out)

    def lone(name, writer):
        return {"id": name, "text": accounts.prose(writer, 9, 130)}

    night()
    corpora.write_jsonl(Path("in/clash.jsonl"), [lone("n5", 6), lone("n1", 7)])
    corpora.write_jsonl(Path("in/good.jsonl"), accounts.new([3]))
    failed = night(status=1)["failed"]
    assert list(failed) == ["clash.jsonl"] and "clash.jsonl:2: " in failed["clash.jsonl"]
    assert list(firsts(published(2))) == ["n3"]
    assert night("--max-rejects", 1)["rejects"] == 1
    assert list(firsts(published(3))) == ["n5"]
    corpora.write_jsonl(Path("in/later.jsonl"), accounts.new([5]))
    assert night()["rejects"] == 0
    assert firsts(published(4))["n5"]["candidate"] == "k5"


def test_a_mailbox_in_the_inbox_gives_an_account_for_each_sender(command, raypan):
    raypan(*command)
    box = mailbox.mbox("in/mail.mbox")
    for writer, piece in product((5, 6), (2, 3)):
        box.add(f"From: w{writer}@example.org\n\n{accounts.prose(writer, piece, 130)}\n")
    box.close()
    assert json.loads(raypan(*command).out)["records"] == 4
    best = {name: row["candidate"] for name, row in firsts(published(2)).items()}
    assert best == {"w5@example.org": "k5", "w6@example.org": "k6"}
    assert json.loads(raypan(*command).out)["inputs"] == 0


def test_nights_with_different_models_at_once_publish_once(command, raypan, tetragram, other_model):
    raypan(*command)
    corpora.write_jsonl(Path("in/second.jsonl"), accounts.new([3, 4]))
    runs = [killing.start([*command, "-m", each]) for each in (tetragram, other_model)]
    assert list(map(killing.status, runs)) == [0, 0]
    assert (len(published(2)), len(published(3))) == (6, 0)


def test_a_killed_night_is_published_once(command, raypan, tmp_path):
    for change in count(1, 4):  # Each attempt goes on from what the last one left.
        if not killing.dies(command, tmp_path / "out", change):
            break
    assert change > 10 and len(ds.dataset("out").to_table()) == 9
    assert firsts(published(1))["n2"]["match"]


@pytest.mark.deployment
def test_a_night_that_is_killed_at_any_change_counts_each_post_once(command, raypan, tmp_path):
    def result():
        held = State.read(Ledger.read(Uri.of("out")))
        files = sorted(file.suffix for file in Path("out/_nightly/state").rglob("*.*"))
        tables = ds.dataset("out").to_table(), pq.read_table("out/_current.parquet")
        return (
            [each.to_pylist() for each in (*tables, held.accounts.read())],
            len(held.posts),
            files,
        )

    raypan(*command)
    shutil.copytree("out", "before")
    edit = accounts.new([2])[0] | {"text": accounts.prose(2, 9, 130)}
    corpora.write_jsonl(Path("in/second.jsonl"), [*accounts.rows("n", [1, 3], [4]), edit])
    corpora.write_jsonl(Path("known/b.jsonl"), accounts.known([40]))
    raypan(*command)
    whole = result()
    for change in count(1):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        if not killing.dies(command, tmp_path / "out", change):
            break
        raypan(*command)
        assert result() == whole, change
    assert change > 20


def test_a_search_is_kept_apart_from_scores_and_from_its_known_accounts(command, raypan):
    assert "kept apart" in raypan(*command, "--known", "in/first.jsonl", status=1).err
    assert "for scoring" in raypan(*command, "--max-drift", 1, status=1).err
    raypan(*command)
    scoring = [*command[:3], *command[5:-2]]
    assert "holds answers for search" in raypan(*scoring, status=1).err
    assert "needs --known" in raypan(*scoring, "--top", 1, status=1).err
