"""Smaller forward passes, as after running out of memory, against whole micro-batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from raypan.training import distributed
from raypan.training.engine import Engine
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import map_locally
from tests import backbones
from tests.training import workers
from tests.training.test_engine import distance, loader_of
from tests.training.test_resuming import EVERY_STEP, at, elsewhere, outcome

# Two micro-batches of five rows on each worker, and then a short step with padding.
TRAIN = "train.max_steps=3", "train.batch_size=20", "train.micro_batch_size=5", "train.clip=0.3"


def job_for(name, folder, *more, dropout=0):
    own = ["model.vocabulary=300", "model.dimensions=8", "model.hidden=8"]
    if name == "siamese":
        own = [f"model.backbone={backbones.tiny('bert', folder / 'bert', dropout)}"]
        own += ["model.max_tokens=32"]
    rate = "train.learning_rate=1e-3", "train.warmup=0"
    return workers.job_of(folder, f"verification/{name}", *own, *TRAIN, *rate, *more)


def learn(loader, chunk_size, loss_scale=None):
    """Return the weights, each step's loss and gradient norm, and each forward pass's rows."""
    engine = Engine(loader.model, loader.schedule, 0, 1e-3, chunk_size=chunk_size)
    for layer in engine.network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    rows = []
    engine.network.register_forward_hook(lambda *given: rows.append(len(given[2])))
    if loss_scale:
        engine.scaler.scale = loss_scale
    steps = enumerate(engine.batches(loader.steps(torch.distributed.get_rank(), map_locally)))
    figures = [
        (engine.step(*step)[0], float(engine._engine.get_global_grad_norm())) for step in steps
    ]
    assert not loss_scale or engine.scaler.scale < loss_scale
    shards = distributed.from_all(workers.to_safetensors(engine.weights()))
    engine.close()
    return workers.joined(shards, loader.model), figures, rows


@pytest.mark.parametrize(
    ("name", "stage", "more"),
    [
        *((name, stage, []) for name in ("siamese", "ngram-net") for stage in range(4)),
        ("siamese", 2, ["train.offload=optimizer"]),
        ("siamese", 3, ["train.offload=all", "train.gradient_checkpointing=true"]),
    ],
)
def test_chunks_change_no_loss_and_no_gradient(name, stage, more, on_two_workers, tmp_path):
    job = job_for(name, tmp_path, f"train.zero_stage={stage}", *more)
    start = {key: each.numpy() for key, each in job.model.loaded().state_dict().items()}
    expected, exact, whole = on_two_workers(learn, loader_of(job, 2), None)[0]
    (weights, figures, rows), other = on_two_workers(learn, loader_of(job, 2), 2)
    assert (max(whole), max(rows)) == (5, 2)
    assert rows == other[2]
    np.testing.assert_allclose(figures, exact, rtol=1e-4, atol=1e-7)
    assert distance(weights, expected) < 2e-3 * distance(start, expected)


@pytest.mark.parametrize("stage", [0, 2, 3])
def test_chunks_repeat_a_step_that_overflows(stage, on_two_workers, tmp_path):
    job = job_for("siamese", tmp_path, f"train.zero_stage={stage}", "train.precision=fp16")
    exact = on_two_workers(learn, loader_of(job, 2), None)[0][1]
    figures = on_two_workers(learn, loader_of(job, 2), 3, 2.0**21)[0][1]
    np.testing.assert_allclose(figures, exact, rtol=0.02, atol=1e-6)


def gradient_norms(loader):
    """Return a step's, and that of one graph over all its chunks with the same dropout."""
    engine = Engine(loader.model, loader.schedule, 0, 1e-3, chunk_size=2)
    (batch,) = next(engine.batches(loader.steps(0, map_locally)))
    network, outputs = loader.model.loaded().train(), []
    for start in 0, 2, 4:
        torch.manual_seed(key_of(f"0/dropout/0/0/0/{start}"))
        outputs.append(network({name: rows[start : start + 2] for name, rows in batch.items()}))
    loss = loader.model.loss(torch.cat(outputs), batch, lambda rows: rows) / 5
    loss.backward()
    expected = loss.item(), float(torch.nn.utils.clip_grad_norm_(network.parameters(), 1))
    found = engine.step(0, [batch])[0], float(engine._engine.get_global_grad_norm())
    engine.close()
    return found, expected


@pytest.mark.parametrize("stage", [2, 3])
def test_a_chunk_runs_again_with_the_same_dropout(stage, on_one_worker, tmp_path):
    own = "train.batch_size=5", f"train.zero_stage={stage}"
    job = job_for("siamese", tmp_path, *own, dropout=0.3)
    ((found, expected),) = on_one_worker(gradient_norms, loader_of(job, 1))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_run_in_chunks_resumes_to_the_bit(on_two_workers, tmp_path):
    whole = job_for("siamese", tmp_path, "train.zero_stage=3", *EVERY_STEP, dropout=0.1)
    job = whole.with_pass_size(whole.pass_size(2) // 2)
    assert (job.settings, job.chunk_size, job.pass_size(2)) == (whole.settings, 2, 2)
    expected = outcome(job, on_two_workers(workers.loop, job)[0])
    again = elsewhere(job, "again", checkpoint_every=None)
    assert outcome(again, on_two_workers(workers.resume, again, at(job, 1))[0]) == expected


def test_a_plug_ins_own_loss_keeps_its_micro_batch(tmp_path, tiny_bert):
    job = workers.job_of(tmp_path, "style-change/nli", f"model.backbone={tiny_bert}", *TRAIN)

    class Listwise(type(job.model)):
        def loss(self, outputs, batch, gather):
            return -(outputs.log_softmax(0) * batch["labels"]).sum()

    own = replace(job, model=Listwise(job.model.settings, job.model.files)).with_pass_size(2)
    assert (own.settings.train.micro_batch_size, own.chunk_size) == (5, 2)
    usual = job.with_pass_size(2)
    assert (usual.settings.train.micro_batch_size, usual.chunk_size) == (2, None)
