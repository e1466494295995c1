"""The manual's sessions, typed in their order, print what the pages show."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
# The later pages take their examples from the folder that the tutorial leaves.
PAGES = ["tutorial", "questions", "adapting", "data"]
READERS_FOLDER = "/home/you/tutorial"

_BLOCK = re.compile(r"^```(console|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
_DECIMAL = re.compile(r"[+-]?\d+\.\d+")


def steps(page):
    """Each shell command or Python program of a page: its language, itself, and its output."""
    for language, code, output in _BLOCK.findall((ROOT / page).read_text()):
        if language == "python":
            yield language, code, output
        else:
            yield from ((language, *each) for each in _COMMAND.findall(code))


def printed_by(language, code, raypan):
    """Standard output and standard error."""
    if code.startswith("raypan "):
        outcome = raypan(*shlex.split(code.replace("\\\n", " "))[1:])
        return outcome.out, outcome.err
    program = sys.executable if language == "python" else "bash"
    done = subprocess.run([program, "-c", code], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def wording(text):
    """Its lines, without their decimals and without the widths of a table's columns."""
    text = text.replace(str(Path.cwd()), READERS_FOLDER).replace("\ufeff", "")
    text = re.sub("--+", "--", _DECIMAL.sub("#", text))
    return [" ".join(line.split()) for line in text.splitlines()]


def roughly(decimal):
    """Another processor rounds differently, which may move the last digit that is printed."""
    places = min(len(decimal.partition(".")[2]), 3)
    return pytest.approx(float(decimal), abs=5 / 10**places)


def follow(page, raypan):
    """A page shows all of a command's results, and may show its warnings before them."""
    found = list(steps(page))
    assert found, page
    for language, code, shown in found:
        out, err = printed_by(language, code, raypan)
        warnings, results = re.fullmatch(r"((?:Warning: [^\n]*\n)*)(.*)", shown, re.S).groups()
        assert set(wording(warnings)) <= set(wording(err)), code
        assert wording(out) == wording(results), code
        decimals = _DECIMAL.findall(out.replace(str(Path.cwd()), READERS_FOLDER))
        assert list(map(float, decimals)) == list(map(roughly, _DECIMAL.findall(results))), code


def test_the_readmes_first_answer(raypan):
    Path(".venv").symlink_to(sys.prefix)
    follow("README.md", raypan)


def test_the_tutorial_and_the_pages_that_build_on_it(cluster, raypan):
    for name in PAGES:
        follow(f"docs/{name}.md", raypan)
