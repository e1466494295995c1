import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count

import psutil
import pytest

from raypan.corpus import scanner
from raypan.corpus.reading import slices, tables
from raypan.scoring import shards
from raypan.storage import lines, uri
from raypan.storage.uri import Uri
from tests import corpora, fitting, killing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def coin(tmp_path_factory):
    """A style-change model, and 300 documents: two shards."""
    folder = tmp_path_factory.mktemp("coin")
    documents = corpora.write_documents(folder / "documents", 300, words=4)
    corpus = corpora.load("style-change", documents, folder / "staged")
    fitting.fit("style-change/random", corpus).save(Uri.of(folder / "model"))
    return folder / "model", documents


@pytest.fixture(scope="module")
def other(pairs, tmp_path_factory):
    """A verifier that is not `tetragram`, and reads its pairs 1,024 at a time."""
    folder = tmp_path_factory.mktemp("other")
    corpus = corpora.load("verification", pairs, folder / "staged")
    fitting.fit("verification/compression", corpus, "model.sample=20").save(
        Uri.of(folder / "model")
    )
    return folder / "model"


def short_pairs(file, size):
    texts = [corpora.prose(n, 0, 12) for n in range(53)]
    rows = [{"id": f"p{n}", "pair": [texts[n % 53], texts[n % 47]]} for n in range(size)]
    return corpora.write_jsonl(file, rows)


