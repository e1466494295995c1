"""raypan deletes or replaces only what it can show that it wrote."""

import json
import shutil
from pathlib import Path

import pytest

from tests import corpora, trained, trees

RELEASED = Path(__file__).parents[1] / "released/format-1"


@pytest.fixture
def score(tetragram, raypan):
    trees.write("in/a.csv", trees.pairs("a", 3))
    return lambda *more, status=0: raypan("score", "-m", tetragram, "--local", *more, status=status)


@pytest.fixture
def refused(tmp_path):
    """Runs a command that must fail in one line, and change no file."""

    def run(command, *arguments):
        before = trees.contents(trees.files_in(tmp_path))
        (line,) = command(*arguments, status=1).err.splitlines()
        assert trees.contents(trees.files_in(tmp_path)) == before
        return line

    return run


@pytest.mark.parametrize(
    ("given", "out"),
    [("in/answers.csv", "in"), ("in", "in"), ("in/answers.csv", "link"), ("other.csv", "in")],
)
def test_answers_never_replace_an_input(given, out, score, refused):
    trees.write("in/answers.csv", trees.pairs("b", 2))
    Path("link").symlink_to("in")
    Path("other.csv").symlink_to("in/answers.csv")
    assert "answers.csv: is " in refused(score, "-i", given, "-o", out, "--format", "csv")


@pytest.mark.parametrize(
    "manifest",
    ['{"files": ["report.docx", "raw/1.csv"]}', '{"files": [{"path": 1}]}', "[1]", "not JSON"],
)
def test_another_tools_manifest_is_refused(manifest, score, refused):
    for name, content in ("_manifest.json", manifest), ("report.docx", "a"), ("raw/1.csv", "b"):
        trees.write(f"out/{name}", content)
    assert "out/_manifest.json: is in the way" in refused(score, "-i", "in", "-o", "out")


@pytest.mark.parametrize("form", ["pan", "csv"])
def test_answers_that_a_user_has_changed_are_the_users(form, score, refused):
    score("-i", "in", "-o", "out")
    file = Path("out/answers.jsonl")
    file.write_text(file.read_text().replace("a0", "b0"))
    trees.write("in/b.csv", trees.pairs("b", 1))
    line = refused(score, "-i", "in", "-o", "out", "--format", form)
    assert "answers.jsonl: is in the way" in line


def test_answers_may_lie_in_their_input(score):
    for count in 1, 2:
        trees.write("in/b.csv", trees.pairs("b", count))
        score("-i", "in", "-o", "in")
        assert len(corpora.read_jsonl("in/answers.jsonl")) == 3 + count
    assert Path("in/a.csv").read_bytes() == trees.table("csv", trees.pairs("a", 3))


def test_a_users_solution_is_refused_before_any_is_written(raypan, refused):
    corpora.write_documents(Path("in"), 3)
    trees.write("out/solution-problem-2.json", '{"changes": [1, 1]}')
    job = "score", "-m", trained.segmenter(), "-i", "in", "-o", "out", "--local"
    assert "solution-problem-2.json: is in the way" in refused(raypan, *job)


@pytest.mark.parametrize("overwrite", ["false", "true"])
@pytest.mark.parametrize(
    "name", ["model/drafts/1.txt", "metrics.json", "settings.json", "split.json", "pages/test.html"]
)
def test_training_refuses_a_users_file_before_it_starts(name, overwrite, raypan, refused):
    corpora.write_documents(Path("in"), 3)
    trees.write(f"out/{name}", '{"mine": 1}')
    job = "train", "style-change/random", "data.train=in", "output=out", f"overwrite={overwrite}"
    assert f"out/{name}: is in the way" in refused(raypan, *job)


def test_training_refuses_data_inside_its_model_folder(raypan, refused):
    corpora.write_documents(Path("out/model/data"), 3)
    Path("in").symlink_to("out/model/data")
    job = "train", "style-change/random", "data.train=in", "output=out", "overwrite=true"
    assert "in: is an input" in refused(raypan, *job)


def test_overwrite_replaces_raypans_results_and_nothing_else(cluster, raypan, refused):
    corpora.write_documents(Path("in"), 24)
    shutil.copytree(RELEASED / "models/stylometric", "out/model")
    shutil.copytree(RELEASED / "unfinished", "out", dirs_exist_ok=True)
    names = "checkpoints/step-by-step/a.txt", "checkpoints/step-1/a.txt", "pages/a.html", "a.txt"
    theirs = trees.contents([trees.write(f"out/{name}", name) for name in names])
    job = "train", "style-change/random", "data.train=in", "output=out", "overwrite=true"
    for seed in 1, 2:
        raypan(*job, f"seed={seed}")
        assert json.loads(Path("out/settings.json").read_text())["seed"] == seed
    assert trees.contents(theirs) == theirs
    assert {each.name for each in Path("out/checkpoints").iterdir()} == {"step-1", "step-by-step"}
    model = json.loads(Path("out/model/raypan.json").read_text())
    found = {each.name for each in Path("out/model").iterdir()}
    assert found == {*model["files"], "raypan.json", "MODEL_CARD.md"}
    with open("out/model/MODEL_CARD.md", "a") as card:
        card.write("Our own remarks.\n")
    assert "MODEL_CARD.md: is in the way" in refused(raypan, *job)


@pytest.mark.parametrize("command", ["prepare", "calibrate"])
def test_a_new_folder_must_be_new(command, tetragram, pairs, raypan, refused):
    trees.write("out/texts/letter.txt", "mine")
    model = ["-m", tetragram] * (command == "calibrate")
    line = refused(raypan, command, *model, "-i", pairs, "-o", "out", "--local")
    assert "exists already, with texts/letter.txt" in line


def test_a_page_replaces_only_a_page_of_raypans(raypan, refused):
    text = trees.write("a.html", corpora.prose(0, 0))
    job = "compare", "-m", trained.verifier(), text, trees.write("b.txt", corpora.prose(1, 0))
    trees.write("index.html", "<html>Our site</html>")
    Path("link.html").symlink_to("b.txt")
    assert "a.html: is an input" in refused(raypan, *job, "--html", "a.html")
    assert "link.html: is an input" in refused(raypan, *job, "--html", "link.html")
    assert "is not a page that raypan made" in refused(raypan, *job, "--html", "index.html")
    raypan(*job, "--html", "page.html")
    first = Path("page.html").read_text()
    raypan(*job[:-1], trees.write("c.txt", corpora.prose(2, 0)), "--html", "page.html")
    assert "c.txt" in Path("page.html").read_text() and "c.txt" not in first


def test_a_night_refuses_a_file_under_its_batchs_name(tetragram, raypan):
    trees.write("in/a.csv", trees.pairs("a", 3))
    mine = trees.write("out/date=2026-01-01/batch-00000001.parquet", "mine")
    night = "nightly", "-m", tetragram, "--local", "--settle", 0, "--date", "2026-01-01"
    assert f"{mine}: is in the way" in raypan(*night, "-i", "in", "-o", "out", status=1).err
    assert trees.files_in("out") == [mine] and mine.read_text() == "mine"
    Path("link").symlink_to(".")
    assert "must not be the input's own" in raypan(*night, "-i", "in", "-o", "link", status=1).err
