import json

import pytest

from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from tests import corpora, fitting


@pytest.fixture(params=["verification", "style-change"])
def task(request, raypan, tmp_path):
    """Its corpus is in `given`, and prepared in `prepared`."""
    if request.param == "verification":
        corpora.write_pairs(tmp_path / "given", 40, range(4), words=30)
        corpora.write_authored(tmp_path / "given/texts.jsonl", range(4), words=30)
    else:
        corpora.write_documents(tmp_path / "given")
    raypan("prepare", "-i", "given", "-o", "first", "--local")
    (tmp_path / "first").rename(tmp_path / "prepared")
    return request.param


def test_training_scoring_and_evaluation_cannot_tell_it_from_its_source(task, raypan, tmp_path):
    given, prepared = (corpora.load(task, each, tmp_path / "s") for each in ("given", "prepared"))
    assert prepared.fingerprint() == given.fingerprint()
    assert prepared.read() == given.read()
    recipe = "verification/tetragram" if task == "verification" else "style-change/random"
    fitting.fit(recipe, prepared).save(Uri.of("model"))
    results = []
    for name in "given", "prepared":
        raypan(
            "score", "-m", "model", "-i", name, "-o", f"{name}-out", "--local", "--format", "csv"
        )
        printed = raypan("evaluate", "-i", name, "-a", f"{name}-out", "--json", "--details").out
        results.append([(tmp_path / f"{name}-out/answers.csv").read_bytes(), json.loads(printed)])
    assert results[0] == results[1]


def test_each_text_is_stored_once(task, tmp_path):
    corpus = corpora.load(task, "given", tmp_path / "s")
    texts = {text for record in corpus.read() + corpus.read(corpus.known) for text in record.texts}
    assert json.loads((tmp_path / "prepared/_corpus.json").read_text())["texts"] == len(texts)


@pytest.mark.parametrize("pattern", ["records/*", "texts/*", "index.parquet"])
def test_damage_is_named(pattern, task, tmp_path):
    file = min((tmp_path / "prepared").glob(pattern))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(UserError, match=f"{file}: damaged"):
        corpora.load(task, "prepared", tmp_path / "s")


def test_it_overwrites_nothing(task, raypan, tmp_path):
    raypan("prepare", "-i", "given", "-o", "prepared")
    assert "exists already" in raypan("prepare", "-i", "given", "-o", "given", status=1).err
    next((tmp_path / "given").glob("truth*")).touch()
    assert "changed input" in raypan("prepare", "-i", "given", "-o", "prepared", status=1).err


def test_a_corpus_without_labels_is_for_scoring_only(task, raypan, tmp_path):
    for file in (tmp_path / "given").glob("truth*"):
        file.unlink()
    assert "without labels" in raypan("prepare", "-i", "given", "-o", "bare", "--local").out
    assert len(corpora.load(task, "bare", tmp_path / "s", labelled=False)) in (20, 40)
    with pytest.raises(UserError, match="no labels"):
        corpora.load(task, "bare", tmp_path / "s")
    other = "style-change" if task == "verification" else "verification"
    with pytest.raises(UserError, match=f"is a corpus for {task}"):
        corpora.load(other, "bare", tmp_path / "s")


def test_a_failed_call_can_be_repeated(raypan, tmp_path):
    file = corpora.write_jsonl(tmp_path / "pairs.jsonl", [{"id": "a", "pair": ["x", "y"]}] * 2)
    raypan("prepare", "-i", file, "-o", "out", "--local", status=1)
    corpora.write_jsonl(file, [{"id": "a", "pair": ["x", "y"]}])
    assert "1 pairs" in raypan("prepare", "-i", file, "-o", "out", "--local").out
