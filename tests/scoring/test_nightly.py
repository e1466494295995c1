import json
import os
import shutil
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pyarrow.dataset as ds
import pytest
from mlflow import MlflowClient

from raypan.core import data_profile
from raypan.core.predictor import Predictor
from raypan.scoring.nightly import drift
from raypan.storage import exclusive_write
from raypan.storage.uri import Uri
from tests import corpora, fitting, killing
from tests.trained import noted

pytestmark = pytest.mark.slow

TEXTS = [corpora.prose(n, 0, 30) for n in range(11)]


def rows(prefix, size):
    return [
        {"id": f"{prefix}{n}", "text1": TEXTS[n % 11], "text2": TEXTS[n % 7]} for n in range(size)
    ]


def published(out):
    out = Uri.of(out)
    if not any(name.startswith("date=") for name in out.files(recursive=True)):
        return []
    table = ds.dataset(out.path, filesystem=out.fs, partitioning="hive").to_table()
    return table.sort_by("batch").to_pylist()


def ids(out):
    return sorted(row["id"] for row in published(out))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('nights')}/mlflow.db"


@pytest.fixture
def command(tetragram, store, tmp_path):
    (tmp_path / "in").mkdir()
    where = "-i", tmp_path / "in", "-o", tmp_path / "out", "--tracking-uri", store
    return "nightly", "-m", tetragram, *where, "--local", "--settle", 0, "--json"


@pytest.fixture
def night(command, raypan):
    return lambda *more, status=0: json.loads(raypan(*command, *more, status=status).out)


def test_each_night_scores_what_is_new_and_catches_up(night, store, tetragram, raypan, tmp_path):
    assert night()["records"] == 0
    file = corpora.write_jsonl(tmp_path / "in/a.jsonl", rows("a", 5))
    first = night("--date", "2026-01-01")
    assert night()["inputs"] == 0
    corpora.write_jsonl(tmp_path / "in/later/b.jsonl", rows("b", 3))
    (tmp_path / "in/c.csv").write_text(f'ID;Text 1;Text 2\n007;"{TEXTS[0]}";"{TEXTS[1]}"\n')
    assert night("--date", "2026-01-04")["records"] == 4
    found = published(tmp_path / "out")
    assert {(row["date"], row["source"], row["id"]) for row in found} == {
        *(("2026-01-01", "a.jsonl", f"a{n}") for n in range(5)),
        *(("2026-01-04", "later/b.jsonl", f"b{n}") for n in range(3)),
        ("2026-01-04", "c.csv", "007"),
    }
    raypan("score", "-m", tetragram, "-i", file, "-o", "once", "--local")
    expected = corpora.read_jsonl(tmp_path / "once/answers.jsonl")
    assert [row["value"] for row in found[:5]] == [row["value"] for row in expected]
    run = MlflowClient(store).get_run(first["run"])
    assert (run.info.status, run.data.metrics["records"]) == ("FINISHED", 5)
    assert run.data.metrics["records_per_second"] > 0


def test_a_changed_table_doubles_no_row(night, tmp_path):
    file, table = tmp_path / "in/a.jsonl", rows("a", 9)
    swapped = table[1] | {"text1": table[8]["text2"], "text2": table[8]["text1"]}
    for content, new in [
        (table[:5], 5),
        (table[:5], 0),  # Written again.
        (table[::-1], 4),
        (table[:2], 0),
        (table, 0),
        ([table[0] | {"topic1": "letters"}, swapped], 2),
        (table, 2),
    ]:
        corpora.write_jsonl(file, content)
        figures = night()
        assert (figures["records"], figures["unchanged"]) == (new, len(content) - new)
    file.rename(tmp_path / "in/renamed.jsonl")
    assert night()["records"] == 0
    assert len(published(tmp_path / "out")) == 13
    assert len(list(tmp_path.glob("out/_nightly/seen/*"))) == 1


def test_files_that_are_still_being_written_wait(night, tmp_path):
    whole = corpora.write_jsonl(tmp_path / "whole.jsonl", rows("a", 4)).read_text()
    for draft in ".a.jsonl", "a.jsonl.part", "_temporary/a.jsonl":
        corpora.write_jsonl(tmp_path / "in" / draft, rows("draft", 1))
    (tmp_path / "in/cut.jsonl").write_text(whole[:-20])
    (tmp_path / "in/cut.parquet").write_bytes(b"PAR1 and no footer")
    with (tmp_path / "in/open.csv").open("w") as writer:
        print("id,text1,text2\nb,a whole text,half a te", end="", file=writer, flush=True)
        figures = night("--max-rejects", 1)
    assert sorted(figures["waiting"]) == ["cut.jsonl", "cut.parquet", "open.csv"]
    assert published(tmp_path / "out") == []
    (tmp_path / "in/cut.jsonl").write_text(whole)
    os.utime(tmp_path / "in/cut.parquet", (0, 0))
    assert list(night(status=1)["failed"]) == ["cut.parquet"]
    assert ids(tmp_path / "out") == ["a0", "a1", "a2", "a3", "b"]


