import gzip
import json
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from raypan.core.calibration import Calibration
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from tests import corpora, trained

pytestmark = pytest.mark.slow


def write(name, writer, piece=0, words=500):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(corpora.prose(writer, f"new {piece}", words))
    return name


@pytest.fixture
def compare(raypan):
    def run(*arguments, model=None):
        done = raypan("compare", "-m", model or trained.verifier(), *arguments, "--json")
        return json.loads(done.out) | {"provenance": None}

    write("a.txt", 0), write("b.txt", 0, 1), write("c.txt", 1)
    return run


@pytest.fixture
def segment(raypan):
    def run(text, *flags):
        Path("essay.txt").write_bytes(text.encode())
        done = raypan("segment", "-m", trained.segmenter(), "essay.txt", "--json", *flags)
        return json.loads(done.out)

    return run


def test_two_texts_get_what_score_gives_and_a_verdict(compare, raypan):
    same, different = compare("a.txt", "b.txt"), compare("a.txt", "c.txt")
    assert (same["verdict"], same["author"], same["warnings"]) == ("same author", "b.txt", [])
    assert (different["verdict"], different["author"]) == ("different authors", None)
    row = {"text1": Path("a.txt").read_text(), "text2": Path("c.txt").read_text()}
    table = corpora.write_jsonl(Path("pairs.jsonl"), [row])
    raypan("score", "-m", trained.verifier(), "-i", table, "-o", "out", "--local")
    (scored,) = corpora.read_jsonl("out/answers.jsonl")
    assert different["probability"] == pytest.approx(scored["value"], rel=1e-9)
    printed = raypan("compare", "-m", trained.verifier(), "a.txt", "b.txt").out
    assert printed.startswith("Same author") and "%" in printed


