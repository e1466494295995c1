"""`model.index`, and what Python's `embed` and `search` share with it."""

import json
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypan import UserError, load
from raypan.search import accounts as shards
from raypan.search import index as indexes
from raypan.search import index_file, known, summaries
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from tests.search import accounts
from tests.search.accounts import firsts, prose
from tests.search.watching import write

KNOWN, NEW = pd.DataFrame(accounts.known()), pd.DataFrame(accounts.new(range(24, 32)))


@pytest.fixture(scope="module")
def model(tetragram):
    return load(tetragram)


def assert_same(found, expected, tolerance=2e-4):
    pd.testing.assert_frame_equal(found, expected, atol=tolerance)


def best(frame):
    return {name: row["candidate"] for name, row in firsts(frame.to_dict("records")).items()}


def test_an_index_gives_what_a_search_does_and_writes_no_file(model, monkeypatch):
    monkeypatch.setattr(Uri, "writing", None)
    monkeypatch.setattr(tempfile, "mkdtemp", None)
    index, expected = model.index(KNOWN), model.search(NEW, KNOWN)
    assert_same(found := index.search(NEW), expected)
    assert found.attrs == expected.attrs and len(model.embed(KNOWN)) == len(index) == 30
    assert_same(model.search(NEW, index), expected)
    assert_same(index.search(), model.search(KNOWN))


@pytest.mark.parametrize("seed", range(2))
def test_adding_and_removing_end_as_one_index_of_the_rest(seed, model, tmp_path):
    rng = seeded_rng("changes", seed)
    rows = KNOWN.take(rng.permutation(len(KNOWN)))
    index = model.index().add(rows[:25]).add(rows[20:45]).remove("k3")
    index.save(tmp_path / "index")
    index = model.index(str(tmp_path / "index")).add(rows[45:]).add(rows[40:]).remove(["k3", "k4"])
    rest = KNOWN[~KNOWN["author"].isin(["k3", "k4"])]
    assert sorted(index.ids) == sorted(set(rest["author"])) and "k3" not in index and "k5" in index
    assert_same(index.search(NEW[:8], top=1), model.search(NEW[:8], rest, top=1), 0.05)


def test_rows_without_names_go_on_counting(model):
    texts = list(KNOWN["text"][:4])
    assert model.index(texts[:2]).add(texts[2:]).remove(np.int64(1)).ids == ["2", "3", "4"]


def test_many_accounts_keep_their_fit_through_changes_and_a_save(model, tmp_path, monkeypatch):
    for module in known, indexes, index_file:
        monkeypatch.setattr(module, "MANY", 25)
    monkeypatch.setattr(known, "_FEW_QUERIES", 0)
    monkeypatch.setattr(known.KnownAccounts, "warm_up", lambda self: self.fit)
    monkeypatch.setattr(shards, "SAMPLE", 24)
    index = model.index(KNOWN[:-2])
    monkeypatch.setattr(known.Fit, "of", None)
    monkeypatch.setattr(known, "ENOUGH_KNOWN", 0)
    found = index.add(KNOWN[-2:]).remove("k25").search(NEW)
    assert {f"n{n}": f"k{n}" for n in (24, 26, 27, 28, 29)}.items() <= best(found).items()
    assert "k25" not in set(found["candidate"])
    index.save(tmp_path / "index")
    assert_same(again := model.index(tmp_path / "index").search(NEW), found)
    assert again.attrs["threshold"] == found.attrs["threshold"]


def test_an_edit_needs_all_the_rows_of_its_account(model, caplog):
    edited = KNOWN.copy()
    edited.loc[edited["id"] == "k0-0", "text"] = prose(31, 0, 130)
    index = model.index(KNOWN)
    with pytest.raises(UserError, match="row 'k0-0' edits a post of 'k0'"):
        index.add(edited[:1])
    assert_same(index.search(NEW), model.search(NEW, KNOWN))
    assert_same(index.add(edited[:2]).search(NEW), model.search(NEW, edited))
    assert "replaced 1 post" in caplog.text


def test_a_saved_index_is_small_and_holds_no_text_or_removed_account(tmp_path):
    index = load().index({f"user-{n}": [prose(n, 0), prose(n, 1)] for n in range(24)})
    index.remove("user-7").save(tmp_path)
    (file,) = tmp_path.iterdir()
    table = pq.read_table(file)
    assert file.stat().st_size < 4000 * len(table) == 4000 * 23
    assert "user-7" not in table["id"].to_pylist() and prose(0, 0)[:40] not in str(
        table.to_pydict()
    )


