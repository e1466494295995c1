import json
import shutil
import subprocess
import sys

import pytest

from tests.nn import fake_cuda
from tests.programs import CHECKOUT


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_every_networks_forward_pass_and_loss_stay_on_the_gpu(tmp_path):
    command = sys.executable, "-m", fake_cuda.__name__, tmp_path
    found = json.loads(subprocess.check_output(command, cwd=CHECKOUT).splitlines()[-1])
    assert {recipe for recipe, _ in found} == fake_cuda.neural_models()
    assert all(loss == ["cuda", "torch.float32", []] for _, loss in found)
