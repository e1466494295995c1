"""`raypan search`, `raypan embed` and `raypan evaluate`, as a user runs them."""

import csv
import json
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from raypan import TrainedModel
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora, fitting, killing, trained
from tests.evaluation.test_pages import HOSTILE, browser, opened  # noqa: F401
from tests.search import accounts
from tests.search.accounts import firsts, prose

pytestmark = pytest.mark.slow


@pytest.fixture
def search(raypan, tetragram):
    def run(new, known=None, *more, model=tetragram, out="out", status=0):
        line = ["-i", corpora.write_jsonl(Path("new.jsonl"), new), "-o", out, "--local", *more]
        if known is not None:
            line += "--known", corpora.write_jsonl(Path("known.jsonl"), known)
        done = raypan("search", *(["-m", model] if model else []), *line, status=status)
        file = Path(out, "matches.jsonl")
        done.rows = corpora.read_jsonl(file) if file.exists() else None
        return done

    return run


def manifest(out="out"):
    return json.loads(Path(out, "_manifest.json").read_text())


def test_each_new_account_gets_its_best_known_ones(search, raypan):
    done = search(accounts.new(), accounts.known(), "--top", 8)
    assert [(row["id"], row["rank"]) for row in done.rows] == [
        (f"n{n}", rank) for n in range(20, 36) for rank in range(1, 9)
    ]
    assert list(done.rows[0]) == ["id", "rank", "candidate", "score", "match"]
    assert all(row["match"] == (row["score"] > manifest()["threshold"]) for row in done.rows)
    best = firsts(done.rows)
    assert all(
        best[f"n{n}"]["candidate"] == f"k{n}" and best[f"n{n}"]["match"] for n in range(20, 30)
    )
    assert sum(best[f"n{n}"]["match"] for n in range(30, 36)) <= 1
    assert sorted(each.name for each in Path("out").iterdir()) == [
        "_manifest.json",
        "matches.jsonl",
    ]
    line = "search", "-m", manifest()["model_version"], "--known", "known.jsonl", "-i", "new.jsonl"
    assert "Nothing to do" in raypan(*line, "-o", "out", "--local", "--top", 8).err
    assert len(search(accounts.new(), accounts.known(), "--top", 2).rows) == 32


def test_names_and_order_change_no_score(search):
    plain = search(accounts.new(), accounts.known()).rows
    new, known = (
        [{"text": row["text"], "author": row["author"][::-1]} for row in reversed(rows)]
        for rows in (accounts.new(), accounts.known())
    )
    other = {(r["id"][::-1], r["candidate"][::-1]): r for r in search(new, known).rows}
    for row in plain:
        same = other[row["id"], row["candidate"]]
        assert (same["score"], same["match"]) == (
            pytest.approx(row["score"], abs=2e-4),
            row["match"],
        )


def test_without_known_accounts_it_finds_duplicates(search):
    rows = search(accounts.known() + accounts.new(range(4))).rows
    assert all(row["id"] != row["candidate"] for row in rows)
    flagged = {(row["id"], row["candidate"]) for row in rows if row["match"]}
    wanted = {(f"{a}{n}", f"{b}{n}") for n in range(4) for a, b in ("kn", "nk")}
    assert wanted <= flagged and len(flagged) <= len(wanted) + 6


