"""An answer records how it came about, with every warning, from a command and from Python."""

import gzip
import hashlib
import html
import json
import logging
import shlex
import threading
import zipfile
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import raypan as package
from raypan.analysis.questions import logged_warnings
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from tests import corpora, trained
from tests.trained import noted

pytestmark = pytest.mark.slow

BIBLIOGRAPHY = "\n\nReferences\n\n" + "\n\n".join(
    f"Smith, J., & Jones, K. ({1990 + n}). On mills, part {n}. Journal of Rivers, {n}(2), 11-29."
    for n in range(12)
)


def prose(writer, piece=0):
    return corpora.prose(writer, f"record {piece}", 500)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def of_files(role, *names):
    return [
        {"name": name, "role": role, "sha256": sha256(Path(name).read_bytes()), "of": "file"}
        for name in names
    ]


@pytest.fixture
def ask(raypan):
    """Runs a question, and checks that the terminal, the JSON and the page agree."""

    def run(command, *arguments, model=None):
        model = model or ("intrinsic" if command == "segment" else trained.verifier())
        done = raypan(command, "-m", model, *arguments, "--json", "--html", "page.html")
        found, page = json.loads(done.out), html.unescape(Path("page.html").read_text())
        lines = done.err.splitlines()
        said = [each.removeprefix("Warning: ") for each in lines if each.startswith("Warning: ")]
        assert said == found["warnings"] and len(set(said)) == len(said)
        record = found["provenance"]
        facts = [*said, *record["propositions"], record["prior_basis"], record["model"]["hash"]]
        facts += [record["date"], record["command"], record["scale"] or ""]
        facts += [each[key] for each in record["inputs"] for key in ("name", "sha256")]
        assert [each for each in facts if each not in page] == []
        return found

    write("a.txt", prose(0)), write("b.txt", prose(0, 1)), write("c.txt", prose(1))
    return run


def test_a_comparison_records_what_was_asked_of_which_files(ask):
    Path("b b.txt.gz").write_bytes(gzip.compress(Path("b.txt").read_bytes()))
    record = ask("compare", "a.txt", "b b.txt.gz")["provenance"]
    assert record["inputs"] == of_files("questioned", "a.txt") + of_files("known", "b b.txt.gz")
    assert record["propositions"] == [
        "The author of b b.txt.gz wrote a.txt.",
        "Someone else wrote a.txt.",
    ]
    model = str(trained.verifier())
    fingerprint = Predictor.load(Uri.of(model)).fingerprint()
    assert record["model"] == {"name": "stylometric", "source": model, "hash": fingerprint}
    assert (record["prior"], record["reference"]) == (0.5, None)
    assert record["version"] == package.__version__ and "ENFSI" in record["scale"]
    assert datetime.now(UTC) - datetime.fromisoformat(record["date"]) < timedelta(minutes=5)
    words = ["raypan", "compare", "-m", model, "a.txt", "b b.txt.gz", "--json", "--html"]
    assert shlex.split(record["command"]) == [*words, "page.html"]


def test_the_command_keeps_no_secret(ask):
    found = ask("compare", "a.txt", "b.txt", "--tracking-uri=sqlite://ann:hunter 22@/unused.db")
    assert "--tracking-uri=sqlite:///unused.db" in found["provenance"]["command"]
    assert "hunter" not in json.dumps(found) + Path("page.html").read_text()


def test_folders_and_zip_files_record_each_text_that_was_read(ask):
    asked = [write(f"asked/{n}.txt", prose(n, 2)) for n in (0, 1)]
    write("asked/empty.txt", "")
    with zipfile.ZipFile("known.zip", "w") as archive:
        archive.write("b.txt")
    found = ask("compare", "asked", "known.zip", "c.txt")
    member = of_files("known", "b.txt")[0] | {"name": "known.zip/b.txt"}
    expected = [*of_files("questioned", *asked), member, *of_files("known", "c.txt")]
    assert (found["provenance"]["inputs"], found["provenance"]["prior"]) == (expected, 0.25)
    assert "empty.txt is empty" in found["warnings"][0]
    assert ask("compare", "a.txt", "b.txt", "c.txt", "--closed")["provenance"]["prior"] == 0.5

    found = ask("group", "asked")
    assert found["provenance"]["inputs"] == of_files("questioned", *asked)
    assert "empty.txt is empty" in found["warnings"][0]
    corpora.write_jsonl(Path("rows.jsonl"), [{"text": prose(n)} for n in range(3)])
    inputs = ask("group", "rows.jsonl")["provenance"]["inputs"]
    assert inputs == of_files("questioned", "rows.jsonl")


def test_what_is_logged_on_the_way_is_in_the_answer_and_said_once(ask):
    for writer in range(12):
        write(f"others/w{writer}/1.txt", prose(writer + 10))
    write("others/photo.png", "?"), write("b.txt", prose(0, 1) + BIBLIOGRAPHY)
    found = ask("compare", "a.txt", "b.txt", "b.txt", "--reference", "others")
    for words in "b.txt has", "photo.png is neither", "12 reference texts":
        assert sum(words in each for each in found["warnings"]) == 1
    used = found["provenance"]["reference"]
    assert (used["name"], used["texts"], used["authors"]) == ("others", 12, 12)
    assert '<details class="warnings"' not in Path("page.html").read_text()


