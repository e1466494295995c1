import shutil
import subprocess
from pathlib import Path

from tests import trees


def test_a_submission_leaves_out_the_data_of_the_readmes_commands(cluster, tmp_path):
    shutil.copy(Path(__file__).parents[2] / ".gitignore", tmp_path)
    for folder in "corpus/train", "answers", "runs/mine", "raypan/corpus":
        trees.write(tmp_path / folder / "marker", "")
    command = cluster.submit(tmp_path, "find", ".", "-name", "marker")
    log = subprocess.check_output(command, text=True, timeout=300)
    assert [line for line in log.splitlines() if line[:2] == "./"] == ["./raypan/corpus/marker"]
