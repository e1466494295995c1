import json
import shutil
from dataclasses import replace

import pytest
import safetensors.numpy
from mlflow import MlflowClient

from raypan.core.calibration import Calibration
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.lifecycle import promotion
from raypan.storage.uri import Uri
from raypan.tracking.loader import load_model
from raypan.tracking.registry import register
from raypan.tracking.run import Run
from tests import corpora, fitting, trees
from tests.trained import noted

pytestmark = pytest.mark.slow

POOR, GOOD, TWIN, COLLAPSED = (f"models:/m/{number}" for number in (1, 2, 3, 4))


@pytest.fixture(scope="module")
def registry(tetragram, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    good = Predictor.load(Uri.of(tetragram))
    poor = replace(good, calibration=Calibration(slope=-1))
    for model in poor, good, good, noted(good, status="collapsed"):
        with Run.start(str(folder), "raypan", "one", "train") as run:
            assert register(run, model, "m", "candidate", model.metadata.status)
    return folder / "mlflow.db"


@pytest.fixture
def client(registry, raypan, tmp_path):
    shutil.copy(registry, tmp_path)
    return MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)


@pytest.fixture
def promote(client, raypan, pairs):
    def promote(model, status=0):
        return raypan("promote", "-m", model, "-i", pairs, "--local", "--json", status=status)

    return promote


def champion(client):
    return f"models:/m/{client.get_registered_model('m').aliases.get('champion')}"


def test_only_a_model_that_is_no_worse_takes_the_alias_and_each_step_rolls_back(
    client, promote, raypan
):
    for model in POOR, GOOD, TWIN:
        assert json.loads(promote(model).out)["decision"] == "promoted"
        assert champion(client) == model
    assert json.loads(promote(TWIN).out)["decision"] == "unchanged"
    refusal = json.loads(promote(POOR, status=3).out)
    assert champion(client) == refusal["holder"] == TWIN
    (run,) = client.search_runs(["1"], "tags.`raypan.decision` = 'refused'")
    figures = run.data.metrics
    assert figures["candidate/overall"] < figures["holder/overall"]
    assert figures["holder/overall"] == refusal["measures"]["holder"]["overall"]

    promote(GOOD)
    for expected in TWIN, GOOD, POOR:
        assert expected in raypan("promote", "-m", "models:/m", "--rollback").out
        assert champion(client) == expected
    assert "no earlier" in raypan("promote", "-m", "models:/m", "--rollback", status=1).err


def test_a_collapsed_model_is_refused_though_no_other_holds_the_alias(client, promote):
    verdict = json.loads(promote("models:/m@candidate", status=3).out)
    assert (verdict["candidate"], verdict["decision"]) == (COLLAPSED, "refused")
    assert "champion" not in client.get_registered_model("m").aliases


def test_aliases_that_move_meanwhile_mislead_nobody(client, promote, monkeypatch):
    def meanwhile(alias, version):
        def judge(*given):
            client.set_registered_model_alias("m", alias, version)
            return False

        monkeypatch.setattr(promotion, "gives_one_answer", judge)

    client.set_registered_model_alias("m", "candidate", "2")
    meanwhile("candidate", "1")
    promote("models:/m@candidate")
    assert champion(client) == GOOD
    meanwhile("champion", "1")
    assert "was moved while" in promote(TWIN, status=1).err
    assert champion(client) == POOR


def test_its_figures_on_a_folder_of_authors_are_those_of_evaluate(client, raypan, tmp_path):
    for writer in range(6):
        for number in range(2 + writer % 3):
            trees.write(tmp_path / f"in/w{writer}/{number}.txt", corpora.prose(writer, number, 300))
    verdict = json.loads(raypan("promote", "-m", GOOD, "-i", "in", "--local", "--json").out)
    raypan("score", "-m", GOOD, "-i", "in", "-o", "out", "--local")
    measured = json.loads(raypan("evaluate", "-i", "in", "-a", "out", "--json").out)
    del measured["cllr"]  # PAN's file lacks the likelihood ratios inside the band.
    assert {key: verdict["measures"]["candidate"][key] for key in measured} == pytest.approx(
        measured
    )