def test_mistakes_with_an_index_get_one_line(model, tmp_path, caplog):
    index, notes = model.index(KNOWN[:4]), tmp_path / "mine/notes.txt"
    index.save(saved := tmp_path / "index")
    index.save(saved)
    Uri.of(notes).write(b"mine")
    content = bytearray((saved / index_file.FILE).read_bytes())
    content[2000] ^= 1
    Uri.of(tmp_path / "broken" / index_file.FILE).write(bytes(content))
    for words, call in {
        "exists already, with notes.txt": lambda: index.save(notes.parent),
        "is not a folder": lambda: index.save(notes),
        "another model": lambda: load().index(saved),
        "its own `search`": lambda: load().search(NEW, index),
        "damaged": lambda: model.index(tmp_path / "broken"),
        "names a path": lambda: model.index("Dear all,\nhello"),
        "Give texts in a list": lambda: index.add(prose(0, 0, 130).replace("\n", " ")),
        "is empty": lambda: model.index().search(NEW),
        "without the column day": lambda: model.index(saved, keep="day"),
        "no table has the column day": lambda: model.index(KNOWN, keep="day"),
        "has a column score already": lambda: model.search(NEW, KNOWN, keep="score"),
        "from 1 to 1,000": lambda: index.search(NEW, top=0),
    }.items():
        with pytest.raises(UserError, match=words):
            call()
    assert len(index.remove("nobody")) == 2 and "'nobody'" in caplog.text
    assert notes.read_text() == "mine"


def test_an_account_is_never_its_own_candidate(model):
    again = pd.DataFrame(accounts.rows("k", [1], (2, 3)))
    for found in model.search(again, KNOWN, top=50), model.index(KNOWN).search(again, top=50):
        assert len(found) == 29 and "k1" not in set(found["candidate"])
        assert "never its own candidate" in found.attrs["warnings"][0]
    assert best(model.search([prose(0, 2, 130)], list(KNOWN["text"][::2]))) == {"1": "1"}


def test_a_copied_post_shows_in_an_account_of_any_size(model):
    posts = [(str(n), prose(1, n, 130)) for n in range(150)]
    others = [[posts[n]] for n in range(5)] + [[("own", prose(1, 200, 130))]]
    table = summaries.summarise(model.predictor, [posts, *others])
    assert summaries.shared(table.take([0] * 6), table[1:]).tolist() == [1] * 5 + [0]


def test_kept_columns_edits_and_own_names_in_the_commands(model, tetragram, raypan):
    def table(frame, **more):
        users = [2**60 + int(name[1:]) for name in frame["author"]]
        return pa.Table.from_pandas(frame.assign(user_id=users, **more), preserve_index=False)

    old = NEW[:1].assign(text="A first draft, which was edited. " * 30)
    new = pd.concat([NEW, KNOWN[:2], pd.DataFrame([{"id": "x", "author": "n99", "text": ""}])])
    days = [date(2026, 1, 1 + (n == 1)) for n in range(len(new))]
    Path("new").mkdir()
    pq.write_table(table(old, weight=date(2025, 1, 1)), "new/1.parquet")
    pq.write_table(table(new, weight=days), "new/2.parquet")
    pq.write_table(table(KNOWN, cause="spam"), "known.parquet")
    line = "-m", tetragram, "-i", "new", "--local", "--keep", "user_id", "--keep", "weight"
    more = "--known", "known.parquet", "--keep", "cause", "--format", "parquet", "--json"
    done = raypan("search", *line, *more, "-o", "out", "--html", "page.html")
    found, manifest = pq.read_table("out/matches.parquet"), json.loads(done.out)
    assert {each.name: each.type for each in list(found.schema)[6:]} == {
        "user_id": pa.int64(),
        "weight": pa.date32(),
        "candidate_user_id": pa.int64(),
        "candidate_cause": pq.read_schema("known.parquet").field("cause").type,
    }
    for row in found.to_pylist():
        assert row["user_id"] == 2**60 + int(row["id"][1:]) and row["id"] != row["candidate"]
        assert row["candidate_user_id"] == (row["candidate"] and 2**60 + int(row["candidate"][1:]))
    assert found["weight"][0].as_py() == date(2026, 1, 2)
    assert [manifest[key] for key in ("edited", "also_known")] == [1, 1]
    assert "1 account differ in weight" in done.err and "draft" not in Path("page.html").read_text()
    keep, given = ["user_id", "weight", "cause"], table(new, weight=days)
    index = model.index(Path("known.parquet"), keep=keep[::2])
    for frame in (
        model.search(given, Path("known.parquet"), keep=keep),
        index.search(given, keep=keep[:2]),
    ):
        assert_same(frame, pd.read_parquet("out/matches.parquet"))
    raypan("embed", *line, "-o", "vectors")
    vectors, expected = (
        pd.read_parquet("vectors/vectors.parquet"),
        model.embed(given, keep=keep[:2]),
    )
    assert_same(vectors.drop(columns="vector"), expected.drop(columns="vector"))
    assert np.stack(vectors["vector"]) == pytest.approx(np.stack(expected["vector"]), abs=1e-6)


def test_a_nights_output_opens_as_an_index_of_its_known_accounts(night, model, raypan):
    write("in/monday.jsonl", NEW.to_dict("records"))
    night("--keep", "name=author")
    index, expected = model.index("out"), model.index(KNOWN, keep="name=author")
    assert_same(index.search(NEW), expected.search(NEW))
    assert_same(model.search(NEW, Path("out")), expected.search(NEW))
    more = pd.DataFrame(accounts.rows("k", [24], [4]))
    assert_same(index.add(more).add(more).search(NEW), expected.add(more).search(NEW))
    raypan("forget", "-o", "out", "k24")
    assert "k24" not in model.index("out") and len(model.index("out")) == 29
