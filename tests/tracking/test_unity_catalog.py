"""MLflow's own Unity Catalog client, against a stand-in for the service."""

import pytest

from raypan.core.defaults import default_segmenter
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.tracking.registry import Alias, register
from raypan.tracking.run import Run
from raypan.utils.errors import UserError
from tests import programs
from tests.tracking.unity_catalog import Catalog

NAME = "main.authors.style-change"


@pytest.fixture
def catalog(monkeypatch, tmp_path):
    catalog = Catalog()
    with programs.serving(catalog.handler()) as address:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("DATABRICKS_HOST", f"http://{address}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "token")
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        monkeypatch.setenv("MLFLOW_USE_DATABRICKS_SDK_MODEL_ARTIFACTS_REPO_FOR_UC", "false")
        yield catalog
    assert not list(tmp_path.iterdir())  # MLflow's client made no store of its own.


@pytest.mark.slow
def test_a_model_is_registered_once_loaded_and_promoted(catalog, mlflow_store):
    model = default_segmenter()
    with Run.start(mlflow_store, "raypan", "first", "train") as first:
        assert register(first, model, NAME, "candidate", "ok") == f"models:/{NAME}/1"
    with Run.start(mlflow_store, "raypan", "second", "train") as run:
        catalog.takes_uploads = False
        assert register(run, model, NAME, "candidate", "ok") is None
        assert load_model(f"models:/{NAME}/latest", mlflow_store)[1] == f"models:/{NAME}/1"
        catalog.takes_uploads = True
        for _ in range(2):
            assert register(run, model, NAME, "candidate", "ok") == f"models:/{NAME}/3"
    for name in f"models:/{NAME}@candidate", f"models:/{NAME}/latest":
        loaded, exact = load_model(name, mlflow_store)
        assert (loaded.fingerprint(), exact) == (model.fingerprint(), f"models:/{NAME}/3")
    assert load_model(f"runs:/{run.id}/model", mlflow_store)[0].fingerprint() == model.fingerprint()

    alias, history = Alias(mlflow_store, NAME, "In-Use"), list(map(str, range(900, 1000)))
    alias.move(None, "1", [], run.id)
    alias.move("1", "3", [*history, "1"], run.id)
    assert alias.holder() == "3" and alias.earlier("3")[-3:] == ["998", "999", "1"]


@pytest.mark.parametrize(
    ("store", "registry"),
    [("databricks", "databricks-uc"), ("databricks://work", "databricks-uc://work")],
)
def test_databricks_registers_in_unity_catalog_under_three_levels(store, registry):
    assert location.registry_of(store) == registry
    location.check_registrable(store, NAME, "candidate")
    with pytest.raises(UserError, match=r"CATALOG\.SCHEMA\.MODEL"):
        location.check_registrable(store, "style-change-nli", None)


def test_the_open_source_server_takes_no_alias(monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "uc:http://127.0.0.1:1")
    location.check_registrable("runs", NAME, None)
    with pytest.raises(UserError, match="has no aliases"):
        location.check_registrable("runs", NAME, "candidate")