@pytest.mark.parametrize("model", ["tetragram", pytest.param("default", marks=pytest.mark.slow)])
def test_copies_and_refused_texts_are_no_match_and_say_why(model, search, tetragram):
    new = [
        *accounts.new(range(20, 23)),
        *({**row, "id": f"c{row['id']}", "author": "copy"} for row in accounts.known([3])),
        {"id": "q", "author": "quoter", "text": f"{prose(50, 0, 40)} {prose(4, 0, 130).upper()}"},
        {"id": "blank", "author": "silent", "text": " "},
        {"id": "also blank", "author": "n20", "text": ""},
    ]
    known = [*accounts.known(), {"id": "z", "author": "mute", "text": " "}]
    done = search(new, known, model=tetragram if model == "tetragram" else None)
    best = firsts(done.rows)
    for name, source in ("copy", "k3"), ("quoter", "k4"):
        assert best[name]["candidate"] == source and "share passages" in best[name]["reason"]
    assert best["silent"]["candidate"] is None and "'blank'" in best["silent"]["reason"]
    assert not any(best[name]["match"] for name in ("copy", "quoter", "silent"))
    assert best["n20"]["candidate"] == "k20"
    assert all(row["candidate"] != "mute" for row in done.rows)
    left = {(row["table"], row["id"]) for row in corpora.read_jsonl("out/_left_out.jsonl")}
    assert left == {("input", "blank"), ("input", "also blank"), ("known", "z")}
    assert "share passages" in done.err and "_left_out.jsonl" in done.err


@pytest.mark.slow
def test_short_texts_are_joined_and_strange_ones_do_not_match(search):
    def in_nonsense(name, seed):
        words = np.random.default_rng(seed).choice(["zork", "quux", "blip", "xyzzy", "plugh"], 300)
        return {"id": name, "author": name, "text": " ".join(words)}

    new = [*accounts.rows("n", [1], range(2, 22), words=25), in_nonsense("odd", 0)]
    done = search(new, [*accounts.known(), in_nonsense("odder", 1)], model=trained.verifier())
    best = firsts(done.rows)
    assert (best["n1"]["candidate"], best["n1"]["match"]) == ("k1", True)
    assert (best["odd"]["candidate"], best["odd"]["match"]) == ("odder", False)
    assert "far from" in best["odd"]["reason"] and not manifest()["left_out"]


def test_too_few_accounts_are_ranked_and_not_flagged(search):
    done = search(accounts.new([1, 9]), accounts.known(range(3)))
    assert len(done.rows) == 6 and firsts(done.rows)["n1"]["candidate"] == "k1"
    assert not any(row["match"] for row in done.rows) and "at least 20" in done.err
    (row,) = search(accounts.new([1])).rows
    assert row["candidate"] is None and "no other account" in row["reason"]


def test_tables_as_users_save_them_and_every_format(search, raypan, tetragram):
    new = [row | {"author": f"={row['author']}"} for row in accounts.new()]
    expected = search(new, accounts.known()).rows
    Path("known").mkdir()
    pd.DataFrame(accounts.known(range(12))).to_parquet("known/a.parquet")
    corpora.write_jsonl(Path("known/b.jsonl"), accounts.known(range(12, 30)))
    Path("known/notes.xyz").write_text("mine")
    frame = pd.DataFrame(new).set_axis(["ID", "User Name", "Text"], axis=1)
    frame.to_csv("new.csv", sep=";", index=False, encoding="utf-8-sig")
    truth = [{"id": f"=n{n}", "candidate": f"k{n}" * (n < 30)} for n in range(20, 36)]
    corpora.write_jsonl(Path("truth.jsonl"), truth)
    measured = raypan("evaluate", "-i", "truth.jsonl", "-a", "out", "--json").out
    line = "-m", tetragram, "--known", "known", "-i", "new.csv", "--column", "author=User Name"
    for form in "csv", "parquet":
        assert "notes.xyz" in raypan("search", *line, "-o", "out", "--local", "--format", form).err
        assert raypan("evaluate", "-i", "truth.jsonl", "-a", "out", "--json").out == measured
        if form == "csv":
            first = next(
                csv.DictReader(Path("out/matches.csv").read_text("utf-8-sig").splitlines())
            )
            assert first["id"] == "'=n20"
    assert pq.read_table("out/matches.parquet").drop_columns("reason").to_pylist() == expected