def answers(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    named = {str(file.relative_to(folder)): file for file in files}
    return {name: file.read_bytes() for name, file in named.items() if name[0] not in "._"}


def manifest(folder):
    return json.loads((folder / "_manifest.json").read_text())


def kept_shards(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob(".scoring/*/answers/*.parquet")}


@pytest.mark.parametrize("kind", ["tetragram", "other"])
def test_a_kill_at_any_moment_loses_and_repeats_nothing(kind, request, raypan, tmp_path):
    job = "score", "-m", request.getfixturevalue(kind), "--local"
    job += "-i", short_pairs(tmp_path / "in.jsonl", 2100)
    raypan(*job, "-o", "clean")
    clean, resumed = answers(tmp_path / "clean"), set()
    for change in count(1):
        out = tmp_path / f"out-{change}"
        if not killing.dies([*job, "-o", out], out, change):
            break
        assert answers(out) in ({}, clean)
        assert answers(out) or not (out / "_manifest.json").exists()
        kept = len(kept_shards(out))
        raypan(*job, "-o", out)
        assert answers(out) == clean
        assert sorted(os.listdir(out)) == ["_manifest.json", "answers.jsonl"]
        assert manifest(out)["resumed"] == min(kept * (2100 if kind == "tetragram" else 1024), 2100)
        resumed.add(manifest(out)["resumed"])
    assert resumed == ({0, 2100} if kind == "tetragram" else {0, 1024, 2048, 2100})


@pytest.mark.parametrize("watched", ["solution-problem-200", ".out.replaced"])
def test_many_solution_files_appear_all_at_once(watched, coin, raypan, tmp_path):
    job = "score", "-m", coin[0], "-i", coin[1], "--local", "-o"
    raypan(*job, "clean")
    clean, out = answers(tmp_path / "clean"), tmp_path / "out"
    for change in count(1):
        shutil.rmtree(out, ignore_errors=True)
        if not killing.dies([*job, out], watched, change):
            break
        assert answers(out) == {}
        raypan(*job, out)
        assert (answers(out), manifest(out)["resumed"]) == (clean, 300)
        assert sorted(os.listdir(tmp_path)) == ["clean", "out"]
    assert change > 1


def test_solutions_leave_a_users_own_files_alone(coin, raypan, tmp_path):
    (tmp_path / "out" / "empty").mkdir(parents=True)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    raypan("score", "-m", coin[0], "-i", coin[1], "--local", "-o", "out")
    raypan("score", "-m", coin[0], "-i", coin[1] / "problem-7.txt", "--local", "-o", "out")
    expected = ["_manifest.json", "empty", "notes.txt", "solution-problem-7.json"]
    assert sorted(os.listdir(tmp_path / "out")) == expected


def test_a_job_on_ray_outlives_its_actors_and_its_driver(cluster, other, raypan, tmp_path):
    rows = [
        {"pair": [corpora.prose(n % 9, 0, 60), f"{n} {corpora.prose(9, 0, 60)}"]} for n in range(9)
    ]
    file = corpora.write_jsonl(tmp_path / "in.jsonl", rows * 1400)
    job, out = ["score", "-m", other, "-i", file, "-o"], tmp_path / "out"
    command, log = [sys.executable, "-m", "raypan", *map(str, job), out], tmp_path / "log.txt"
    with log.open("w") as sink:
        driver = subprocess.Popen(command, cwd=tmp_path, stdout=sink, stderr=sink)

    def wait_for(finished):
        while len(kept_shards(out)) < finished:
            assert driver.poll() is None
            time.sleep(0.01)

    wait_for(1)
    family = psutil.Process(cluster.pid).children(recursive=True)
    processes = (each for each in psutil.process_iter(["cmdline"]) if each in family)
    actors = [
        each for each in processes if "MapBatches(predict)" in "".join(each.info["cmdline"] or ())
    ]
    assert actors
    for actor in actors:
        actor.kill()
    wait_for(len(kept_shards(out)) + 1)
    driver.kill()
    assert driver.wait() == -signal.SIGKILL
    assert "constructor arguments in the object store" not in log.read_text()
    assert "Traceback" not in log.read_text() and "Deprecation" not in log.read_text()
    raypan(*job, out)
    raypan(*job, "clean", "--local")
    assert answers(out) == answers(tmp_path / "clean")
    assert manifest(out)["resumed"] >= 2048


@pytest.mark.parametrize("kind", ["tetragram", "other"])
def test_shards_that_share_a_block_keep_their_own_answers(
    kind, request, raypan, tmp_path, monkeypatch
):
    monkeypatch.setattr(scanner, "FRAGMENT_ROWS", 7)
    job = "score", "-m", request.getfixturevalue(kind), "--local"
    job += "-i", short_pairs(tmp_path / "in.jsonl", 100), "-o"
    raypan(*job, "alone")
    for name in "_MANY_BLOCKS", "_BLOCKS_FOR_A_PROCESS":
        monkeypatch.setattr(shards, name, 4)
    assert "Scored pairs 100/100" in raypan(*job, "grouped").err
    assert answers(tmp_path / "grouped") == answers(tmp_path / "alone")


def test_a_rerun_after_success_does_nothing(tetragram, raypan, tmp_path):
    file = short_pairs(tmp_path / "in.jsonl", 9)
    job = "score", "-m", tetragram, "-i", file, "-o", "out"
    raypan(*job, "--local")
    before = {each: each.stat().st_mtime_ns for each in (tmp_path / "out").iterdir()}
    assert "Nothing to do" in raypan(*job).err
    assert not (tmp_path / "mlflow.db").exists()
    file.touch()
    assert "9 answers" in raypan(*job, "--local").out
    assert {each: each.stat().st_mtime_ns for each in (tmp_path / "out").iterdir()} == before
    (tmp_path / "out" / "answers.jsonl").write_text("")
    raypan(*job, "--local")
    assert len(corpora.read_jsonl(tmp_path / "out" / "answers.jsonl")) == 9


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("changed", ["model", "input"])
def test_old_answers_never_mix_with_new(changed, finished, other, tetragram, raypan, tmp_path):
    file, out = short_pairs(tmp_path / "in.jsonl", 1100), tmp_path / "out"
    job = "score", "--local", "-i", file, "-m"
    assert killing.dies([*job, other, "-o", out], "answers.jsonl", 0 if finished else 1) != finished
    if changed == "input":  # With the same size and the same time of writing.
        was = file.stat()
        file.write_text(file.read_text().replace("e", "u"))
        os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    for folder in out, "clean":
        raypan(*job, tetragram if changed == "model" else other, "-o", folder)
    assert answers(out) == answers(tmp_path / "clean")
    assert manifest(out)["resumed"] == 0


def test_a_job_submitted_twice_gives_one_result(other, raypan, tmp_path):
    job = "score", "-m", other, "-i", short_pairs(tmp_path / "in.jsonl", 3000), "--local", "-o"
    twins = [killing.start([*job, tmp_path / "out"]) for _ in range(2)]
    assert list(map(killing.status, twins)) == [0, 0]
    raypan(*job, "clean")
    assert answers(tmp_path / "out") == answers(tmp_path / "clean")
    assert manifest(tmp_path / "out")["records"] == 3000


BAD = {
    3: (b'{"id": "p2", "pair": ["a', "not valid JSON"),
    5: (b'{"id": "p4", "pair": ["caf\xe9", "b"]}', "--encoding"),
    6: (b'{"id": "p0", "pair": ["a", "b"]}', "is repeated from"),
    8: (b'{"pair": ["a", "b"]}', '"id" is missing'),
    9: (b'{"id": "p8", "pair": ["' + b"long " * 200 + b'", "b"]}', "larger than the limit"),
}


@pytest.mark.parametrize("piece", [2**20, 400])
def test_input_equals_answers_plus_rejects(piece, tetragram, raypan, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SPLIT_BYTES", piece)
    for module in lines, slices:
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 900)
    file, out = short_pairs(tmp_path / "in.jsonl", 12), tmp_path / "out"
    rows = enumerate(file.read_bytes().splitlines(), 1)
    file.write_bytes(b"\n".join(BAD[n][0] if n in BAD else row for n, row in rows))
    job = "score", "-m", tetragram, "-i", file, "-o", out, "--local"
    assert f"{file}:3: not valid JSON" in raypan(*job, status=1).err
    assert "than the 4 allowed" in raypan(*job, "--max-rejects", 4, status=1).err
    assert not list(out.iterdir())
    raypan(*job, "--max-rejects", 5)
    rejects = {row["where"]: row["reason"] for row in corpora.read_jsonl(out / "_rejects.jsonl")}
    assert rejects.keys() == {f"{file}:{line}" for line in BAD}
    assert all(cause in rejects[f"{file}:{line}"] for line, (_, cause) in BAD.items())
    ids = [row["id"] for row in corpora.read_jsonl(out / "answers.jsonl")]
    assert ids == [f"p{n}" for n in range(12) if n + 1 not in BAD]
    assert [manifest(out)[key] for key in ("input_records", "records", "rejects")] == [12, 7, 5]
    raypan(*job, status=1)
    short_pairs(file, 12)
    raypan(*job)
    assert not (out / "_rejects.jsonl").exists()


def test_a_reject_does_not_renumber_the_rows_after_it(tetragram, raypan, tmp_path):
    (tmp_path / "in.csv").write_text("text1,text2\nshort\none,two\nshort\nshort\nthree,four\n")
    raypan("score", "-m", tetragram, "-i", "in.csv", "-o", "out", "--local", "--max-rejects", 3)
    assert [row["id"] for row in corpora.read_jsonl(tmp_path / "out/answers.jsonl")] == ["2", "5"]


def test_a_full_disk_is_named_and_the_job_resumes(other, raypan, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=160k", "tmpfs", disk]):
        pytest.skip("may not mount a small disk")
    try:
        job = "score", "-m", other, "-i", short_pairs(tmp_path / "in.jsonl", 3000), "--local", "-o"
        assert "the disk is full" in raypan(*job, disk, status=1).err.splitlines()[-1]
        assert answers(disk) == {}
        subprocess.check_call(["mount", "-o", "remount,size=9m", disk])
        raypan(*job, disk)
        raypan(*job, "clean")
        assert answers(disk) == answers(tmp_path / "clean")
        assert manifest(disk)["resumed"]
    finally:
        subprocess.call(["umount", "--lazy", disk])


@pytest.mark.parametrize("largest_copy", [10**9, 10])
def test_input_and_output_on_s3(largest_copy, bucket, tetragram, raypan, tmp_path, monkeypatch):
    monkeypatch.setattr(uri, "_LARGEST_COPY", largest_copy)
    file, out = short_pairs(tmp_path / "in.jsonl", 20), Uri.of(f"{bucket}/out")
    Uri.of(f"{bucket}/in/pairs.jsonl").write(file.read_bytes())
    raypan("score", "-m", tetragram, "-i", file, "-o", "clean", "--local")
    job = "score", "-m", tetragram, "-i", f"{bucket}/in", "-o", out, "--local"
    raypan(*job)
    assert list(out.listing(recursive=True)) == ["_manifest.json", "answers.jsonl"]
    assert (out / "answers.jsonl").read() == answers(tmp_path / "clean")["answers.jsonl"]
    assert "Nothing to do" in raypan(*job).err
