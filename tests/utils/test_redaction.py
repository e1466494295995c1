import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.utils import redaction
from raypan.utils.redaction import cleaned, masked, redacted, remember

ODD = st.text("/@:?#%&= '\"<>\\é", max_size=4)


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    monkeypatch.setattr(redaction, "_parts", {})
    monkeypatch.setattr(redaction, "_words", set())


@settings(derandomize=True, deadline=None)
@given(ODD, ODD, ODD, st.sampled_from(["s3://me:{}@host/a", "https://host:1/a?token={}"]))
def test_no_password_survives_whatever_its_characters(first, middle, last, form):
    uri = form.format(f"{first}hunter{middle}swordfish{last}")
    shown = [cleaned({"a": [uri]})["a"][0]]
    remember([uri])
    shown.append(masked(f"cannot open '{uri}': no"))
    assert not [each for each in shown if "hunter" in each or "swordfish" in each]


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/data@2024/a",
        "models:/name@champion",
        "http://host:5000/#/runs",
        '<svg xmlns="http://www.w3.org/2000/svg">a?b=c me@example.org',
    ],
)
def test_what_holds_no_secret_stays(text):
    assert redacted(text) == cleaned(text) == text


@pytest.mark.parametrize(
    "command",
    [
        "train style-change/nli data.train=nothing://me:hunter2/swordfish@host/data",
        "train style-change/nli data.train=. seed=s3://me:hunter2@host",
        "evaluate -i . -a . s3://host/data?secret_key=hunter2",
        "ui --tracking-uri http://me:hunter2#swordfish@127.0.0.1:1",
    ],
)
def test_an_error_shows_no_secret(command, raypan, capsys):
    try:
        shown = raypan(*command.split(), status=1).err
    except SystemExit:
        shown = capsys.readouterr().err
    assert shown.startswith("Error: ")
    assert "hunter2" not in shown and "swordfish" not in shown


def test_a_traceback_shows_no_secret():
    program = (
        "import sys; from raypan.cli import main; from raypan.cli.commands import ui;"
        " ui.run = lambda given: int(given.tracking_uri.split(':')[2]); main()"
    )
    command = sys.executable, "-c", program, "ui", "--tracking-uri", "http://me:hunter2@host"
    shown = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Traceback" in shown and "'***@host'" in shown
    assert "hunter2" not in shown
