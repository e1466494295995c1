"""What a job does when a worker's device has too little memory."""

import json
from unittest.mock import patch

import pytest
import torch

from raypan.core import catalog
from raypan.tasks.verification.models.charcnn import CharCnn
from raypan.training.engine import Engine
from raypan.utils.errors import OutOfMemory, UserError
from raypan.utils.pipeline import map_locally
from tests import corpora
from tests.training import workers
from tests.training.test_engine import job_for, loader_of

SMALL = "model.filters=8", "model.window_characters=20", "data.train=data", "data.validation=data"


def with_room_for(rows, monkeypatch):
    class Greedy(CharCnn):  # It is local, so it travels to the workers by value.
        def loss(self, outputs, batch, gather):
            if len(outputs) > rows:
                raise torch.OutOfMemoryError
            return CharCnn.loss(self, outputs, batch, gather)

    monkeypatch.setattr(catalog, "model", lambda task, name: Greedy)


@pytest.mark.deployment
def test_it_goes_on_with_half_the_micro_batch(cluster, raypan, tmp_path, monkeypatch):
    corpora.write_pairs(tmp_path / "data", 40)
    with_room_for(4, monkeypatch)
    steps = "train.batch_size=8", "train.epochs=1", "train.retries=0", "output=out"
    said = raypan("train", "verification/charcnn", *SMALL, *steps).err
    assert "out of memory on cpu. Going on from the last checkpoint" in said
    assert "train.micro_batch_size=4" in said
    assert json.loads((tmp_path / "out/metrics.json").read_text())["steps"] == 40 / 8


def failure_in(owner, name, job):
    with patch.object(owner, name, side_effect=torch.OutOfMemoryError):
        try:
            workers.loop(job)
        except UserError as error:
            return error


@pytest.mark.parametrize(
    ("owner", "name", "is_the_batch"),
    [
        (CharCnn, "build", False),
        (Engine, "numbers_to_come", False),
        (torch.optim.AdamW, "_init_group", False),
        (CharCnn, "loss", True),
    ],
)
def test_only_a_pass_that_does_not_fit_asks_for_a_smaller_micro_batch(
    owner, name, is_the_batch, on_two_workers, tmp_path
):
    job = job_for("verification/charcnn", 2, tmp_path)
    error = on_two_workers(failure_in, owner, name, job)[0]
    assert isinstance(error, OutOfMemory) == is_the_batch
    assert ("optimizer state do not fit on cpu" in str(error)) != is_the_batch


def foreseen_and_added(loader):
    """Return the engine's estimate, and the numbers in the gradients and moments of its step."""
    engine, gradients = Engine(loader.model, loader.batch_sampler, 0, 1e-3), []
    optimizer = engine._optimizer

    def count(*given):
        stepped = (each for group in optimizer.param_groups for each in group["params"])
        gradients.extend(each.grad.numel() for each in stepped if each.grad is not None)

    assert not optimizer.state
    optimizer.register_step_pre_hook(count)
    engine.step(0, next(engine.batches(loader.steps(torch.distributed.get_rank(), map_locally))))
    moments = sum(2 * state["exp_avg"].numel() for state in optimizer.state.values())
    foreseen = engine.numbers_to_come()
    engine.close()
    return foreseen, sum(gradients), moments


@pytest.mark.parametrize(("stage", "gradient_shares"), [(0, 1), (1, 2), (2, 1), (3, 0)])
def test_the_room_that_is_checked_first_is_what_a_step_takes(
    stage, gradient_shares, on_two_workers, tmp_path
):
    """Under ZeRO-1 a worker has all gradients, and steps on its half. ZeRO-3 starts with room."""
    loader = loader_of(job_for("verification/charcnn", stage, tmp_path), 2)
    foreseen, gradients, moments = on_two_workers(foreseen_and_added, loader)[0]
    assert 0.99 < foreseen / (gradient_shares * gradients + moments) <= 1


@pytest.mark.parametrize(("stage", "offload"), [(0, "optimizer"), (2, "all")])
def test_offloading_needs_a_stage_that_has_it(stage, offload, raypan):
    given = f"train.zero_stage={stage}", f"train.offload={offload}", "--dry-run"
    assert (
        "needs a zero_stage"
        in raypan("train", "verification/charcnn", *SMALL, *given, status=1).err
    )
