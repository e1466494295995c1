"""A contrastive loss in micro-batches, against the same loss on whole batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from raypan.core import catalog
from raypan.nn.batching import collate, concatenated
from raypan.nn.model import NeuralModel
from raypan.tasks.style_change.models.document import Document
from raypan.training import distributed
from raypan.training.engine import Engine
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import map_locally
from tests import backbones
from tests.nn.fake_cuda import neural_models
from tests.training import workers
from tests.training.test_engine import distance, loader_of
from tests.training.test_resuming import EVERY_STEP, at, elsewhere, outcome

CONTRASTIVE = "siamese", "ngram-net"
# An epoch has two full steps, and a short one that is mostly padding.
TRAIN = "train.max_steps=3", "train.batch_size=9", "train.learning_rate=1e-3", "train.warmup=0"


def job_for(name, folder, *more, dropout=0):
    own = ["model.vocabulary=300", "model.dimensions=8", "model.hidden=8"]
    if name == "siamese":
        own = [f"model.backbone={backbones.tiny('bert', folder / 'bert', dropout)}"]
        own += ["model.max_tokens=32"]
    return workers.job_of(folder, f"verification/{name}", *own, *TRAIN, "train.clip=0.3", *more)


def learn(loader, loss_scale=None):
    """Return the weights, each step's loss and gradient norm, and the most rows of a pass."""
    engine, rows = Engine(loader.model, loader.batch_sampler, 0, 1e-3), []
    for layer in engine.network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    engine.network.register_forward_hook(lambda *given: rows.append(len(given[2])))
    if loss_scale:
        engine.scaler.scale = loss_scale
    steps = enumerate(engine.batches(loader.steps(torch.distributed.get_rank(), map_locally)))
    figures = [
        (engine.step(*step)[0], float(engine._engine.get_global_grad_norm() or 0)) for step in steps
    ]
    assert not loss_scale or engine.scaler.scale < loss_scale
    shards = distributed.from_all(workers.to_safetensors(engine.weights()))
    engine.close()
    return workers.joined(shards, loader.model), figures, max(rows)


def check_micro_batches(job, size, on_two_workers):
    start = {key: each.numpy() for key, each in job.model.loaded().state_dict().items()}
    expected, exact, most = on_two_workers(learn, loader_of(job, 2))[0]
    smaller = elsewhere(job, "smaller", micro_batch_size=size)
    weights, figures, rows = on_two_workers(learn, loader_of(smaller, 2))[0]
    assert (most, rows) == (5, size)
    np.testing.assert_allclose(figures, exact, rtol=1e-4, atol=1e-7)
    assert distance(weights, expected) < 2e-3 * distance(start, expected)


def test_these_are_all_the_contrastive_models():
    kinds = {name: catalog.model(*name.split("/")).trainable() for name in neural_models()}
    found = {name for name, kind in kinds.items() if not kind(None, {}).has_additive_loss}
    assert found == {f"verification/{name}" for name in CONTRASTIVE}


@pytest.mark.parametrize(
    ("name", "stage", "more"),
    [
        *((name, stage, []) for name in CONTRASTIVE for stage in (0, 2, 3)),
        ("siamese", 2, ["train.offload=optimizer"]),
        ("siamese", 3, ["train.offload=all", "train.gradient_checkpointing=true"]),
    ],
)
def test_micro_batches_change_no_loss_and_no_gradient(name, stage, more, on_two_workers, tmp_path):
    job = job_for(name, tmp_path, f"train.zero_stage={stage}", *more)
    check_micro_batches(job, 1 + stage % 2, on_two_workers)


class Listwise(Document):
    """A plug-in whose outputs are as wide as a batch's longest document."""

    def loss(self, outputs, batch, gather):
        is_real = (batch["weights"] > 0).float()
        mean = gather((outputs * is_real).sum(1)).sum() / gather(is_real.sum(1)).sum()
        return NeuralModel.loss(self, outputs - mean / 2, batch, gather)


def test_a_plug_ins_own_loss_sees_the_whole_step(on_two_workers, tmp_path):
    backbone = f"model.backbone={backbones.tiny('modernbert', tmp_path / 'backbone', 0)}"
    job = workers.job_of(tmp_path, "style-change/document", backbone, *TRAIN)
    own = replace(job, model=Listwise(job.model.settings, job.model.files))
    check_micro_batches(elsewhere(own, "whole", micro_batch_size=None), 2, on_two_workers)


def test_joined_batches_are_those_of_one_collate():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    examples = [{"ids": rng.integers(1, 9, rng.integers(1, 5, 2))} for _ in range(7)]
    parts = [collate(examples[start : start + 3], cpu)["ids"] for start in (0, 3, 6)]
    assert torch.equal(concatenated(parts), collate(examples, cpu)["ids"])


@pytest.mark.parametrize("stage", [pytest.param(2, marks=pytest.mark.deployment), 3])
def test_a_step_that_overflows_is_repeated(stage, on_two_workers, tmp_path):
    job = job_for("siamese", tmp_path, f"train.zero_stage={stage}", "train.precision=fp16")
    exact = on_two_workers(learn, loader_of(job, 2))[0][1]
    smaller = elsewhere(job, "smaller", micro_batch_size=3)
    figures = on_two_workers(learn, loader_of(smaller, 2), 2.0**21)[0][1]
    np.testing.assert_allclose(figures, exact, rtol=0.02, atol=1e-6)


def first_step(loader):
    """Return its loss and gradient norm, and those of one graph over all its micro-batches."""
    engine = Engine(loader.model, loader.batch_sampler, 0, 1e-3)
    batches = next(engine.batches(loader.steps(0, map_locally)))
    network, outputs = loader.model.loaded().train(), []
    for part, batch in enumerate(batches):
        torch.manual_seed(key_of(f"0/dropout/0/0/{part}"))
        outputs.append(network(batch))
    whole = collate(next(loader.steps(0, map_locally)), loader.model.device)
    loss = loader.model.loss(torch.cat(outputs), whole, lambda rows: rows) / 9
    loss.backward()
    expected = loss.item(), float(torch.nn.utils.clip_grad_norm_(network.parameters(), 1))
    found = engine.step(0, batches)[0], float(engine._engine.get_global_grad_norm())
    engine.close()
    return found, expected


@pytest.mark.parametrize("stage", [pytest.param(2, marks=pytest.mark.deployment), 3])
def test_a_micro_batch_runs_again_with_the_same_dropout(stage, on_one_worker, tmp_path):
    own = "train.micro_batch_size=2", f"train.zero_stage={stage}"
    job = job_for("siamese", tmp_path, *own, dropout=0.3)
    ((found, expected),) = on_one_worker(first_step, loader_of(job, 1))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("stage", [pytest.param(2, marks=pytest.mark.deployment), 3])
def test_a_run_in_micro_batches_resumes_to_the_bit(stage, on_two_workers, tmp_path):
    own = "train.micro_batch_size=2", f"train.zero_stage={stage}", *EVERY_STEP
    job = job_for("siamese", tmp_path, *own, dropout=0.1)
    expected = outcome(job, on_two_workers(workers.loop, job)[0])
    again = elsewhere(job, "again", checkpoint_every=None)
    assert outcome(again, on_two_workers(workers.resume, again, at(job, 1))[0]) == expected