def test_a_files_form_changes_nothing_even_for_a_model_that_does_not_clean(compare):
    model, text = trained.folder("verification/tetragram"), Path("a.txt").read_text()
    plain = compare("a.txt", "b.txt", model=model)
    Path("a.txt").write_text(textwrap.fill(text, 50) + "\n", "utf-8-sig", newline="\r\n")
    assert compare("a.txt", "b.txt", model=model) == plain
    Path("a b;.txt.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    Path("b.txt").write_text(Path("b.txt").read_text(), "utf-16")
    packed = compare("a b;.txt.gz", "b.txt", "--encoding", "utf-16", model=model)
    assert (packed["probability"], packed["features"]) == (plain["probability"], plain["features"])


def test_authors_are_ranked_or_all_ruled_out(compare, raypan):
    for writer in 1, 0, 2:
        for piece in 2, 3:
            write(f"authors/w{writer}/{piece}.txt", writer, piece)
    Path("authors/w0/empty.txt").touch()
    shutil.copy("a.txt", "authors/w1/self.txt")
    found = compare("authors/w1/self.txt", "authors")
    assert (found["verdict"], found["author"]) == ("same author", "authors/w0")
    assert [len(each["texts"]) for each in found["candidates"]] == [2, 2, 2]
    values = [each["probability"] for each in found["candidates"]]
    assert values == sorted(values, reverse=True)
    printed = raypan("compare", "-m", trained.verifier(), "a.txt", "authors/w2", "c.txt").out
    assert printed.startswith("None of these") and "none of these" in printed


def test_a_candidate_that_is_not_one_author_gets_a_warning(compare):
    shutil.copy("c.txt", Path(write("mixed/1.txt", 0, 2)).parent)
    (mixed,) = compare("a.txt", "mixed")["warnings"]
    assert "only some of them fit" in mixed


def test_a_text_that_cannot_be_judged_is_undecided_and_does_not_dilute_others(compare):
    short = compare("a.txt", write("known/note.txt", 0, 2, words=10))
    assert (short["verdict"], short["probability"]) == ("undecided", 0.5)
    assert "note.txt is too short" in short["summary"]
    shutil.copy("b.txt", "known")
    assert compare("a.txt", "known")["probability"] == compare("a.txt", "b.txt")["probability"]


def test_short_and_unlike_texts_get_warnings_and_old_folders_none(compare, tmp_path):
    write("short.txt", 0, 2, words=225)
    Path("french.txt").write_text("Le vieux chemin passait devant le moulin, et nul ne vint. " * 50)
    found = compare("short.txt", "french.txt")
    assert [each.partition(" the texts")[0] for each in found["warnings"][:2]] == [
        "short.txt is much shorter than",
        "french.txt is unlike",
    ]
    assert "--reference" in found["warnings"][2]
    assert (found["verdict"], found["probability"]) == ("undecided", 0.5)
    old = shutil.copytree(trained.verifier(), tmp_path / "old")
    manifest = json.loads((old / "raypan.json").read_text())
    (old / "raypan.json").write_text(json.dumps(manifest | {"about": {}}))
    (old / "MODEL_CARD.md").unlink()
    again = compare("short.txt", "french.txt", model=old)
    assert again["warnings"] == []
    assert abs(again["log10_lr"]) > abs(found["log10_lr"]) > 0


def test_a_tie_names_nobody(compare):
    found = compare("a.txt", "b.txt", shutil.copy("b.txt", "twin.txt"), "--closed")
    assert (found["verdict"], found["author"]) == ("undecided", None)
    found = compare("a.txt", "b.txt", write("alias.txt", 0, 2), "c.txt")
    assert (found["author"], found["candidates"][-1]["name"]) == (None, "c.txt")


@pytest.mark.parametrize("recipe", ["stylometric", "tetragram"])
def test_shared_and_quoted_text_is_left_out_with_a_word(compare, recipe):
    model = trained.folder(f"verification/{recipe}")
    plain = compare("a.txt", "c.txt", model=model)
    own, other = Path("a.txt").read_text(), Path("c.txt").read_text()
    notice, quoted = corpora.prose(9, "notice", 400), textwrap.indent(textwrap.fill(other), "> ")
    for first, second, word in [
        (f"{own}\n\n{notice}", f"{textwrap.fill(notice.upper())}\n\n{other}", "shares"),
        (f"{own}\n\nOn Monday, you wrote:\n{quoted}\n", other, "quotes"),
    ]:
        Path("a.txt").write_text(first), Path("c.txt").write_text(second)
        found = compare("a.txt", "c.txt", model=model)
        assert found["log10_lr"] == pytest.approx(plain["log10_lr"], abs=0.02)
        assert found["summary"] == plain["summary"]
        assert word in found["warnings"][0] and "left out" in found["warnings"][0]


@pytest.mark.parametrize("name", ["copy.txt", "a.txt"])
def test_a_copy_is_no_evidence(compare, name):
    found = compare("a.txt", write(name, 0))
    assert (found["verdict"], found["log10_lr"]) == ("undecided", 0)
    assert "too little is left" in found["summary"]


def test_a_table_is_not_read_as_prose(compare, raypan):
    rows = (f'{n},"{corpora.prose(0, n, 40)}"\n' for n in range(20))
    Path("table.csv").write_text(f"id,text\n{''.join(rows)}")
    assert "is a table" in raypan("compare", "table.csv", "b.txt", status=1).err
    found = compare(shutil.copy("table.csv", "table.txt"), "b.txt")
    assert found["summary"] == "Undecided: table.txt is a table, not prose."


def test_the_likelihood_ratio_is_printed_and_the_band_leaves_it(compare, raypan):
    found = compare("a.txt", "b.txt")
    odds = 10 ** found["log10_lr"]
    assert odds / (1 + odds) == pytest.approx(found["probability"])
    assert (
        "to 1 for one author" in raypan("compare", "-m", trained.verifier(), "a.txt", "b.txt").out
    )
    wide = replace(
        Predictor.load(Uri.of(trained.verifier())), calibration=Calibration(slope=1.1, band=(0, 1))
    )
    wide.save(Uri.of("wide"))
    again = compare("a.txt", "b.txt", model="wide")
    assert (again["probability"], again["log10_lr"]) == (0.5, found["log10_lr"])


def test_segment_reads_wrapped_prose_as_score_reads_lines(segment, raypan):
    paragraphs = [f"{corpora.prose(writer, n, 40)}." for n, writer in enumerate([0, 0, 1, 2])]
    lines = segment("\n".join(paragraphs))
    shutil.copy("essay.txt", "problem-1.txt")
    raypan("score", "-m", trained.segmenter(), "-i", "problem-1.txt", "-o", "out", "--local")
    changes = json.loads(Path("out/solution-problem-1.json").read_text())["changes"]
    assert [each["change"] for each in lines["boundaries"]] == changes

    text = "\ufeff\n" + "\n\n\n".join(textwrap.fill(each, 50) for each in paragraphs)
    wrapped = segment(text.replace("\n", "\r\n"))
    assert (lines["reading"], wrapped["reading"]) == ("lines", "blank-lines")
    for ours, theirs, after in zip(
        wrapped["boundaries"], lines["boundaries"], paragraphs[1:], strict=True
    ):
        assert ours["probability"] == theirs["probability"]
        assert after.startswith(text.split("\n")[ours["line"] - 1])
        assert ours["after_line"] == ours["line"] - 3
    assert len(segment(text, "--paragraphs", "lines")["boundaries"]) > 10


def test_segment_takes_one_paragraph_or_thousands(segment, raypan):
    assert segment("Only this.")["boundaries"] == []
    found = segment(f"{corpora.prose(0, 0)}\n\n" * 2000 + "\x1b[2J End")
    assert [each["short"] for each in found["boundaries"]] == [False] * 1999 + [True]
    printed = raypan("segment", "-m", trained.segmenter(), "essay.txt")
    assert "blank lines between paragraphs" in printed.out and "\x1b" not in printed.out
    assert "marked short" in printed.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare -m SEGMENTER a.txt b.txt", "Use segment"),
        ("segment -m VERIFIER a.txt", "Use compare"),
        ("compare -m VERIFIER a.txt b.txt --closed", "two or more candidates"),
        ("compare -m VERIFIER a.txt absent.txt", "absent.txt: no such file"),
        ("compare -m VERIFIER a.txt blank.txt", "blank.txt: is empty"),
        ("compare -m VERIFIER latin.txt a.txt", "--encoding"),
        ("compare -m VERIFIER a.txt scan.pdf", "scan.pdf: is damaged"),
        ("compare -m VERIFIER a.txt nobody", "holds no texts"),
        ("compare -m VERIFIER a.txt b.txt --html c.txt", "is not a page"),
        ("segment -m SEGMENTER zeros.txt", "zeros.txt: is binary"),
        ("segment -m SEGMENTER broken.txt.gz", "broken.txt.gz: "),
        ("segment -m SEGMENTER nobody", "is a folder"),
        ("segment -m SEGMENTER a.txt --html a.txt/page.html", "--html"),
    ],
)
def test_a_mistake_gets_one_line(line, message, compare, raypan):
    bad = {"blank.txt": b"\xef\xbb\xbf \n", "latin.txt": b"caf\xe9", "zeros.txt": b"\0\1"}
    for name, content in (bad | {"scan.pdf": b"%PDF", "broken.txt.gz": b"no gzip"}).items():
        Path(name).write_bytes(content)
    Path("nobody").mkdir()
    models = {"VERIFIER": trained.verifier(), "SEGMENTER": trained.segmenter()}
    failed = raypan(*(models.get(word, word) for word in line.split()), status=1)
    (only,) = failed.err.splitlines()
    assert message in only and not failed.out


def test_a_question_imports_nothing_heavy(compare):
    program = """
import sys
from raypan.cli import main
from raypan.cli.arguments import parse
def none_of(*names):
    assert not (found := set(names) & set(sys.modules)), found
parse(["ui"])
none_of("numpy", "pydantic", "pyarrow")
assert not main(["compare", "-m", sys.argv[1], "a.txt", "b.txt"])
none_of("jinja2", "raypan.analysis.grouping", "raypan.analysis.segmentation")
none_of("raypan.reports.comparison_pages", "raypan.tasks.style_change")
assert not main(["compare", "-m", sys.argv[1], "a.txt", "b.txt", "--html", "a.html"])
none_of("pandas", "scipy", "sklearn", "matplotlib")
assert not main(["segment", "-m", sys.argv[2], "a.txt"])
none_of("ray", "mlflow", "torch", "deepspeed")
"""
    command = [sys.executable, "-c", program, trained.verifier(), trained.segmenter()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
