"""`raypan forget`."""

import json
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from raypan.scoring.nightly.ledger import Ledger
from raypan.search.watchlist.state import State
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of
from tests import killing
from tests.search import accounts
from tests.search.accounts import firsts, prose
from tests.search.watching import current, published, write

pytestmark = pytest.mark.slow

NEW, KNOWN = "Zoë-new", "banned-zed"


def rows_of(name, writer, pieces):
    return [{"id": f"{name}/{n}", "author": name, "text": prose(writer, n, 130)} for n in pieces]


def contents(folder):
    """Each file's bytes, and a Parquet file's cells too, which it may have compressed."""
    for file in (each for each in Path(folder).rglob("*") if each.is_file()):
        content = file.read_bytes()
        if content.startswith(b"PAR1"):
            content += repr(pq.ParquetFile(file).read().to_pydict()).encode()
        yield file, content


def holders(traces):
    return {file.name for file, content in contents("out") if any(t in content for t in traces)}


@pytest.fixture
def traces(night):
    """Make a data set in which both accounts are everywhere, and return all that is theirs."""
    known = rows_of(KNOWN, 31, [0, 1])
    write("known/b.jsonl", known)
    first = rows_of(NEW, 1, [2, 3]) + accounts.new([2, 31])
    unusable = {"id": "odd-one", "author": NEW, "text": "12 34 " * 100}
    write("in/a.jsonl", [*first, unusable, {"id": NEW, "text": "Named like an author"}])
    write("in/good.jsonl", accounts.new([3]))
    night(status=1)
    night("--max-rejects", 1, "--html", "out/_page.html")
    found = []
    for piece in 4, 3:  # A new post, and an edit.
        state = State.read(Ledger.read(Uri.of("out")))
        for row in (row for t in (state.accounts, state.known) for row in t.read().to_pylist()):
            if row["id"] in (NEW, KNOWN):
                found += (
                    row["code"][-200:],
                    row["sketch"][:16],
                    row["marks"],
                    str(row["key"]).encode(),
                )
        first.append(rows_of(NEW, 1, [piece])[0] | {"text": prose(1, piece + 10, 130)})
        write(f"in/b{piece}.jsonl", first[-1:])
        night("--html", "outside.html", "--date", "2026-01-02")
    for text in (row["text"] for row in first + known if row["author"] in (NEW, KNOWN)):
        found += text[:40].encode(), str(key_of(text)).encode(), np.int64(key_of(text)).tobytes()
    return [*found, b"odd-one", KNOWN.encode(), NEW.encode(), json.dumps(NEW)[1:-1].encode()]


def test_nothing_of_an_account_is_left_and_its_old_rows_do_not_bring_it_back(traces, night, raypan):
    suffixes = {Path(name).suffix for name in holders(traces)}
    assert suffixes == {".parquet", ".rows", ".cells", ".jsonl", ".json", ".html"}
    Path("ids.csv").write_text(f"id\n{KNOWN}\nnobody\n")
    done = raypan("forget", "-o", "out", NEW, "ids.csv", "--json")
    removed = json.loads(done.out)
    assert not holders(traces) and not Path("outside.html").exists()
    assert removed | {"rows": 0, "left_out": 0} == {
        "accounts": 1,
        "known_accounts": 1,
        "posts": 6,
        "rows": 0,
        "matches": 2,
        "rejects": 1,
        "left_out": 0,
        "pages": 2,
        "not_found": ["nobody"],
    }
    assert set(current()) == {("n2", "k2"), ("n3", "k3")} and "'nobody'" in done.err
    assert [row["rank"] for row in published(2) if row["id"] == "n31"] == [1, 2]
    again = raypan("forget", "-o", "out", NEW)
    assert "Nothing to remove" in again.out and not again.err

    shutil.copy("in/b4.jsonl", "in/copy.jsonl")
    for file in Path("in/b3.jsonl"), Path("known/b.jsonl"):
        file.write_text(file.read_text())
    assert night("--html", "out/_page.html")["forgotten"] == 4 and not holders(traces)
    night("--rebuild")
    assert not holders(traces)
    write("in/later.jsonl", rows_of(NEW, 5, [6, 7]))
    night()
    assert (NEW, "k5") in current()


def test_rows_without_ids_stay_forgotten(night, raypan):
    rows = [{"author": f"n{w}", "text": prose(w, n, 130)} for w in (1, 2) for n in (2, 3)]
    write("in/a.jsonl", rows)
    write("in/b.jsonl", [{"text": prose(w, 2, 260)} for w in (3, 4)])
    night()
    raypan("forget", "-o", "out", "n1", "1")
    write("in/a.jsonl", rows[::-1])
    write("in/renamed.jsonl", rows)
    Path("in/b.jsonl").rename("in/c.jsonl")
    assert night()["records"] == 0 and set(current()) == {("n2", "k2"), ("2", "k4")}
    write("in/d.jsonl", [{"author": "n1", "text": prose(6, 2, 260)}])
    night()
    assert firsts(published())["n1"]["candidate"] == "k6"


@pytest.mark.deployment
def test_it_is_safe_to_kill_at_any_change(traces, tmp_path):
    command = "forget", "-o", tmp_path / "out", NEW, KNOWN
    shutil.copytree("out", "before")
    for change in count(1, 3):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        if not killing.dies(command, tmp_path / "out", change):
            break
        assert ("n2", "k2") in current()
        assert not killing.dies(command, tmp_path / "out", 0) and not holders(traces), change
    assert change > 10 and len(published(1)) == 3


def test_it_names_what_it_cannot_do(night, raypan):
    write("in/a.jsonl", accounts.new([1]))
    night()
    Path("out/_notes.txt").write_text("Ask about n1.")
    assert "_notes.txt holds 'n1', and was left" in raypan("forget", "-o", "out", "n1").err
    assert "is not the output of" in raypan("forget", "-o", "in", "n1", status=1).err
    assert "name the accounts" in raypan("forget", "-o", "out", status=1).err
    Path("ids.csv").write_text("user\nk1\n")
    assert "--column" in raypan("forget", "-o", "out", "-i", "ids.csv", status=1).err
    mapped = raypan("forget", "-o", "out", "-i", "ids.csv", "--column", "id=user")
    assert "Removed 1 known account and 2 posts" in mapped.out
