"""MLflow's basic-auth app, as a user who may edit an experiment and a model but not delete."""

import logging
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient
from mlflow.server.auth.client import AuthServiceClient

from raypan.core.defaults import default_segmenter
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.tracking.registry import Alias, register
from raypan.tracking.run import Run
from raypan.utils.errors import UserError
from tests.tracking.servers import Server

pytestmark = pytest.mark.slow

PASSWORD = "correct-horse-battery"
SETTINGS = f"""[mlflow]
default_permission = READ
database_uri = sqlite:///users.db
admin_username = admin
admin_password = {PASSWORD}
auth_cache_ttl_seconds = 600
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "auth.ini").write_text(SETTINGS)
    secrets = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": "key"}
    server = Server(folder, "--app-name=basic-auth", **secrets)
    server.start()
    try:
        AuthServiceClient(server.uri("admin", PASSWORD)).create_user("editor", PASSWORD)
        yield server
    finally:
        server.kill()


@pytest.fixture
def team(server, request, tmp_path):
    """An experiment and a registered model of one name, which the admin owns."""
    name, owner, uri = request.node.name, *(server.uri(e, PASSWORD) for e in ("admin", "editor"))
    admin, rights = MlflowClient(owner, owner), AuthServiceClient(owner)
    experiment = admin.create_experiment(name)
    admin.create_registered_model(name)
    rights.grant_user_permission("editor", "registered_model", name, "EDIT")
    rights.grant_user_permission("editor", "experiment", experiment, "EDIT")
    return SimpleNamespace(
        name=name,
        uri=uri,
        admin=admin,
        experiment=experiment,
        start=lambda: Run.start(uri, name, "job", "train", keep=Uri.of(tmp_path)),
        revoke=lambda: rights.revoke_user_permission("editor", "experiment", experiment),
        grant=lambda: rights.grant_user_permission("editor", "experiment", experiment, "EDIT"),
    )


def warnings_in(caplog):
    return [each.message for each in caplog.records if each.levelno >= logging.WARNING]


def test_a_resumed_run_is_logged_registered_and_promoted(team, tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt), team.start() as first:
        first.metrics({"loss": 2.0}, 1)
        raise KeyboardInterrupt
    with Run.reopen(team.uri, first.id, Uri.of(tmp_path)) as run:
        run.metrics({"loss": 1.0}, 2)
        run.text("pages/card.md", "card")
        versions = [register(run, default_segmenter(), team.name, "candidate", "ok") for _ in "ab"]
    assert versions == [f"models:/{team.name}/1"] * 2
    logged = team.admin.get_run(run.id)
    assert (logged.info.status, logged.data.metrics) == ("FINISHED", {"loss": 1.0})
    assert "raypan.error" not in logged.data.tags
    Alias(team.uri, team.name, "champion").move(None, "1", [], run.id)
    assert load_model(f"models:/{team.name}@champion", team.uri)[1] == versions[0]
    assert not warnings_in(caplog) and not list(tmp_path.iterdir())


def test_a_refused_write_holds_up_no_other(team, tmp_path, caplog):
    others = team.admin.create_logged_model(team.admin.create_experiment("another team's"))
    with team.start() as run:
        run.metrics({"forbidden": 1.0}, model_id=others.model_id)
        run.metrics({"loss": 1.0})
        assert run.flush()
    logged = team.admin.get_run(run.id)
    assert (logged.info.status, logged.data.metrics) == ("FINISHED", {"loss": 1.0})
    refusal, lack = warnings_in(caplog)
    assert "403" in refusal and f"kept in {tmp_path}" in lack


def test_what_was_refused_arrives_once_the_right_is_back(team, tmp_path, caplog):
    with pytest.raises(ValueError), team.start() as first:
        team.revoke()
        for step in range(30):
            first.metrics({"loss": 1.0}, step)
        raise ValueError
    assert len(warnings_in(caplog)) <= 4 and PASSWORD not in caplog.text
    team.grant()
    with Run.reopen(team.uri, first.id, Uri.of(tmp_path)):
        pass
    history = team.admin.get_metric_history(first.id, "loss")
    assert sorted(point.step for point in history) == list(range(30))
    assert team.admin.get_run(first.id).info.status == "FINISHED"
    assert not list(tmp_path.glob(f"{location.KEPT}*"))


def test_what_only_an_owner_could_restore_is_named(team, caplog):
    run = team.start()
    team.admin.delete_run(run.id)
    with pytest.raises(UserError):
        Run.reopen(team.uri, run.id)
    assert f"run {run.id} cannot be continued" in caplog.text
    team.admin.delete_experiment(team.experiment)
    with pytest.raises(UserError, match="is deleted, and this user may not restore it"):
        team.start()


def test_a_new_experiment_and_a_new_model_need_no_grant(team):
    with Run.start(team.uri, "own", "job", "train") as run:
        assert register(run, default_segmenter(), "own", "candidate", "ok") == "models:/own/1"
