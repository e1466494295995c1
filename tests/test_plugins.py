"""What a model in another package imports."""

import subprocess
import sys

from raypan import plugins


def test_every_public_name_loads():
    assert all(getattr(plugins, name) is not None for name in plugins.__all__)


def test_a_classical_model_needs_no_torch():
    code = "from raypan.plugins import ClassicalModel; import sys; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
