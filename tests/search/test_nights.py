"""`raypan nightly --known`."""

import json
import mailbox
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import pyarrow.dataset as ds
import pytest

from raypan.core.calibration import Calibration
from raypan.core.predictor import Predictor
from raypan.search import nightly
from raypan.storage.uri import Uri
from tests import corpora, killing
from tests.search import accounts
from tests.search.accounts import firsts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("searching") / "mlflow.db"


@pytest.fixture
def command(tetragram, store, tmp_path):
    known = corpora.write_jsonl(tmp_path / "known/a.jsonl", accounts.known()).parent
    corpora.write_jsonl(tmp_path / "in/first.jsonl", accounts.new([1, 2, 40]))
    places = "--known", known, "-i", tmp_path / "in", "-o", tmp_path / "out"
    how = "--local", "--settle", 0, "--json", "--tracking-uri", store, "--top", 3
    return "nightly", "-m", tetragram, *places, *how


def published(batch):
    rows = ds.dataset("out", partitioning="hive").to_table().to_pylist()
    return [row for row in rows if row["batch"] == batch]


def test_only_new_texts_are_embedded_until_the_model_changes(command, raypan, tetragram):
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
    assert {name: row["candidate"] for name, row in best.items()} == {
        "n1": "k1",
        "n35": "k35",
        "x": None,
    }
    corpora.write_jsonl(Path("whole.jsonl"), accounts.new([1]) + later)
    raypan(
        "search", "-m", tetragram, "--known", "known", "-i", "whole.jsonl", "-o", "once", "--local"
    )
    assert firsts(corpora.read_jsonl("once/matches.jsonl"))["n1"]["score"] == best["n1"]["score"]

    corpora.write_jsonl(Path("in/third.jsonl"), accounts.new([3]))
    assert night()["embedded"] == 2
    replace(Predictor.load(Uri.of(tetragram)), calibration=Calibration(slope=2)).save(
        Uri.of("other")
    )
    corpora.write_jsonl(Path("in/fourth.jsonl"), accounts.new([4]))
    assert night("-m", "other")["embedded"] == 64
    assert len(list(Path("out/_nightly/vectors").glob("*/known-*"))) == 1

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


def test_nights_with_different_models_at_once_publish_once(command, raypan, tetragram, tmp_path):
    other = replace(Predictor.load(Uri.of(tetragram)), calibration=Calibration(slope=2))
    other.save(Uri.of(tmp_path / "other"))
    raypan(*command)
    corpora.write_jsonl(Path("in/second.jsonl"), accounts.new([3, 4]))
    runs = [killing.start([*command, "-m", each]) for each in (tetragram, tmp_path / "other")]
    assert list(map(killing.status, runs)) == [0, 0]
    assert (len(published(2)), len(published(3))) == (6, 0)


def test_a_killed_night_is_published_once(command, raypan, tmp_path):
    for change in count(1, 2):  # Each attempt goes on from what the last one left.
        if not killing.dies(command, tmp_path / "out", change):
            break
    assert change > 10 and len(ds.dataset("out").to_table()) == 9
    assert firsts(published(1))["n2"]["match"]


def test_a_search_is_kept_apart_from_scores_and_from_its_known_accounts(command, raypan):
    assert "kept apart" in raypan(*command, "--known", "in/first.jsonl", status=1).err
    assert "for scoring" in raypan(*command, "--max-drift", 1, status=1).err
    raypan(*command)
    scoring = [*command[:3], *command[5:-2]]
    assert "holds answers for search" in raypan(*scoring, status=1).err
    assert "needs --known" in raypan(*scoring, "--top", 1, status=1).err


def test_vectors_are_no_longer_called_whole_once_their_removal_begins(tmp_path, monkeypatch):
    kept, remove, removed = Uri.of(tmp_path), Uri.remove, []
    used, *others = (
        kept / f"model-{model * 16}/known-{table * 16}" for model, table in ("00", "01", "10")
    )
    for folder, name in product([used, *others], ["accounts.json", "shard"]):
        (folder / name).write(b"{}")
    monkeypatch.setattr(Uri, "remove", lambda self: (removed.append(self), remove(self)))
    nightly._remove_others(kept, used)
    assert set(removed[:2]) == {folder / "accounts.json" for folder in others}
    assert kept.files(True) == [f"model-{'0' * 16}/{used.name}/{name}" for name in used.files()]
    assert len(used.files()) == 2
