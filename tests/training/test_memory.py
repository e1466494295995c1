"""What a job does when a worker's device has too little memory."""

import json

import pytest
import torch

from raypan.core import catalog
from raypan.tasks.verification.models.charcnn import CharCnn
from tests import corpora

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


@pytest.mark.parametrize(("stage", "offload"), [(0, "optimizer"), (2, "all")])
def test_offloading_needs_a_stage_that_has_it(stage, offload, raypan):
    given = f"train.zero_stage={stage}", f"train.offload={offload}", "--dry-run"
    assert (
        "needs a zero_stage"
        in raypan("train", "verification/charcnn", *SMALL, *given, status=1).err
    )
