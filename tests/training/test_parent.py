"""`train.init_from`, and the other ways in which one run follows from another."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import safetensors.torch
import torch
from mlflow import MlflowClient

from raypan.config import recipes
from raypan.core import catalog
from raypan.core.calibration import Calibration
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.corpus.builder import CorpusBuilder
from raypan.storage.uri import Uri
from raypan.training import export
from raypan.training.datasets import read_datasets
from raypan.training.fit import FitResult
from raypan.training.output import results
from raypan.training.parent import Parent
from raypan.utils.errors import UserError
from tests import backbones, corpora, networks

SMALL_CNN = "model.filters=8", "model.window_characters=20", "model.vocabulary=40"
# Each neural recipe: its kind of backbone, and settings that the recipe does not have.
NEURAL = {
    "style-change/nli": ("bert", ["model.pooling=mean", "model.layers=1"]),
    "style-change/document": ("bert", ["model.unit_tokens=16"]),
    "verification/siamese": ("bert", ["model.max_tokens=32"]),
    "verification/longformer": ("roberta", ["model.attention_window=16", "model.window_tokens=15"]),
    "verification/charcnn": (None, SMALL_CNN),
    "verification/ngram-net": (None, ["model.vocabulary=300", "model.dimensions=8"]),
    "verification/evidence": (None, ["model.pretrained=false"]),
}


def load(recipe, *assignments):
    given = recipes.parse_overrides(["data.train=in", *assignments])
    return catalog.load_recipe(str(recipe), given)


def corpus_of(task, folder, writers=range(10), words=150):
    if task == "verification":
        data = corpora.write_authored(folder / "texts.jsonl", writers, 2, words)
    else:
        data = corpora.write_documents(folder / "documents", 6, writers[0])
    return corpora.load(task, data, folder / "staged")


def saved(recipe, folder, *own):
    settings = load(recipe, *own)
    kind = catalog.model(settings.task, settings.model.name).trainable()
    model = kind.untrained(settings.model, corpus_of(settings.task, folder), 7)
    Predictor(catalog.task(settings.task), model, Calibration(slope=3)).save(Uri.of(folder / "m"))
    return model


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    saved("verification/ngram-net", folder, *NEURAL["verification/ngram-net"][1])
    return folder / "m"


def child_of(settings, folder, **corpus):
    data = corpus_of(settings.task, folder / "new", range(20, 30), **corpus)
    return Parent.load(settings).child(data, Uri.of(folder / "first"))


@pytest.mark.parametrize("recipe", NEURAL)
def test_a_child_begins_as_its_parent_and_needs_no_backbone(recipe, tmp_path):
    kind, own = NEURAL[recipe]
    backbone = [f"model.backbone={backbones.tiny(kind, tmp_path / 'b')}"] if kind else []
    parent = saved(recipe, tmp_path, *own, *backbone)
    shutil.rmtree(tmp_path / "b", ignore_errors=True)
    child = child_of(load(recipe, f"train.init_from={tmp_path / 'm'}"), tmp_path)
    assert child.settings == parent.settings
    ours, theirs = (safetensors.torch.load(bytes(each.files[WEIGHTS])) for each in (child, parent))
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    changed = {name for name in parent.files if child.files[name] != parent.files[name]}
    assert changed <= {WEIGHTS, "screen.json"} or recipe == "verification/evidence"
    if recipe.endswith(("nli", "ngram-net")):
        records = corpora.load(
            "style-change", corpora.write_documents(tmp_path / "d", 1), tmp_path / "s"
        ).read()
        expected = networks.scores(parent.on(networks.CPU), records)
        assert networks.scores(child.on(networks.CPU), records) == pytest.approx(expected)


def test_the_users_own_keys_win_over_the_parents(net, tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text("extends: verification/ngram-net\nmodel: {dropout: 0.25}\n")
    given = load(recipe, f"train.init_from=file://{net}", "model.scale=5", "model.vocabulary=300")
    model = Parent.load(given).settings.model
    assert (model.dropout, model.scale, model.dimensions) == (0.25, 5, 8)


def test_a_child_reads_texts_as_short_as_its_own(net, tmp_path):
    child = child_of(load("verification/ngram-net", f"train.init_from={net}"), tmp_path, words=35)
    text = corpora.prose(0, 0, 35)[:150]
    assert Predictor.load(Uri.of(net)).model.screen(text)
    assert not child.screen(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verification/siamese", "its model is ngram-net, and the recipe's is siamese"),
        ("style-change/nli", "it is a verification model, not a style-change model"),
        ("verification/stylometric", "stylometric has no network"),
        ("verification/ngram-net model.dimensions=16", "It has model.dimensions=8."),
        ("verification/ngram-net model.vocabulary=500", "has model.vocabulary=300, which cannot"),
        ("verification/ngram-net model.dimension=8", "Did you mean model.dimensions?"),
        ("verification/ngram-net train.init_from=/absent", "train.init_from: /absent"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(arguments, message, net, tmp_path):
    recipe, *own = arguments.split()
    with pytest.raises(UserError) as error:
        child_of(load(recipe, f"train.init_from={net}", *own), tmp_path)
    assert message in str(error.value)


def test_a_vocabulary_of_another_script_is_refused(net, tmp_path):
    greek = {code: code + 848 for code in range(ord("a"), ord("z"))}
    rows = [{"text": corpora.prose(n, 0).translate(greek), "author": n % 4} for n in range(8)]
    corpus = corpora.load("verification", corpora.write_jsonl(tmp_path / "a.jsonl", rows), tmp_path)
    parent = Parent.load(load("verification/ngram-net", f"train.init_from={net}"))
    with pytest.raises(UserError, match=r"cannot read most of data\.train"):
        parent.child(corpus, Uri.of(tmp_path / "first"))


def test_a_run_may_not_replace_its_parent(net, tmp_path):
    shutil.copytree(net, tmp_path / "model")
    given = f"train.init_from={tmp_path / 'model'}", "overwrite=true"
    with pytest.raises(UserError, match="is an input"):
        results.check_writable(Uri.of(tmp_path), load("verification/ngram-net", *given))


def sets_of(settings, folder, seen=None):
    builder = CorpusBuilder(Uri.of(mkdtemp(dir=folder)))
    return read_datasets(settings, catalog.task(settings.task), builder, seen=seen)


def exported(recipe, data, folder):
    """Write an untrained model as a job with this data would, and return what it held out."""
    own = NEURAL[recipe][1] + ["seed=3", "data.split.fraction=0.3", "calibration.enabled=false"]
    if backbone := NEURAL[recipe][0]:
        own += [f"model.backbone={backbones.tiny(backbone, folder / 'backbone')}"]
    settings = load(recipe, f"data.train={data}", *own)
    sets, fingerprints = sets_of(settings, folder)
    model = catalog.model(settings.task, settings.model.name).trainable()
    model = model.untrained(settings.model, sets.train, 0)
    guesses = np.linspace(0.1, 0.9, len(sets.validation.labels))
    raw = {"validation": Scores(guesses, [None] * len(sets.validation))}
    fitted = FitResult(Predictor(catalog.task(settings.task), model), raw)
    export.write_model(settings, sets, fingerprints, fitted, Uri.of(folder / "parent"), {})
    return sets.record()["validation"]


def held_out_by_child(recipe, data, folder, *own):
    given = f"data.train={data}", f"train.init_from={folder}/parent/model", "seed=1"
    parent = Parent.load(load(recipe, *given, *own))
    sets, fingerprints = sets_of(parent.settings, folder, parent.seen_records())
    parent.warn(fingerprints)
    return sets.record()["validation"]


def test_a_child_holds_out_its_parents_authors_whatever_its_seed(tmp_path, caplog):
    data = corpora.write_authored(tmp_path / "texts.jsonl", range(30), 2, 100)
    job = "verification/ngram-net", data, tmp_path
    theirs = exported(*job)["authors"]
    assert len(theirs) == 9 and held_out_by_child(*job)["authors"] == theirs
    assert held_out_by_child(*job, "seed=3")["authors"] == theirs
    assert "too good" not in caplog.text
    assert held_out_by_child(*job, "seed=3", "data.split.seed=1")["authors"] != theirs
    assert "it has seen the validation data" in caplog.text


def test_a_child_holds_out_only_documents_that_its_parent_has_not_seen(tmp_path, caplog):
    data = corpora.write_documents(tmp_path / "data", 60)
    job = "style-change/nli", data, tmp_path
    theirs = set(exported(*job)["ids"])
    own = "data.split.fraction=0.9", "data.split.seed=5"
    assert set(held_out_by_child(*job, *own)["ids"]) == theirs
    corpora.write_documents(data, 120)
    unseen = theirs | {f"problem-{number}" for number in range(61, 121)}
    ours = set(held_out_by_child(*job, *own)["ids"])
    assert ours < unseen and len(ours) == len(unseen) // 2
    assert "too good" not in caplog.text
    held_out_by_child(*job, f"data.validation={data}")
    assert "train.init_from trained on 42 of the 120 validation documents" in caplog.text


def test_the_splits_own_seed_holds_out_the_same_data_for_any_run(tmp_path):
    data = f"data.train={corpora.write_documents(tmp_path / 'data', 60)}"
    runs = ["seed=4"], ["seed=1", "data.split.seed=4"], ["seed=1"]
    held = [sets_of(load("style-change/trees", data, *own), tmp_path)[0].record() for own in runs]
    assert held[0] == held[1] != held[2]


def test_keys_that_are_not_used_leave_a_runs_identity_as_released():
    plain = load("verification/ngram-net")
    named = load("verification/ngram-net", "tracking.run_name=a", "tracking.tags.b=c")
    assert "init_from" not in results.shown(plain)["train"]
    assert "seed" not in results.shown(plain)["data"]["split"]
    assert results.digest(plain) == results.digest(named)
    assert results.digest(plain) != results.digest(
        load("verification/ngram-net", "train.init_from=a")
    )


@pytest.mark.deployment
def test_a_run_follows_its_registered_parent_and_repeats(cluster, net, raypan, monkeypatch):
    """The alias moves while the run is unfinished, and again when the run takes it."""
    raypan("register", "-m", net, "--name", "net")
    corpora.write_authored(Path("texts.jsonl"), range(20, 40), 2, 150)
    job = (
        *("train", "verification/ngram-net", "data.train=texts.jsonl", "data.pairs=80"),
        *("train.init_from=models:/net@candidate", "tracking.name=net", "output=out"),
        *("train.max_steps=2", "train.batch_size=8", "train.learning_rate=1e-6"),
        *("calibration.enabled=false", "tracking.alias_if_collapsed=true"),
        *("tracking.run_name=March", "tracking.tags.team.name=forensics"),
    )

    def interrupt(*given):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(export, "write_model", interrupt)
        raypan(*job, status=130)
    parent = Predictor.load(Uri.of(net))
    replace(parent, calibration=Calibration()).save(Uri.of("other"))
    raypan("register", "-m", "other", "--name", "net")
    raypan(*job)
    metrics, child = (
        json.loads(Path("out/metrics.json").read_text()),
        Predictor.load(Uri.of("out/model")),
    )
    assert (metrics["resumed_from"], metrics["version"]) == (2, "models:/net/3")
    assert child.metadata.parent.name == "models:/net/1"
    assert child.metadata.parent.fingerprint == parent.fingerprint()
    assert not child.is_calibrated
    ours, theirs = (safetensors.torch.load(each.model.files[WEIGHTS]) for each in (child, parent))
    assert 0 < max((ours[name] - theirs[name]).abs().max() for name in ours) < 1e-4
    client = MlflowClient(*[f"sqlite:///{Path.cwd()}/mlflow.db"] * 2)
    run = client.get_run(metrics["run"])
    assert (run.info.run_name, run.data.tags["team.name"]) == ("March", "forensics")
    assert (
        run.data.tags["raypan.parent.name"] == run.data.params["train.init_from"] == "models:/net/1"
    )
    (logged,) = client.get_run(client.get_model_version("net", "1").run_id).outputs.model_outputs
    assert [each.model_id for each in run.inputs.model_inputs] == [logged.model_id]
    assert "holds this run already" in raypan(*job).err

    before = {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()}
    raypan("train", "out/settings.json")
    (again,) = Path("runs").glob("*/model")
    assert Predictor.load(Uri.of(again)).fingerprint() == child.fingerprint()
    assert {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()} == before
    client.set_registered_model_alias("net", "candidate", "2")
    assert "from another parent" in raypan(*job, status=1).err
