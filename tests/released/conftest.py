import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format-1"


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The release's results. The test runs in a copy of what the release stored."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return json.loads((STORED / "expected.json").read_text())
