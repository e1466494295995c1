"""Training and bulk scoring on a GPU, through the commands alone."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from mlflow import MlflowClient
from safetensors.numpy import load_file

from raypan.config import recipes
from raypan.utils.environment import variables
from tests import backbones, corpora
from tests.gpu import CARDS, CLUSTER, DEVICE
from tests.nn.fake_cuda import neural_models

WHERE = os.environ[DEVICE]
ON_DEVICE = f"train.device={WHERE}", "train.precision=bf16"
SECONDS_FOR_A_JOB = 400
# The recipe, its backbone, and its settings.
MODELS = {
    "longformer": (
        "verification/longformer",
        "roberta",
        [
            *("model.window_tokens=127", "model.attention_window=32", "model.trained_layers=1"),
            "train.compile=always",
        ],
    ),
    "siamese": ("verification/siamese", "bert", ["model.max_tokens=64", "model.windows=4"]),
    "charcnn": ("verification/charcnn", None, ["model.filters=16", "model.window_characters=200"]),
    "ngram-net": ("verification/ngram-net", None, ["model.vocabulary=2000"]),
    "nli": ("style-change/nli-stable", "deberta-v2", ["collapse.action=warn"]),
    "decoder": ("style-change/nli-stable", "llama", ["collapse.action=warn", "model.lora_rank=4"]),
    "document": ("style-change/document", "modernbert", ["calibration.holdout=null"]),
}


def model_of(recipe):
    return recipes.read(recipe, {})["model"]["name"]


NEURAL_RECIPES = [
    each
    for each in recipes.shipped()
    if f"{each.partition('/')[0]}/{model_of(each)}" in neural_models()
]


class Command:
    def __init__(self, folder, *arguments):
        folder.mkdir(exist_ok=True)
        self.folder, self._log = folder, folder / f"{arguments[0]}.log"
        path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {"RAY_ADDRESS": os.environ[CLUSTER], "PYTHONPATH": path}
        with self._log.open("w") as log:
            line = [sys.executable, "-m", "raypan", *map(str, arguments)]
            self.process = subprocess.Popen(
                line, cwd=folder, env=environment, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        deadline = time.monotonic() + SECONDS_FOR_A_JOB
        while text not in self.log:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.01)

    def ends(self, status=0):
        assert self.process.wait(SECONDS_FOR_A_JOB) == status, self.log
        assert "without compiling" not in self.log
        assert "a worker" not in self.log  # A job would go on after a worker's failure.
        return self.folder / "out"


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(folder, *arguments):
            command = Command(folder, *arguments)
            stack.callback(command.process.kill)
            return command

        yield start


def training(recipe, data, *settings):
    places = f"data.train={data}", f"data.validation={data}", "output=out"
    usual = "train.workers=1", "train.threads=1", "train.log_every=1", "train.batch_size=8"
    once = "train.validate_every=1000", "calibration.enabled=false"
    return "train", recipe, *places, *usual, *once, *settings


def nli(folder, dropout, *settings):
    data = corpora.write_documents(folder / "data", 60)
    backbone = backbones.tiny("roberta", folder / "backbone", dropout, initializer_range=0.1)
    model = f"model.backbone={backbone}", f"model.dropout={dropout}", "model.pooling=mean"
    return training("style-change/nli", data, *model, "model.max_tokens=64", *settings)


def small(name, folder):
    """Return data for a model, and the settings that make it tiny."""
    if name == "evidence":
        data = corpora.write_authored(folder / "texts.jsonl", range(12), 2, 60)
        return data, ["model.shortest=100", "model.episodes=40"]
    recipe, kind, settings = MODELS[name]
    if kind:
        backbone = backbones.tiny(kind, folder / kind, initializer_range=0.1)
        settings = [*settings, f"model.backbone={backbone}"]
    if recipe.startswith("verification"):
        return corpora.write_pairs(folder / "data", 160, range(8)), settings
    return corpora.write_documents(folder / "data", 100), settings


def metrics(out):
    found = json.loads((out / "metrics.json").read_text())
    assert found["status"] != "non-finite"
    return found


def losses(out):
    client = MlflowClient(f"sqlite:///{out.parent}/mlflow.db")
    points = client.get_metric_history(metrics(out)["run"], "train/loss")
    return np.array([each.value for each in sorted(points, key=lambda each: each.step)])


def weights(folder):
    """Of a model, or of a checkpoint that one worker wrote, flattened."""
    (file,) = folder.glob("weights*.safetensors")
    return {name.removesuffix("/0"): each.ravel() for name, each in load_file(file).items()}


def distance(out, other):
    ours, theirs = weights(out), weights(other)
    assert {each.dtype for each in ours.values()} == {np.dtype("float32")}
    return np.sqrt(sum(np.square(ours[name] - theirs[name]).sum() for name in ours))


def checkpoints(out):
    return sorted(out.glob("checkpoints/step-*"))


def answers(out):
    table = pq.read_table(out / "answers.parquet")
    return np.hstack(table["value" if "value" in table.column_names else "values"].to_pylist())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_and_then_scores_in_bulk_as_on_a_cpu(name, start, tmp_path):
    recipe, (data, settings) = MODELS[name][0], small(name, tmp_path)
    steps = "train.max_steps=200", "train.learning_rate=2e-3"
    out = start(tmp_path / "train", *training(recipe, data, *ON_DEVICE, *steps, *settings)).ends()
    assert metrics(out)["gpu"] == (WHERE == "gpu")
    curve = losses(out)
    assert curve[-25:].mean() < curve[:25].mean()

    job = "score", "-m", out / "model", "-i", data, "-o", "out", "--format", "parquet"
    in_bulk = start(tmp_path / "bulk", *job, "--device", WHERE, "--precision=bf16", "--actors=1")
    plain = start(tmp_path / "plain", *job, "--device=cpu", "--local", "--no-fast")
    found, expected = answers(in_bulk.ends()), answers(plain.ends())
    assert 0 < np.abs(found - expected).max() < 0.03
    assert np.corrcoef(found, expected)[0, 1] > 0.99


@pytest.mark.parametrize("recipe", NEURAL_RECIPES)
def test_every_neural_recipe_takes_steps_on_two_workers(recipe, start, tmp_path):
    data, settings = small(model_of(recipe), tmp_path)
    own = "train.workers=2", "train.max_steps=4", "train.compile=never", "collapse.action=warn"
    out = start(tmp_path / "train", *training(recipe, data, *ON_DEVICE, *settings, *own)).ends()
    found = metrics(out)
    assert (found["gpu"], found["workers"], found["steps"]) == (WHERE == "gpu", 2, 4)
    assert len(set(losses(out))) == 4


@pytest.mark.parametrize("stage", [2, 3])
def test_a_contrastive_loss_is_the_same_in_micro_batches(stage, start, tmp_path):
    data = corpora.write_pairs(tmp_path / "data", 160, range(8))
    own = f"model.backbone={backbones.tiny('bert', tmp_path / 'bert', 0)}", "model.max_tokens=64"
    steps = "train.workers=2", "train.max_steps=10", "train.learning_rate=1e-3"
    job = training("verification/siamese", data, *ON_DEVICE, *own, *steps)
    whole = start(tmp_path / "whole", *job, f"train.zero_stage={stage}")
    cut = start(tmp_path / "cut", *job, f"train.zero_stage={stage}", "train.micro_batch_size=1")
    np.testing.assert_allclose(losses(cut.ends()), losses(whole.ends()), rtol=0.02)


@pytest.mark.skipif("," not in os.environ[CARDS], reason="NCCL needs a card for each worker")
def test_workers_on_two_cards_gather_shards_through_nccl(start, tmp_path, monkeypatch):
    job = nli(tmp_path, 0, *ON_DEVICE, "train.max_steps=30", "train.learning_rate=1e-3")
    alone = start(tmp_path / "alone", *job)
    for name in "RAY_OVERRIDE_RESOURCES", "NCCL_DEBUG":
        monkeypatch.delenv(name, raising=False)
    with variables({CLUSTER: "", "CUDA_VISIBLE_DEVICES": os.environ[CARDS]}):  # A private Ray.
        pair = start(tmp_path / "pair", *job, "train.workers=2", "train.zero_stage=3")
    np.testing.assert_allclose(losses(pair.ends()), losses(alone.ends()), atol=0.02)
    assert "NCCL connects the workers through" in pair.log


def test_a_stopped_job_resumes_and_ends_like_one_left_in_peace(start, tmp_path):
    steps = "train.max_steps=150", "train.learning_rate=1e-3", "train.checkpoint_every=10"
    job = nli(tmp_path, 0.1, *ON_DEVICE, *steps, "train.keep_checkpoints=100")
    peaceful, stopped = start(tmp_path / "peaceful", *job), start(tmp_path / "stopped", *job)
    stopped.says("checkpoint of step 20\n")
    stopped.process.terminate()
    stopped.ends(130)
    resumed, expected = start(tmp_path / "stopped", *job).ends(), peaceful.ends()
    assert 20 <= metrics(resumed)["resumed_from"] < metrics(resumed)["steps"] == 150
    np.testing.assert_allclose(losses(resumed)[-20:], losses(expected)[-20:], atol=0.01)
    moved = distance(expected / "model", checkpoints(expected)[0])
    assert distance(resumed / "model", expected / "model") < 0.02 * moved


@pytest.mark.parametrize(
    "settings",
    [
        *(f"zero_stage={stage}" for stage in range(4)),
        *(f"zero_stage={stage} workers=2" for stage in range(4)),
        "zero_stage=2 offload=optimizer precision=fp16",
        "zero_stage=2 compile=always gradient_checkpointing=true",
        "zero_stage=3 offload=all gradient_checkpointing=true",
    ],
)
def test_a_zero_stage_learns_what_transformers_does_on_a_cpu(settings, start, tmp_path_factory):
    steps = "train.max_steps=30", "train.learning_rate=1e-3", "train.micro_batch_size=4"
    saving = "train.checkpoint_every=1", "train.keep_checkpoints=100"
    shared = tmp_path_factory.getbasetemp().parent  # By all of pytest's processes.
    folder = tmp_path_factory.mktemp("zero")
    job = nli(folder, 0, *steps, *saving)
    ours = start(folder, *job, *ON_DEVICE, *(f"train.{each}" for each in settings.split()))
    with FileLock(shared / "on-cpu.lock"):
        if not (expected := shared / "on-cpu/out").joinpath("metrics.json").exists():
            start(expected.parent, *job, "train.device=cpu", "train.fast=false").ends()
    out = ours.ends()
    assert metrics(out)["gpu"] == (WHERE == "gpu")
    assert 0 < np.abs(losses(out) - losses(expected)).max() < 0.02
    moved = distance(expected / "model", checkpoints(expected)[0])
    assert distance(out / "model", expected / "model") < 0.15 * moved
