"""What a run and its registered model hold, and a model that is served without raypan."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

from raypan import api
from raypan.core import catalog
from raypan.core.defaults import default_segmenter
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.client import connect
from raypan.tracking.loader import load_model
from raypan.tracking.registry import download, register
from raypan.tracking.run import Run
from raypan.utils.errors import UserError
from tests import corpora, trained
from tests.trained import noted

pytestmark = pytest.mark.slow

TEXTS = [corpora.prose(0, piece, 400) for piece in range(2)]
SERVER = """
import builtins, json, os, sys
sys.path = [each for each in sys.path if not os.path.exists(f"{each}/raypan/api.py")]
imported, plain = set(), builtins.__import__

def noting(name, scope=None, *rest, **more):
    if (scope or {}).get("__name__", "").startswith("raypan."):
        imported.add(name.partition(".")[0])
    return plain(name, scope, *rest, **more)

builtins.__import__ = noting
from mlflow.pyfunc import load_model, scoring_server
model = load_model(sys.argv[1])
schema = model.metadata.get_input_schema()
answer = scoring_server.invocations(sys.stdin.read(), "application/json", model, schema).response
print(json.dumps([answer, sys.modules["raypan"].__file__, sorted(imported)]))
"""


def registered(store, predictor, name):
    with Run.start(store, "raypan", name, "train") as run:
        predictor = noted(predictor, run=run.id)
        version = register(run, predictor, name, "candidate", "ok", {"validation/auc": 0.75})
    return run, version


def downloaded(store, version, folder):
    download(store, version, str(folder))
    return str(next(folder.rglob("MLmodel")).parent)


@pytest.fixture(scope="module")
def verifier(mlflow_store):
    return registered(mlflow_store, Predictor.load(Uri.of(trained.verifier())), "served")


def served(folder, rows):
    """By a process that cannot import this checkout. Its imports must all be requirements."""
    command = sys.executable, "-I", "-c", SERVER, folder
    body = json.dumps({"dataframe_records": rows})
    done = subprocess.run(command, input=body, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    answer, code, imported = json.loads(done.stdout)
    owners = metadata.packages_distributions()
    needed = {owners[name][0].lower().replace("_", "-") for name in imported if name in owners}
    pins = Path(folder, "requirements.txt").read_text().split()
    required = {each.partition("==")[0] for each in pins}
    assert "raypan.zip" in code and "raypan" not in required
    assert needed - {"raypan"} <= required
    return json.loads(answer, parse_constant=pytest.fail)["predictions"]


def test_a_verifier_serves_without_raypan_and_writes_valid_json(verifier, mlflow_store, tmp_path):
    rows = [
        {"id": n, "text1": TEXTS[0], "text2": other} for n, other in enumerate([TEXTS[1], None])
    ]
    whole, lacking = served(downloaded(mlflow_store, verifier[1], tmp_path), rows)
    assert (whole["id"], whole["reason"]) == ("0", None) and whole["value"] > 0.5
    assert lacking["value"] == 0.5 and "text2" in lacking["reason"]


def test_so_does_a_style_change_model(mlflow_store, tmp_path):
    version = registered(mlflow_store, default_segmenter(), "served-changes")[1]
    rows = [{"text": "\n".join(TEXTS)}, {"text": None}]
    whole, lacking = served(downloaded(mlflow_store, version, tmp_path), rows)
    assert len(whole["changes"]) == 1 and whole["reason"] is None
    assert lacking["changes"] is None and lacking["reason"]


def test_a_column_of_texts_gets_vectors(verifier, mlflow_store, tmp_path):
    model = mlflow.pyfunc.load_model(downloaded(mlflow_store, verifier[1], tmp_path))
    expected = api.load(trained.verifier()).embed(TEXTS)
    for given in pd.DataFrame({"text": TEXTS}), {"text": TEXTS}:
        answers = model.predict(given)
        assert answers["id"].tolist() == ["1", "2"]
        np.testing.assert_allclose(answers["vector"].tolist(), expected, atol=1e-6)
    rows = [{"id": n, "text": text} for n, text in enumerate([None, "Too short.", TEXTS[0]])]
    body, schema = json.dumps({"dataframe_records": rows}), model.metadata.get_input_schema()
    answer = scoring_server.invocations(body, "application/json", model, schema).response
    lacking, short, whole = json.loads(answer, parse_constant=pytest.fail)["predictions"]
    assert lacking["vector"] is short["vector"] is whole["reason"] is None
    assert "missing" in lacking["reason"] and "too short" in short["reason"]
    assert whole["id"] == "2" and whole["vector"] == pytest.approx(expected[0], abs=1e-6)


def test_a_signature_leaves_each_form_of_input_working(verifier, mlflow_store, tmp_path):
    model = mlflow.pyfunc.load_model(downloaded(mlflow_store, verifier[1], tmp_path))
    assert model.metadata.get_input_schema().input_names()[:2] == ["text1", "text2"]
    assert len(model.predict(model.input_example)) == 1
    columns = {"text1": TEXTS[:1] * 2, "text2": TEXTS[1:] * 2}
    forms = pd.DataFrame(columns), columns, pd.DataFrame({"pair": [TEXTS, TEXTS]})
    values = [model.predict(each)["value"].tolist() for each in forms]
    assert values == [values[0][:1] * 2] * 3
    with pytest.raises(UserError, match="needs the columns text1 and text2"):
        model.predict(pd.DataFrame({"first": TEXTS, "second": TEXTS}))


def test_a_scoring_run_shows_its_data_and_the_logged_model(verifier, mlflow_store, pairs, raypan):
    (run, version), client = verifier, connect(mlflow_store)
    (output,) = client.get_run(run.id).outputs.model_outputs
    model = client.get_logged_model(output.model_id)
    assert model.status == "READY" and [each.value for each in model.metrics] == [0.75]
    assert load_model(f"runs:/{run.id}/model", mlflow_store)[0].metadata.run == run.id
    where = "--tracking-uri", mlflow_store, "--experiment", "linked"
    raypan("score", "-m", version, "-i", pairs, "-o", "out", "--local", *where)
    (scoring,) = client.search_runs([client.get_experiment_by_name("linked").experiment_id])
    inputs = client.get_run(scoring.info.run_id).inputs
    assert [each.model_id for each in inputs.model_inputs] == [model.model_id]
    assert [json.loads(each.dataset.source) for each in inputs.dataset_inputs] == [
        {"uri": str(pairs)}
    ]


def test_the_registry_may_be_another_store(mlflow_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", "registry.db")
        version = registered(mlflow_store, default_segmenter(), "elsewhere")[1]
        assert [load_model(version, each)[1] for each in (mlflow_store, None)] == [version] * 2
    with pytest.raises(UserError, match="not found"):
        load_model(version, mlflow_store)


def test_an_artifact_that_cannot_be_uploaded_holds_up_nothing(mlflow_store, tmp_path, caplog):
    with Run.start(mlflow_store, "raypan", "blocked", "train", keep=Uri.of(tmp_path)) as run:
        artifacts = Path(Uri.of(run.client.get_run(run.id).info.artifact_uri).path)
        artifacts.mkdir(parents=True, exist_ok=True)
        (artifacts / "pages").write_text("in the way")
        run.text("pages/card.md", "card")
        run.text("second.txt", "second")
        run.metrics({"loss": 1.0})
        assert register(run, default_segmenter(), "blocked", None, "ok")
    logged = run.client.get_run(run.id)
    assert (logged.info.status, logged.data.metrics) == ("FINISHED", {"loss": 1.0})
    assert (artifacts / "second.txt").exists() and "pages/card.md could not be" in caplog.text
    (artifacts / "pages").unlink()
    with Run.start(mlflow_store, "raypan", "next", "train", keep=Uri.of(tmp_path)):
        assert (artifacts / "pages" / "card.md").read_text() == "card"
    assert not list(tmp_path.glob(f"{location.KEPT}*"))


@pytest.mark.parametrize("alias", ["latest", "v2", "LATEST"])
def test_a_reserved_alias_is_refused_with_the_settings(alias):
    with pytest.raises(UserError, match="MLflow reserves"):
        catalog.load_recipe("style-change/random", {"data.train": "x", "tracking.alias": alias})
