"""A card that really runs out of memory."""

import json
import os
import subprocess
import sys

import pytest

from tests import corpora
from tests.gpu import CLUSTER, DEVICE
from tests.programs import CHECKOUT

# The class is in `__main__`, so it travels to the worker by value.
PROGRAM = """
import sys, torch
from raypan import cli
from raypan.core import catalog
from raypan.tasks.verification.models.charcnn import CharCnn

class Greedy(CharCnn):
    def loss(self, outputs, batch, gather):
        if len(outputs) > 4:
            torch.empty(2**40, device=outputs.device)
        return CharCnn.loss(self, outputs, batch, gather)

catalog.model = lambda task, name: Greedy
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.mark.skipif(os.environ[DEVICE] != "gpu", reason="needs a GPU's allocator")
def test_a_job_goes_on_with_half_the_micro_batch(tmp_path):
    corpora.write_pairs(tmp_path / "data", 40)
    settings = "model.filters=8 model.window_characters=20 data.train=data data.validation=data"
    settings += " train.workers=1 train.batch_size=8 train.epochs=1 train.retries=0 output=out"
    path = os.pathsep.join([str(CHECKOUT), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, "train", "verification/charcnn", *settings.split()],
        cwd=tmp_path,
        env=os.environ | {"RAY_ADDRESS": os.environ[CLUSTER], "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "train.micro_batch_size=4" in done.stderr
    assert json.loads((tmp_path / "out/metrics.json").read_text())["gpu"]
