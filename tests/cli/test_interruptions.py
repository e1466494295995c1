"""After a full disk or a kill, every command finishes when it is run again."""

import itertools
import json
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from raypan.cli import main
from raypan.corpus.own_files import is_page
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from tests import killing
from tests.cli import commands
from tests.cli.commands import COMMANDS, ON_RAY

pytestmark = pytest.mark.slow

_PAGE, _ROOMY = 4096, 2**28


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("interruptions") / "mlflow.db"


@pytest.fixture
def line(tetragram, store, raypan, tmp_path):
    places = commands.tree(seeded_rng("interruptions"), tmp_path / "given")[1]
    return lambda command, out: commands.arguments(command, places, out, tetragram, store)


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    try:
        mount(folder)
    except subprocess.CalledProcessError:
        pytest.skip("mounting a tmpfs needs root")
    yield folder
    unmount(folder)


def mount(disk):
    options = "-t", "tmpfs", "-o", f"size={_ROOMY}"
    subprocess.run(["mount", *options, "tmpfs", disk], capture_output=True, check=True)
    (disk / "other").write_bytes(b"a")  # A size of 0 would mean no limit.


def unmount(disk):
    subprocess.run(["umount", "--lazy", disk], check=True)


def leave_room(disk, size):
    subprocess.run(["mount", "-o", f"remount,size={_PAGE + size}", disk], check=True)


def result(folder):
    """What each file holds, but for the times and ids that differ between two runs."""

    def content(file):
        if file.suffix == ".json":
            found = json.loads(file.read_bytes())
            return sorted(found) if isinstance(found, dict) else found
        if file.suffix == ".parquet":
            return pq.read_table(file).shape
        if file.suffix == ".html":
            return is_page(Uri.of(file))
        return file.read_text().count("\n") if file.suffix == ".md" else file.read_bytes()

    # The files of a nightly search's state are named at random.
    files = (f for f in Path(folder).rglob("*") if f.is_file() and "_nightly/state/" not in str(f))
    return {file.relative_to(folder): content(file) for file in files}


@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in ON_RAY])
def test_a_full_disk_is_named_and_costs_nothing(command, line, disk, capsys):
    _check_full_disk(command, line, disk, capsys, 3)


@pytest.mark.parametrize("command", ON_RAY)
def test_a_full_disk_costs_training_nothing(command, cluster, line, disk, capsys):
    _check_full_disk(command, line, disk, capsys, 0)


def _check_full_disk(command, line, disk, capsys, drawn):
    arguments = line(command, out := disk / "out")
    assert main(arguments) == 0
    whole, pages = result(out), shutil.disk_usage(disk).used // _PAGE - 1
    rooms = {0, pages - 1, *seeded_rng("room", command).integers(pages, size=drawn).tolist()}
    for room in sorted(rooms):
        unmount(disk)  # A deleted file that this process still has open would keep its room.
        mount(disk)
        leave_room(disk, room * _PAGE)
        capsys.readouterr()
        status, said = main(arguments), capsys.readouterr().err
        assert status == 1 and "the disk is full" in said and "Traceback" not in said, room
        leave_room(disk, _ROOMY)
        assert main(arguments) == 0, (room, capsys.readouterr().err)
        assert result(out) == whole, room


@pytest.mark.parametrize("command", ["adapt", "calibrate", "prepare"])
def test_a_job_that_is_killed_at_any_change_finishes_when_run_again(command, line, tmp_path):
    arguments = line(command, out := tmp_path / "out")
    assert main(arguments) == 0
    whole = result(out)
    for change in itertools.count(1, 2 if command == "prepare" else 3):
        shutil.rmtree(out)
        if not killing.dies(arguments, out, change):
            break
        assert main(arguments) == 0 and result(out) == whole, change
    assert change > 3
    assert main(arguments) == 0 and result(out) == whole
