"""What commit a90a3a6 stored still opens, resumes and continues, with that commit's results."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import raypan as package
from tests import corpora
from tests.released.test_names import assert_holds
from tests.released.write_format_2 import NET, SEARCH


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpack what the release stored into the current folder, and return its results."""
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def tracked(mlflow_store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_store)


@pytest.fixture
def pairs(stored):
    return [each["pair"] for each in corpora.read_jsonl("test/pairs.jsonl")]


def test_an_ngram_net_keeps_its_scores_and_vectors(stored, pairs):
    model = package.load("net")
    assert model.score(pairs) == pytest.approx(stored["scores"], abs=1e-5)
    np.testing.assert_allclose(model.embed(pairs[0]), stored["vectors"], atol=1e-5)


def test_an_adapted_intrinsic_model_keeps_its_evidence(stored, raypan):
    found = json.loads(raypan("segment", "-m", "segmenter", "mixed.txt", "--json").out)
    keys = "verdict", "evidence", "boundaries", "spans", "threshold"
    assert_holds(found, {key: stored["segment"][key] for key in keys})


def test_a_nightly_search_goes_on(stored, tracked, raypan):
    first_entry = Path("leads/_nightly/ledger/00000001.json")
    first_entry.write_text(first_entry.read_text().replace("/tmp/example", str(Path.cwd())))
    shutil.copy("tuesday.jsonl", "inbox")
    raypan(*SEARCH, "-o", "leads", "--date", "2026-01-06", "--local")

    matches = pyarrow.dataset.dataset("leads", partitioning="hive").to_table().to_pylist()
    for ours, theirs in zip(matches, stored["matches"], strict=True):
        keys = ["id", "rank", "source", "batch", "date"]  # Scores are normalised otherwise now.
        keys += ["candidate", "score", "match"] if theirs["batch"] == 1 else []
        assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    second_entry = json.loads(first_entry.with_name("00000002.json").read_text())
    assert second_entry["model"] == json.loads(first_entry.read_text())["model"]
    assert not Path("leads/_nightly/vectors").exists() and not list(Path().glob("leads/*/seen/*"))


def test_a_nightly_searchs_matches_stay_current_although_their_table_is_gone(
    stored, tracked, raypan
):
    (batch,) = Path("leads").glob("date=*/*.parquet")
    rows = pq.ParquetFile(batch).read()  # The stored model is too weak to have found a match.
    pq.write_table(rows.set_column(4, "match", pc.equal(rows["rank"], 1)), batch)
    Path("inbox/monday.jsonl").unlink()
    assert "no longer has 1 table" in raypan(*SEARCH, "-o", "leads", "--local").err
    current = pd.read_parquet("leads/_current.parquet")
    assert list(map(str, current["first_raised"])) == ["2026-01-05"] * 4


def test_a_nightly_search_is_upgraded_with_nothing_new_and_can_then_forget(stored, tracked, raypan):
    first_entry = Path("leads/_nightly/ledger/00000001.json")
    first_entry.write_text(first_entry.read_text().replace("/tmp/example", str(Path.cwd())))
    assert "nightly` command once" in raypan("forget", "-o", "leads", "new-70", status=1).err
    night = json.loads(raypan(*SEARCH, "-o", "leads", "--local", "--json").out)
    assert (night["records"], night["seen_accounts"], night["files"]) == (0, 4, [])
    assert "Removed 1 new account" in raypan("forget", "-o", "leads", "new-70").out
    assert not [f for f in Path("leads").rglob("*") if f.is_file() and b"new-70" in f.read_bytes()]
    assert set(pd.read_parquet("leads")["id"]) == {"new-71", "new-72", "new-73"}


@pytest.mark.slow
def test_a_registered_model_loads_in_mlflow_and_in_raypan(stored, pairs, mlflow_store):
    import mlflow.pyfunc

    served = mlflow.pyfunc.load_model("registered")
    answers = served.predict(pd.DataFrame(pairs, columns=["text1", "text2"]))
    assert answers["value"].tolist() == pytest.approx(stored["scores"], abs=1e-5)

    client = mlflow.MlflowClient(mlflow_store, mlflow_store)
    client.create_registered_model("released")
    client.create_model_version("released", Path("registered").resolve().as_uri())
    loaded = package.load("models:/released/1", tracking_uri=mlflow_store)
    assert loaded.score(pairs) == pytest.approx(stored["scores"], abs=1e-5)


def test_a_checkpoint_resumes_to_the_released_weights(stored, pairs, raypan, cluster):
    raypan("train", *NET, "output=unfinished")
    assert json.loads(Path("unfinished/metrics.json").read_text())["resumed_from"] == 2
    (last,) = Path("unfinished/checkpoints").glob("step-00000004-*/weights-0000.safetensors")
    ours, theirs = map(safetensors.numpy.load_file, (last, "last-weights.safetensors"))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4, err_msg=name)
    scores = package.load("unfinished/model").score(pairs)
    assert scores == pytest.approx(stored["scores"], abs=1e-3)
