"""The fast encoders on two DeepSpeed workers, against transformers' own code there."""

import numpy as np
import pytest

from raypan.core.model import Runtime
from raypan.training.dataloader import BatchSampler, class_weights, draw_epoch
from tests import backbones, networks
from tests.training import workers


@pytest.mark.parametrize("stage", [2, 3])
def test_a_run_that_asks_for_compiling_learns_the_same(stage, on_two_workers, tmp_path):
    """ZeRO-3 goes without."""
    backbone = backbones.tiny("deberta-v2", tmp_path / "backbone", 0)
    train = ["train.max_steps=4", "train.learning_rate=1e-3", f"train.zero_stage={stage}"]
    model = [f"model.backbone={backbone}", "model.dropout=0"]
    job = workers.job_of(tmp_path, "style-change/nli", *train, *model)
    samples = draw_epoch(job.model, job.sets.train, 0, 0)
    batch_sampler, weights = (
        BatchSampler(job.settings.train, len(samples), 2),
        class_weights(samples, False),
    )

    def learn(**runtime):
        loader = workers.DataLoader(
            job.model.on(Runtime(gpu=False, **runtime)), job.sets.train, batch_sampler, 0, weights
        )
        return on_two_workers(networks.while_compiling, workers.learn, loader)[0]

    ((ours, losses), parts), ((theirs, expected), _) = learn(compile="always"), learn(fast=False)
    assert len(parts) == (0 if stage == 3 else 2)
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert max(np.abs(ours[name] - theirs[name]).max() for name in ours) < 1e-4
