import pytest

from raypan.tracking import location
from raypan.utils.errors import UserError

SAGEMAKER = "arn:aws:sagemaker:us-east-1:123456789012:mlflow-tracking-server/ours"


@pytest.mark.parametrize(
    "uri",
    ["databricks", "databricks-uc", "databricks://work", SAGEMAKER, "https://host", "mysql://h/d"],
)
def test_a_service_is_passed_on(uri):
    assert location.resolve(uri) == uri


@pytest.mark.parametrize(
    "uri", ["mlflow:5000", "me:hunter2@host:5000/a", "10.0.0.7", "http:/host", "sqlite:runs.db"]
)
def test_an_address_without_its_scheme_is_refused(uri):
    with pytest.raises(UserError, match="Begin a server's address with http://") as raised:
        location.resolve(uri)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "folder"),
    [("runs", "runs"), ("./a:1", "a:1"), ("runs/a:1", "runs/a:1"), ("file:runs", "runs")],
)
def test_a_path_is_a_folder(given, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert location.resolve(given) == f"sqlite:///{tmp_path}/{folder}/mlflow.db"


@pytest.mark.slow
@pytest.mark.parametrize("uri", [SAGEMAKER, "htp://host"])
def test_a_store_that_mlflow_cannot_open_stops_the_job_and_leaves_nothing(uri, raypan, tmp_path):
    from raypan.tracking.run import Run

    with pytest.raises(UserError, match=r"(?i)unsupported"):
        Run.start(uri, "raypan", "one", "train")
    assert not list(tmp_path.iterdir())