def test_a_stored_model_gives_its_reference_and_its_errors_there(ask, raypan):
    predictor = Predictor.load(Uri.of(trained.verifier()))
    about = {
        "adaptation": {"model": "m", "share": 0, "texts": 80, "authors": 40, "hash": "abc123"},
        "population": {"authors": 40, "same": [1.0, 0.1, -1.0, 2.0], "different": [-1.0] * 5},
    }
    noted(predictor, **about).save(Uri.of("stored"))
    write("asked/a.txt", prose(0))
    for texts in ["a.txt", "b.txt"], ["a.txt", "b.txt", "c.txt"], ["asked", "b.txt"]:
        found = ask("compare", *texts, model="stored")
        used = found["provenance"]["reference"]
        assert (used["texts"], used["authors"], used["hash"]) == (80, 40, "abc123")
        assert found["error_rates"] == {
            "authors": 40,
            "same": {"pairs": 4, "right": 2, "undecided": 1, "wrong": 1, "error_rate": 0.25},
            "different": {"pairs": 5, "right": 5, "undecided": 0, "wrong": 0, "error_rate": 0},
        }
        page = Path("page.html").read_text()
        assert "the reference's 40 authors" in page and "calibrated on" not in page
        printed = raypan("compare", "-m", "stored", *texts).out
        assert "0 of 5 pairs (0.0%) by two authors and 1 of 4 pairs (25.0%) by one" in printed


def test_a_segmentation_records_its_known_texts_and_its_reference(ask):
    others = [prose(writer + 10) for writer in range(24)]
    for number, text in enumerate(others):
        write(f"others/{number}.txt", text)
    write("own/1.txt", prose(0, 1))
    found = ask("segment", "a.txt", "--known", "own", "--known", "c.txt", "--reference", "others")
    record = found["provenance"]
    known = of_files("known", "own/1.txt", "c.txt")
    assert record["inputs"] == of_files("questioned", "a.txt") + known
    assert any("24 reference texts" in each for each in found["warnings"])
    again = package.load("intrinsic").segment(prose(0), reference=others[::-1])
    assert asdict(again.provenance.reference) == record["reference"] | {"name": "texts in memory"}
    assert (record["reference"]["texts"], record["prior"]) == (24, None)
    assert ask("segment", "a.txt", model=trained.segmenter())["provenance"]["prior"] is not None


def test_a_string_is_segmented_as_its_file_is(ask):
    essay = "\n\n".join(prose(0, piece) for piece in range(2)) + BIBLIOGRAPHY
    expected = ask("segment", write("the text", essay))
    found = json.loads(json.dumps(asdict(package.load("intrinsic").segment(essay))))
    assert found.pop("provenance")["inputs"][0] == {
        "name": "the text",
        "role": "questioned",
        "sha256": expected.pop("provenance")["inputs"][0]["sha256"],
        "of": "text",
    }
    assert found == expected and "reference lists" in found["warnings"][0]
    assert "Smith" not in str(found["paragraphs"])
    own = package.load("intrinsic").segment(prose(0), known=[prose(0, 1) + BIBLIOGRAPHY])
    assert own.warnings[0].startswith("known[0] has")


def test_compare_group_and_adapt_clean_strings_and_score_does_not():
    model, texts = package.load(trained.verifier()), [prose(0), prose(0, 1), prose(1)]
    cited = [texts[0] + BIBLIOGRAPHY, *texts[1:]]
    for first, second in cited[:2], cited[1::-1]:
        found = model.compare(first, second)
        assert found.log10_lr == pytest.approx(model.compare(*texts[:2]).log10_lr)
        assert "reference lists" in found.warnings[0]
        assert found.provenance.inputs[0].sha256 == sha256(first.encode())
    assert model.score(*cited[:2]) != model.score(*texts[:2])

    found = model.group(cited)
    assert (found.groups, found.merges) == (model.group(texts).groups, model.group(texts).merges)
    assert found.warnings[0].startswith("0 has") and len(found.provenance.inputs) == 3
    table = model.group(pd.DataFrame({"text": cited}))
    assert "reference lists" not in str(table.warnings) and len(table.provenance.inputs) == 3

    others = [prose(writer + 10) for writer in range(12)]
    plain = model.compare(*texts[:2], reference=others)
    found = model.adapt([others[0] + BIBLIOGRAPHY, *others[1:]]).compare(*texts[:2])
    assert found.warnings[0].startswith("reference[0] has")
    assert any("12 reference texts" in each for each in plain.warnings)
    assert found.provenance.model == plain.provenance.model
    assert (found.provenance.reference.name, found.provenance.reference.texts) == (
        "texts in memory",
        12,
    )


def test_warnings_are_collected_for_one_thread_and_still_shown(monkeypatch, capsys):
    log = logging.getLogger("raypan")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", False)
    with logged_warnings() as found:
        log.warning("ours")
        other = threading.Thread(target=log.warning, args=["theirs"])
        other.start(), other.join()
    assert (found, log.handlers) == (["ours"], [])
    assert capsys.readouterr().err == "ours\ntheirs\n"


def test_a_name_cannot_drive_the_terminal(raypan):
    rows = [{"id": "\x1b[2J", "text": "Short."}, {"id": "b", "text": prose(0)}]
    done = raypan("group", "-m", trained.verifier(), corpora.write_jsonl(Path("t.jsonl"), rows))
    assert "\\x1b[2J" in done.err and "\x1b" not in done.err + done.out
