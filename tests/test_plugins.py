"""What a model in another package imports."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from raypan import plugins

RELEASED = """
    AnyBackboneSettings BackboneSettings Batch ClassicalModel Corpus Embedder Encoder Example
    Feature Files FitContext Head Model ModelSettings NO_ANSWER NeuralModel Record Runtime
    TransformerModel Truncation UserError WEIGHTS adjacent as_json as_pairs logit mean_state sigmoid
    truncate
"""


def test_every_released_name_still_loads():
    assert set(RELEASED.split()) <= set(plugins.__all__)
    assert all(getattr(plugins, name) is not None for name in plugins.__all__)


def test_type_checkers_see_the_same_names():
    stub = Path(plugins.__file__).with_suffix(".pyi").read_text()
    declared = re.findall(r"^from (\S+) import (\w+) as", stub, re.M)
    assert sorted(name for _, name in declared) == sorted(plugins.__all__)
    for module, name in declared:
        assert getattr(import_module(module), name) is getattr(plugins, name)


def test_a_classical_model_needs_no_torch():
    code = "from raypan.plugins import ClassicalModel; import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