def test_the_default_never_prefers_a_model_that_ranks_worse(client, promote, raypan, pairs):
    """The weaker model has a threshold that suits the data, and the better one's is far off."""
    good = load_model(GOOD)[0]
    weights = safetensors.numpy.load(good.model.files[WEIGHTS])
    weights["band"] -= 0.1
    files = {**good.model.files, WEIGHTS: safetensors.numpy.save(weights)}
    replace(good, model=type(good.model)(good.model.settings, files)).save(Uri.of("good"))
    raypan("register", "-m", "good", "--name", "m", "--alias", "champion")
    corpus = corpora.load("verification", pairs, "staged")
    weak = fitting.fit("verification/tetragram", corpus, "model.vocabulary=12")
    fitted = Calibration.platt(corpus.labels, weak.score(corpus.read()).values)
    replace(weak, calibration=fitted).save(Uri.of("weak"))
    raypan("register", "-m", "weak", "--name", "m")
    verdict = json.loads(promote("models:/m@candidate", status=3).out)
    ours, theirs = verdict["measures"].values()
    assert ours["overall"] > theirs["overall"] and ours["auc"] < theirs["auc"]
    assert verdict["measure"] == "auc_unbanded"


def test_a_calibrated_model_is_registered_once_and_becomes_champion(client, promote, raypan, pairs):
    promote(GOOD)
    raypan("calibrate", "-m", GOOD, "-i", pairs, "-o", "calibrated", "--local")
    for _ in range(2):
        printed = raypan("register", "-m", "calibrated", "--name", "m").out
        assert printed == "Registered: models:/m/5 and models:/m@candidate\n"
    verdict = json.loads(promote("models:/m@candidate").out)
    assert (verdict["measure"], champion(client)) == ("cllr", "models:/m/5")
    stored = Predictor.load(Uri.of("calibrated"))
    assert load_model("models:/m@champion")[0].manifest() == stored.manifest()
    (run,) = client.search_runs(["1"], "params.candidate = 'models:/m/5'")
    (used,) = client.get_run(run.info.run_id).inputs.model_inputs
    assert client.get_logged_model(used.model_id).tags["raypan.model"] == stored.fingerprint()
    assert "where lower is better" in promote(GOOD, status=3).out
    line = raypan("promote", "-m", POOR, "-i", pairs, "--local", "--measure", "c@1", status=3).out
    assert ": c@1 0." in line


def test_an_alias_that_register_moves_rolls_back_and_a_failed_model_gets_none(client, raypan):
    for model in POOR, GOOD:
        raypan("register", "-m", model, "--name", "m", "--alias", "champion")
    assert champion(client) == TWIN
    raypan("promote", "-m", "models:/m", "--rollback")
    assert champion(client) == POOR
    failed = json.loads(raypan("register", "-m", COLLAPSED, "--name", "m", "--json").out)
    assert (failed["version"], failed["alias"]) == (COLLAPSED, None)
    for wrong in ["--name", "a/b"], ["--name", "m", "--alias", "latest"]:
        assert len(raypan("register", "-m", GOOD, *wrong, status=1).err.splitlines()) == 1


def test_it_scores_on_ray(cluster, client, raypan, pairs):
    assert raypan("promote", "-m", GOOD, "-i", pairs).out.startswith(f"Promoted: {GOOD}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m models:/m/1", "either -i"),
        ("-m folder -i .", "only a registered model"),
        ("-m models:/other@candidate -i .", "not found"),
        ("-m models:/m/1 -i . --alias v2", "does not take 'v2'"),
        ("-m models:/m/1 -i . --measure Cllr", "Did you mean cllr?"),
        ("-m models:/m/1 --rollback", "takes -m models:/m,"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, client, raypan):
    (line,) = raypan("promote", *arguments.split(), status=1).err.splitlines()
    assert message in line