def test_bad_rows_stop_the_job_or_are_listed(search):
    new, known = (
        [*accounts.new(), {"id": "x", "author": "n20"}],
        [*accounts.known(), {"id": "y", "text": 3}],
    )
    assert "new.jsonl:33" in search(new, known, status=1).err
    assert "known.jsonl:61" in search(new, known, "--max-rejects", 1, status=1).err
    assert not list(Path("out").iterdir())
    search(new, known, "--max-rejects", 2)
    assert [Path(row["where"]).name for row in corpora.read_jsonl("out/_rejects.jsonl")] == [
        "new.jsonl:33",
        "known.jsonl:61",
    ]
    assert (manifest()["records"], manifest()["input_records"]) == (92, 94)


def test_mistakes_get_one_line(search, raypan, tetragram, pairs):
    corpus = corpora.load("verification", pairs, Path("staged"))
    fitting.fit("verification/compression", corpus.subset(np.arange(160) < 20)).save(
        Uri.of("joint")
    )
    new, mute = accounts.new([1]), [{"text": ""}]
    search(new)
    for words, done in {
        "reads whole pairs": search(new, model="joint", status=1),
        "reads whole documents": search(new, model=trained.segmenter(), status=1),
        "but needs text": search([{"body": "a"}], status=1),
        "but the columns are": search([{"text": "a"}], None, "--column", "author=user", status=1),
        "from 1 to 1,000": search(new, None, "--top", 1001, status=1),
        "holds no texts": search(new, [], status=1),
        "none of their texts": search(new, mute, status=1),
        "new.jsonl:3: has no author": search([*new, {"id": "n1", "text": "a"}], status=1),
    }.items():
        assert words in done.err.partition("Error: ")[2]
    done = raypan("embed", "-m", tetragram, "-i", "new.jsonl", "-o", "out", "--local", status=1)
    assert "holds the result of `raypan search`" in done.err and manifest()["command"] == "search"


def test_embed_gives_each_account_the_vector_that_python_gives(raypan, tetragram):
    rows = [*accounts.known(range(3)), {"id": "lone", "text": prose(7, 0)}, {"id": "x", "text": ""}]
    corpora.write_jsonl(Path("in.jsonl"), rows)
    assert (
        "4 vectors"
        in raypan("embed", "-m", tetragram, "-i", "in.jsonl", "-o", "out", "--local").out
    )
    table = pq.read_table("out/vectors.parquet").to_pandas()
    assert table["id"].tolist() == ["k0", "k1", "k2", "lone"]
    predictor, vectors = Predictor.load(Uri.of(tetragram)), np.stack(table["vector"])
    own = predictor.model.embed(predictor.model.encode_texts([prose(7, 0)]))[0]
    assert vectors[3] == pytest.approx(own / np.linalg.norm(own), abs=1e-6)
    assert TrainedModel(predictor).embed(prose(7, 0)) == pytest.approx(vectors[3])
    assert np.stack(TrainedModel(predictor).embed(pd.DataFrame(rows))["vector"]) == pytest.approx(
        vectors
    )
    matrix = TrainedModel(predictor).embed(["", prose(7, 0), prose(7, 0)])
    assert np.isnan(matrix[0]).all() and matrix[1:] == pytest.approx(vectors[[3, 3]])


def test_python_searches_as_the_command_does(search, tetragram):
    expected, predictor = (
        search(accounts.new(), accounts.known()).rows,
        Predictor.load(Uri.of(tetragram)),
    )
    known = {f"k{n}": [row["text"] for row in accounts.known([n])] for n in range(30)}
    frame = TrainedModel(predictor).search(pd.DataFrame(accounts.new()), known, 10, 0.05)
    assert frame.drop(columns="reason").to_dict("records") == expected
    assert frame.attrs["threshold"] == manifest()["threshold"]
    for new, words in (
        (pd.DataFrame({"text": ["a", None]}), "^new, row 2"),
        ([], "^new: holds no"),
        (3, "a list"),
    ):
        with pytest.raises(UserError, match=words):
            TrainedModel(predictor).search(new, known, 10, 0.05)