def test_a_file_that_grows_during_the_pause_waits(night, tmp_path):
    line = json.dumps(rows("a", 1)[0] | {"id": None})
    script = (
        f"import time\nwhile True: print({line!r}, file=open('in/a.jsonl', 'a')); time.sleep(0.05)"
    )
    writer = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path)
    try:
        while not (tmp_path / "in/a.jsonl").exists():
            time.sleep(0.01)
        assert night("--settle", 1)["waiting"] == ["a.jsonl"]
    finally:
        writer.kill()
        writer.wait()
    assert night("--settle", 0.2)["records"] > 1


def test_a_bad_table_fails_the_night_and_blocks_no_other(night, store, tmp_path):
    corpora.write_jsonl(tmp_path / "in/good.jsonl", rows("a", 2))
    bad = corpora.write_jsonl(tmp_path / "in/bad.jsonl", [*rows("b", 1), {"id": "b1"}])
    figures = night(status=1)
    assert figures["failed"]["bad.jsonl"].startswith(f"{bad}:2: ")
    assert MlflowClient(store).get_run(figures["run"]).info.status == "FAILED"
    assert ids(tmp_path / "out") == ["a0", "a1"]
    assert night("--max-rejects", 1)["rejects"] == 1
    assert ids(tmp_path / "out") == ["a0", "a1", "b0"]
    (rejects,) = tmp_path.glob("out/_rejects/*")
    assert [row["where"] for row in corpora.read_jsonl(rejects)] == [f"{bad}:2"]


def test_a_night_killed_at_any_moment_does_not_block_the_next(command, night, tmp_path):
    out = tmp_path / "out"
    corpora.write_jsonl(tmp_path / "in/a.jsonl", rows("a", 3))
    night()
    shutil.copytree(out, tmp_path / "before")
    corpora.write_jsonl(tmp_path / "in/b.jsonl", [*rows("b", 2), {"id": "bad"}])
    old, new = ["a0", "a1", "a2"], ["b0", "b1"]
    for change in count(1):
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "before", out)
        if not killing.dies([*command, "--max-rejects", 1], out, change):
            break
        assert ids(out) in (old, old + new)
        night("--max-rejects", 1, "--date", "2030-01-01")
        assert ids(out) == old + new
        assert len(list(out.glob("_rejects/*"))) == 1
        assert not [each for each in out.glob(".scoring/**/*") if each.is_file()]
    assert change > 8


@pytest.mark.parametrize("on_s3", [False, True], ids=["disk", "s3"])
def test_runs_at_once_publish_once(on_s3, request, command, night, tmp_path):
    out = f"{request.getfixturevalue('bucket')}/out" if on_s3 else tmp_path / "out"
    night("-o", out)
    corpora.write_jsonl(tmp_path / "in/a.jsonl", rows("a", 500))
    runs = [killing.start([*command, "-o", out, "--date", f"2026-01-0{n}"]) for n in (1, 2, 3)]
    assert list(map(killing.status, runs)) == [0, 0, 0]
    assert ids(out) == sorted(row["id"] for row in rows("a", 500))


@pytest.mark.parametrize("on_s3", [False, True], ids=["disk", "s3"])
def test_only_the_first_claim_is_granted(on_s3, request, tmp_path):
    file = Uri.of(request.getfixturevalue("bucket") if on_s3 else tmp_path) / "a b" / "claim"
    assert [exclusive_write.create_if_absent(file, body) for body in (b"first", b"second")] == [
        True,
        False,
    ]
    assert file.read() == b"first"


def test_drift_can_raise_an_alert(night, tetragram, raypan, tmp_path):
    file = corpora.write_jsonl(tmp_path / "in/a.jsonl", rows("a", 200))
    raypan("score", "-m", tetragram, "-i", file, "-o", "once", "--local")
    values = [row["value"] for row in corpora.read_jsonl(tmp_path / "once/answers.jsonl")]
    about = {"reference": {"scores": data_profile.histogram(np.array(values))}}
    noted(Predictor.load(Uri.of(tetragram)), **about).save(Uri.of("model"))
    assert night("-m", "model", "--max-drift", 0.25)["drift"] == 0
    copies = [row | {"text2": row["text1"]} for row in rows("b", 200)]
    corpora.write_jsonl(tmp_path / "in/b.jsonl", copies)
    assert night("-m", "model", "--max-drift", 0.25)["drift"] < 0.25  # Only the balance is new.
    too_short = [row | {"text2": "?"} for row in rows("d", 200)]
    corpora.write_jsonl(tmp_path / "in/d.jsonl", too_short)
    assert night("-m", "model", "--max-drift", 0.25, status=3)["drift"] > 1
    assert len(published(tmp_path / "out")) == 600
    few = {"reference": {"scores": data_profile.histogram(np.zeros(20))}}
    shutil.rmtree("model")
    noted(Predictor.load(Uri.of(tetragram)), **few).save(Uri.of("model"))
    corpora.write_jsonl(tmp_path / "in/c.jsonl", rows("c", 200))
    assert night("-m", "model", "--max-drift", 0.25)["drift"] > 1


