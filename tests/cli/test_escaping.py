"""Control characters in ids, names and arguments never reach standard error as they are."""

import subprocess
import sys

import pytest

from tests import trees

FORGED = "a\x1b[2J\nError: forged\u202e"
SPELLED = r"a\x1b[2J\nError: forged\u202e"


def test_an_id_a_file_and_a_path_are_spelled_out(tetragram, raypan):
    job = "score", "-m", tetragram, "--local", "-o", "out", "-i"
    trees.write("twice.jsonl", [row | {"id": FORGED} for row in trees.pairs("a", 2)])
    trees.write("in/a.jsonl", trees.pairs("a", 2))
    trees.write(f"in/{FORGED}.bin", "b")
    for given, status in ("twice.jsonl", 1), (FORGED, 1), ("in", 0):
        said = raypan(*job, given, status=status).err
        assert "forged" in said and not {"\x1b", "\u202e"} & set(said) and "\nError: f" not in said


def test_an_unknown_argument_is_spelled_out(raypan, capsys):
    with pytest.raises(SystemExit):
        raypan("recipes", "a", FORGED)
    assert SPELLED in capsys.readouterr().err


@pytest.mark.parametrize("setup", ["pass", "logging.basicConfig(format='%(message)s')"])
def test_a_programs_log_gets_each_warning_once_and_spelled_out(setup):
    code = f"import logging, raypan; {setup}; logging.getLogger('raypan.a').warning({FORGED!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == f"{SPELLED}\n"
