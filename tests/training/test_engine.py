"""Two DeepSpeed workers against one plain PyTorch process."""

import numpy as np
import pytest
import torch

from raypan.core.model import Runtime
from raypan.nn.batching import collate
from raypan.training.dataloader import BatchSampler, class_weights, draw_epoch
from raypan.utils.pipeline import map_locally
from tests import backbones
from tests.training import workers

TRAIN = [
    "train.max_steps=7",  # Past an epoch's end, whose last batch is short.
    "train.batch_size=5",  # The workers' shares are unequal.
    "train.learning_rate=1e-3",
    "train.warmup=0.2",
    "train.weight_decay=0.1",
    "train.clip=0.3",
    "train.class_weights=true",
]
ACCUMULATING = ["train.micro_batch_size=2", "model.dropout=0"]
MODELS = {
    "style-change/nli": ("bert", ACCUMULATING),
    "style-change/document": ("modernbert", ACCUMULATING),
    "verification/longformer": (
        "roberta",
        [*ACCUMULATING, "model.trained_layers=1", "model.attention_window=16"],
    ),
    "verification/charcnn": (
        None,
        [*ACCUMULATING, "model.filters=16", "model.window_characters=50"],
    ),
    "verification/siamese": ("bert", ["model.max_tokens=32"]),
}


def loader_of(job, count):
    model = job.model.on(Runtime(gpu=False, precision=job.settings.train.precision))
    samples = draw_epoch(model, job.sets.train, 0, 0)
    batch_sampler = BatchSampler(job.settings.train, len(samples), count)
    return workers.DataLoader(model, job.sets.train, batch_sampler, 0, class_weights(samples, True))


def plain_pytorch(loader):
    """One whole batch in each step, under transformers' own schedule."""
    from transformers import get_linear_schedule_with_warmup

    network, losses = loader.model.loaded().train(), []
    groups = [
        {"params": [each], "weight_decay": 0.1 * (each.ndim > 1)}
        for each in network.parameters()
        if each.requires_grad
    ]
    optimiser = torch.optim.AdamW(groups, 1e-3)
    schedule = get_linear_schedule_with_warmup(optimiser, 2, 7)
    for examples in loader.steps(0, map_locally):
        batch = collate([each for each in examples if each["weights"].any()], loader.model.device)
        loss = loader.model.loss(network(batch), batch, lambda rows: rows)
        loss = loss / (batch["weights"] > 0).sum()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return {name: each.numpy() for name, each in network.state_dict().items()}, losses


def job_for(recipe, stage, folder, *more):
    kind, own = MODELS[recipe]
    backbone = [f"model.backbone={backbones.tiny(kind, folder / kind, 0)}"] if kind else []
    return workers.job_of(
        folder, recipe, *TRAIN, *own, *backbone, *more, f"train.zero_stage={stage}"
    )


def distance(ours, theirs):
    assert ours.keys() == theirs.keys()
    return np.sqrt(sum(np.square(ours[name] - theirs[name]).sum() for name in ours))


@pytest.mark.parametrize("stage", range(4))
@pytest.mark.parametrize("recipe", MODELS)
def test_two_workers_reach_the_weights_of_plain_pytorch(recipe, stage, on_two_workers, tmp_path):
    job = job_for(recipe, stage, tmp_path)
    expected, expected_losses = plain_pytorch(loader_of(job, 1))
    start = {name: each.numpy() for name, each in job.model.loaded().state_dict().items()}
    for weights, losses in on_two_workers(workers.learn, loader_of(job, 2)):
        np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)
        assert distance(weights, expected) < 1e-3 * distance(start, expected)


@pytest.mark.parametrize(
    ("backbone", "own"),
    [("bert", []), ("llama", ["model.lora_rank=2"])],
)
def test_zero_3_with_gradient_checkpointing(backbone, own, on_two_workers, tmp_path):
    own = [*own, f"model.backbone={backbones.tiny(backbone, tmp_path / 'own', 0)}"]
    job = job_for("style-change/nli", 3, tmp_path, *own, "train.gradient_checkpointing=true")
    start = {name: each.numpy() for name, each in job.model.loaded().state_dict().items()}
    expected = plain_pytorch(loader_of(job, 1))[0]
    weights = on_two_workers(workers.learn, loader_of(job, 2))[0][0]
    assert distance(weights, expected) < 1e-3 * distance(start, expected)


@pytest.mark.parametrize(("stage", "offload"), [(1, "optimizer"), (2, "optimizer"), (3, "all")])
def test_offloading_changes_no_weight(stage, offload, on_two_workers, tmp_path):
    job = job_for("style-change/nli", stage, tmp_path, f"train.offload={offload}")
    start = {name: each.numpy() for name, each in job.model.loaded().state_dict().items()}
    expected = plain_pytorch(loader_of(job, 1))[0]
    weights = on_two_workers(workers.learn, loader_of(job, 2))[0][0]
    assert distance(weights, expected) < 1e-3 * distance(start, expected)


@pytest.mark.parametrize("stage", [0, 2, 3])
def test_fp16_repeats_a_step_that_overflows_and_so_follows_fp32(stage, on_two_workers, tmp_path):
    job = job_for("style-change/nli", stage, tmp_path, "train.precision=fp16")
    start = {name: each.numpy() for name, each in job.model.loaded().state_dict().items()}
    expected, exact = plain_pytorch(loader_of(job, 1))
    weights, losses = on_two_workers(workers.learn, loader_of(job, 2), 2.0**22)[0]
    assert 1e-7 < np.abs(np.subtract(losses, exact)).max() < 2e-3
    assert distance(weights, expected) < 0.1 * distance(start, expected)


@pytest.mark.parametrize("stage", [0, 2, 3])
def test_bf16_stays_near_fp32(stage, on_two_workers, tmp_path):
    job = job_for("style-change/nli", stage, tmp_path, "train.precision=bf16")
    exact = plain_pytorch(loader_of(job, 1))[1]
    weights, losses = on_two_workers(workers.learn, loader_of(job, 2))[0]
    assert {each.dtype for each in weights.values()} == {np.dtype("float32")}
    assert 1e-6 < np.abs(np.subtract(losses, exact)).max() < 0.02