def test_new_documents_are_scored_for_style_change(night, tmp_path):
    documents = corpora.write_documents(tmp_path / "in/easy", 4)
    corpus = corpora.load("style-change", documents, tmp_path / "staged")
    fitting.fit("style-change/random", corpus).save(Uri.of(tmp_path / "model"))
    assert night("-m", "model")["records"] == 4
    corpora.write_documents(documents, 7)
    assert night("-m", "model")["records"] == 3
    found = {row["id"]: len(row["changes"]) for row in published(tmp_path / "out")}
    assert found == {f"problem-{n}": n % 6 for n in range(1, 8)}


def test_id_pairs_take_their_texts_from_one_table(night, tmp_path):
    texts = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
    file = corpora.write_jsonl(tmp_path / "in/essays.jsonl", texts)
    for name in "a", "b":
        (tmp_path / f"in/{name}.csv").write_text(f"id,id1,id2\n{name},0,1\n")
    night("--texts", file)
    assert ids(tmp_path / "out") == ["a", "b"]


def test_two_inboxes_may_share_an_output(night, tmp_path):
    table = rows("a", 3)
    corpora.write_jsonl(tmp_path / "in/pairs.jsonl", table[:2])
    corpora.write_jsonl(tmp_path / "other/pairs.jsonl", [table[0] | {"text2": TEXTS[9]}, table[2]])
    corpora.write_jsonl(tmp_path / "other/copy.jsonl", table[:2])
    counts = [night("-i", inbox)["records"] for inbox in ("in", "other", "in", "other")]
    assert counts == [2, 2, 0, 0]
    found = published(tmp_path / "out")
    assert len({(row["source"], row["id"]) for row in found}) == len(found) == 4


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_table_that_is_renamed_and_added_to_doubles_no_row(has_ids, night, tmp_path):
    table = [row if has_ids else row | {"id": None} for row in rows("a", 9)]
    file = corpora.write_jsonl(tmp_path / "in/a.jsonl", table[:3])
    night()
    file.unlink()
    corpora.write_jsonl(tmp_path / "in/b.jsonl", table)
    assert night()["records"] == 6
    assert len(set(ids(tmp_path / "out"))) == len(ids(tmp_path / "out")) == 9


def test_changed_texts_bring_back_the_pairs_that_use_them(night, tmp_path):
    texts = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
    file = corpora.write_jsonl(tmp_path / "texts.jsonl", texts)
    (tmp_path / "in/a.csv").write_text("id,id1,id2\na,0,1\nb,0,2\n")
    assert night("--texts", file)["records"] == 2
    corpora.write_jsonl(file, [*texts[:2], texts[2] | {"text": TEXTS[0]}])
    assert [night("--texts", file)["records"] for _ in range(2)] == [1, 0]
    _, before, after = published(tmp_path / "out")
    assert before["id"] == after["id"] == "b" and before["value"] < after["value"]


def test_a_night_names_what_it_does_not_read_and_fails_if_that_is_all(night, tmp_path):
    corpora.write_jsonl(tmp_path / "in/answers.jsonl", rows("a", 2))
    (tmp_path / "in/b.ods").write_text("cells")
    assert list(night()["not_read"]) == ["b.ods"]
    (tmp_path / "in/c.pdf").write_text("pages")
    assert list(night(status=1)["not_read"]) == ["b.ods", "c.pdf"]
    assert night()["records"] == 0
    corpora.write_jsonl(tmp_path / "in/d.jsonl", [{"item": "ink"}])
    assert [list(night(status=1)["failed"]) for _ in range(2)] == [["d.jsonl"]] * 2
    entries = [json.loads(e.read_text()) for e in sorted(tmp_path.glob("out/_nightly/ledger/*"))]
    assert entries[0]["inputs"]["answers.jsonl"]["read"] == ["answers.jsonl"]
    named = [[each["file"] for each in entry["not_read"]] for entry in entries]
    assert named == [["b.ods"], ["c.pdf"], ["d.jsonl"]]


def test_a_model_of_the_other_task_fails_every_night(night, tmp_path):
    corpora.write_documents(tmp_path / "in", 3)
    for _ in range(2):
        assert night(status=1)["records"] == 0


@pytest.mark.parametrize("has_labels", [True, False], ids=["new-model", "model-of-0.1.0"])
def test_drift_ignores_class_balance_and_sees_a_shift(has_labels):
    rng = np.random.default_rng(0)

    def scores(share, shift=0.0):
        labels = (rng.random(2000) < share).astype(int)
        log_odds = rng.normal(np.where(labels, 4.5, -4.5) + shift, 3)  # These are calibrated.
        return labels, 1 / (1 + np.exp(-log_odds))

    labels, values = scores(0.5)
    true = data_profile.histogram(values[labels == 1]) if has_labels else None

    def index(night):
        return drift.drift(data_profile.histogram(night), data_profile.histogram(values), true)

    assert max(index(scores(share)[1]) for share in (0, 0.05, 0.5, 0.95, 1)) < 0.1
    assert index(scores(0.05, shift=4)[1]) > drift.NOTABLE
