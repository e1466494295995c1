import json
from pathlib import Path

import pandas as pd
import pyarrow.dataset
import pytest

import raypan as package
from raypan.core.catalog import DEFAULT_MODEL
from raypan.core.predictor import Predictor
from raypan.corpus.records import Source
from raypan.corpus.texts import reference
from raypan.storage.uri import Uri
from tests import corpora, trained

pytestmark = pytest.mark.slow

TEXTS = [corpora.prose(writer, 0, 400) for writer in range(24)]
PAIR = corpora.prose(70, 0, 400), corpora.prose(70, 1, 400)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.fixture
def texts(raypan):
    return corpora.write_jsonl(Path("texts.jsonl"), [{"text": text} for text in TEXTS])


def test_every_form_of_input_gives_the_same_texts(raypan, texts):
    pairs = [{"id": n, "pair": TEXTS[n : n + 2]} for n in range(0, 24, 2)]
    corpora.write_jsonl(Path("pan/pairs.jsonl"), pairs)
    corpora.write_jsonl(Path("pan/truth.jsonl"), [{"id": 0, "same": True}])
    pd.DataFrame({"Text1": TEXTS[::2], "Text2": TEXTS[1::2]}).to_csv("pairs.csv", sep=";")
    pd.DataFrame({"body": TEXTS}).to_parquet("own.parquet")
    for n, text in enumerate(TEXTS):
        write(f"files/{n % 2}/{n}.txt", text)
    raypan("prepare", "-i", "pairs.csv", "-o", "prepared", "--local")
    sources = [Source(Uri.of(each)) for each in (texts, "pan", "pairs.csv", "files", "prepared")]
    for source in *sources, Source(Uri.of("own.parquet"), columns={"text": "body"}):
        assert sorted(reference(source)) == [(text, None) for text in sorted(TEXTS)], source


def test_authors_come_from_a_column_or_from_folders(raypan):
    rows = [{"text": text, "Author": f"w{n % 6}"} for n, text in enumerate(TEXTS)]
    for n, row in enumerate(rows):
        write(f"class/{row['Author']}/{n}.txt", row["text"])
    for each in corpora.write_jsonl(Path("class.jsonl"), rows), "class":
        assert set(reference(Source(Uri.of(each)))) == {tuple(r.values()) for r in rows}


def test_the_folder_the_flag_and_python_agree(raypan, texts):
    done = raypan("adapt", "-i", texts, "-o", "new")
    assert "default model" in done.err and "Adapted to 24 texts" in done.out
    assert "24 reference texts" in Path("new/MODEL_CARD.md").read_text()
    files = write("a.txt", PAIR[0]), write("b.txt", PAIR[1])
    found = json.loads(raypan("compare", "-m", "new", *files, "--json").out)
    assert found["verdict"] == "same author"
    at_once = json.loads(raypan("compare", *files, "--reference", texts, "--json").out)
    records = at_once.pop("provenance"), found.pop("provenance")
    assert at_once | {"warnings": []} == found | {"warnings": []}
    assert len({each["reference"]["texts"] for each in records}) == 1
    corpora.write_jsonl(Path("pairs.jsonl"), [{"pair": PAIR}])
    raypan("score", "-i", "pairs.jsonl", "-o", "out", "--reference", texts, "--local")
    saved = package.adapt(None, pd.DataFrame({"text": TEXTS}), "other")["model"]
    assert [
        corpora.read_jsonl("out/answers.jsonl")[0]["value"],
        package.load(saved).score(*PAIR),
        package.load().adapt(TEXTS).score(*PAIR),
        package.load().compare(*PAIR, reference=texts).probability,
    ] == pytest.approx([found["probability"]] * 4)


def test_it_replaces_nothing_and_may_be_repeated(raypan, texts):
    write("mine/notes.txt", "Keep this.")
    assert "exists already" in raypan("adapt", "-i", texts, "-o", "mine", status=1).err
    raypan("adapt", "-i", texts, "-o", "new")
    before = {file: file.stat().st_mtime_ns for file in Path("new").iterdir()}
    raypan("adapt", "-i", texts, "-o", "new")
    fewer = corpora.write_jsonl(Path("fewer.jsonl"), [{"text": text} for text in TEXTS[1:]])
    assert "exists already" in raypan("adapt", "-i", fewer, "-o", "new", status=1).err
    assert {file: file.stat().st_mtime_ns for file in Path("new").iterdir()} == before


def test_bad_input_gets_its_cause(raypan, texts):
    def refusal(*arguments):
        return raypan("adapt", *arguments, "-o", "new", status=1).err

    assert "needs text" in refusal("-i", write("a.csv", "name,body\nx,y\n"))
    assert "table of texts" in refusal("-i", write("b.csv", "id1,id2\nx,y\n"))
    assert "c.jsonl:2" in refusal("-i", write("c.jsonl", '{"text": "x"}\n{"text": [1]}\n'))
    assert "holds no texts" in refusal("-i", Path(write("scans/a.png", "x")).parent)
    assert "cannot be adapted" in refusal("-i", texts, "-m", trained.segmenter())
    assert "reserves" in refusal("-i", texts, "--alias", "latest")
    assert not Path("new").exists()


def test_files_that_are_not_read_are_named(raypan):
    for n, text in enumerate(TEXTS):
        write(f"files/{n}.txt", text)
    write("files/scan.png", "x"), write("files/marks.csv", "name,mark\nx,1\n")
    said = raypan("adapt", "-i", "files", "-o", "new").err
    assert "scan.png" in said and "marks.csv" in said


def test_nightly_takes_it_from_the_registry(raypan, texts):
    store = "--tracking-uri", f"sqlite:///{Path('mlflow.db').resolve()}"
    result = json.loads(raypan("adapt", "-i", texts, "-o", "new", "--json", *store).out)
    assert result["alias"] == "models:/verification-adapted@candidate"
    corpora.write_jsonl(Path("inbox/pairs.jsonl"), [{"id": "p", "pair": PAIR}])
    night = "-i", "inbox", "-o", "scores", "--settle", "0", "--local"
    raypan("nightly", "-m", result["alias"], *night, *store)
    (row,) = pyarrow.dataset.dataset("scores", partitioning="hive").to_table().to_pylist()
    assert row["log10_lr"] == pytest.approx(package.load("new").compare(*PAIR).log10_lr)


def test_the_default_model_is_small_and_holds_no_text():
    files = [each for each in DEFAULT_MODEL.rglob("*") if each.is_file()]
    assert sum(file.stat().st_size for file in files) < 5_000_000
    assert not any(b" of the " in f.read_bytes() for f in files if f.suffix != ".md")
    about = json.loads((DEFAULT_MODEL / "raypan.json").read_text())["about"]
    assert about["sets"]["test"]["report"]["measures"]["overall"] >= 0.94


def test_calibrating_drops_the_error_rates_of_the_earlier_calibration(raypan):
    trials = {"authors": 3, "same": [1.0], "different": [-1.0]}
    trained.noted(Predictor.load(Uri.of(trained.verifier())), population=trials).save(Uri.of("old"))
    own = corpora.write_pairs(Path("own"), 80, range(30, 50), words=300)
    raypan("calibrate", "-m", "old", "-i", own, "-o", "new", "--local")
    pair = write("a.txt", PAIR[0]), write("b.txt", PAIR[1])
    assert "Errors among" in raypan("compare", "-m", "old", *pair).out
    assert "Errors among" not in raypan("compare", "-m", "new", *pair).out
