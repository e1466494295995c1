"""Two different jobs on one output get a clear message, and lose nothing."""

from dataclasses import replace
from pathlib import Path

import pytest

from raypan.scoring.output import OutputDirectory
from raypan.storage import lock
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora, trees


@pytest.mark.parametrize("command", ["score", "embed", "search"])
def test_a_bulk_job_is_turned_away_while_another_works(command, tetragram, raypan):
    texts = [{"text": corpora.prose(n, 0)} for n in (1, 2)]
    trees.write("in.csv", trees.pairs("a", 3) if command == "score" else texts)
    job = command, "-m", tetragram, "-i", "in.csv", "-o", "out", "--local"
    with (other := OutputDirectory(Uri.of("out"), key="a" * 12)).claimed():
        (shard := other.work / f"model-{'0' * 16}/shard").write(b"scored")
        assert "another job is writing there now" in raypan(*job, status=1).err
        assert shard.read() == b"scored"
    raypan(*job)
    assert not Path("out/.scoring").exists()


@pytest.mark.parametrize("command", ["prepare", "calibrate"])
def test_a_new_folder_is_one_jobs_at_a_time(command, tetragram, pairs, raypan):
    model = ["-m", tetragram] if command == "calibrate" else []
    with lock.locked(Uri.of("out")):
        said = raypan(command, *model, "-i", pairs, "-o", "out", "--local", status=1).err
    assert "another job is writing there now" in said and not Path("out").exists()


def test_the_same_job_may_run_twice_at_once(tmp_path):
    output = OutputDirectory(Uri.of(tmp_path))
    with output.claimed(), output.claimed():
        assert output.work.exists()
    assert not list(tmp_path.iterdir())


def test_without_locks_the_later_job_takes_over(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_flock", lambda *given: True)
    folder = Uri.of(tmp_path)
    earlier = lock.locked(folder)
    first = earlier.__enter__()
    with lock.locked(folder) as second:
        assert not first.scratch.exists()
        with pytest.raises(UserError, match="taken this output over"):
            earlier.__exit__(FileNotFoundError, FileNotFoundError(), None)
        second.check()
    assert not list(tmp_path.iterdir())


def test_without_locks_a_bulk_job_that_lost_its_output_publishes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_flock", lambda *given: True)
    first = OutputDirectory(Uri.of(tmp_path))
    second = replace(first, key="a" * 12).claimed()
    with pytest.raises(UserError, match="taken this output over"), first.claimed():
        (draft := first.work / f"draft-{'0' * 12}").make()
        (draft / "answers.csv").write(b"id")
        second.__enter__()
        first.publish(draft, ["answers.csv"], {})
    second.__exit__(None, None, None)
    assert not list(tmp_path.iterdir())