def test_evaluate_counts_by_hand(raypan):
    def rows(id_, *candidates):
        return [
            {"id": id_, "rank": rank, "candidate": name, "score": score, "match": score > 4}
            for rank, (name, score) in enumerate(candidates, 1)
        ]

    found = [
        *rows("a", ("A", 6), ("B", 1)),
        *rows("b", ("A", 5), ("B", 2)),
        *rows("c", ("A", 3.5), ("B", 1)),
        *rows("x", ("A", 4.5), ("B", 1)),
        *rows("y", ("B", 3), ("A", 1)),
        *rows("unlabelled", ("B", 9), ("A", 1)),
    ]
    corpora.write_jsonl(Path("matches.jsonl"), found)
    Path("truth.csv").write_text("id,candidate\na,A\nb,B\nc,A\nlost,B\nx,\ny,\n")
    line = "evaluate", "-i", "truth.csv", "-a", "matches.jsonl"
    done = raypan(*line, "--json")
    assert json.loads(done.out) == {
        "accounts": 4,
        "strangers": 2,
        "top": 2,
        "false_alarms": 0.05,
        "recall_at_1": 0.5,
        "recall_at_8": 0.75,
        "mrr": 0.625,
        "found": 0.25,
        "flagged_right": 0.25,
        "flagged_wrong": 0.25,
        "flagged_strangers": 0.5,
    }
    assert "not in the truth" in done.err and "were not searched" in done.err
    assert json.loads(raypan(*line, "--json", "--false-alarms", 0.5).out)["found"] == 0.5
    assert "Mean reciprocal rank" in raypan(*line).out


@pytest.mark.slow
def test_the_page_shows_pairs_side_by_side(search, opened):  # noqa: F811
    new = [
        {**row, "author": HOSTILE + row["author"], "text": f"{HOSTILE[:40]} {row['text']}"}
        for row in accounts.new(range(20, 23))
    ]
    new.append({"id": "c", "author": "copy", "text": prose(3, 0, 130)})
    search(new, accounts.known(), "--html", "page.html")
    page = opened("page.html")
    assert "a lead, not proof" in page.inner_text("body")
    assert page.locator("details[open]").count() == 1
    texts = page.locator("details[open] .text").all_inner_texts()
    assert len(texts) == 4 and texts[0].startswith(HOSTILE[:40])
    assert page.locator("details", has_text="share passages").locator("mark").count() == 2


@pytest.mark.slow
def test_a_kill_at_any_moment_changes_no_result(search, raypan, tetragram, tmp_path):
    expected = search(accounts.new(), accounts.known()).rows
    out = tmp_path / "killed"
    tables = "--known", tmp_path / "known.jsonl", "-i", tmp_path / "new.jsonl"
    line = "search", "-m", tetragram, *tables, "-o", out, "--local"
    for change in count(2, 6):
        shutil.rmtree(out, ignore_errors=True)
        if not killing.dies(line, out, change):
            break
        was_embedded = any(out.glob(".scoring/*/known-*/0*.parquet"))
        assert not (out / "_manifest.json").exists() or (out / "matches.jsonl").exists()
        done = raypan(*line)
        assert corpora.read_jsonl(out / "matches.jsonl") == expected
        assert not (was_embedded and "Embedded" in done.err) and not (out / ".scoring").exists()
    assert change > 20


def test_a_submitted_job_gives_what_a_local_one_does(submit, search, tetragram, tmp_path):
    expected = search(accounts.new(), accounts.known()).rows
    tables = "--known", tmp_path / "known.jsonl", "-i", tmp_path / "new.jsonl"
    more = "--tracking-uri", tmp_path / "mlflow.db", "--html", tmp_path / "page.html"
    submit("jobs/search.py", "-m", tetragram, *tables, "-o", tmp_path / "on-ray", *more)
    assert corpora.read_jsonl(tmp_path / "on-ray/matches.jsonl") == [
        row | {"score": pytest.approx(row["score"], abs=2e-4)} for row in expected
    ]
    assert "k20" in (tmp_path / "page.html").read_text()
