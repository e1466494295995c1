"""A backbone from a stand-in for the Hugging Face Hub, on loopback."""

import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from raypan.config.recipes import flatten
from raypan.core import catalog
from raypan.nn.encoders import backbone
from raypan.training.output import results
from raypan.training.output.unfinished import UnfinishedRun
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from tests import programs

pytestmark = pytest.mark.slow

COMMITS = {"main": "a" * 40, "older": "b" * 40}
FETCH = """
from raypan.nn.encoders.backbone import BackboneSettings, fetch
for revision in None, "older":
    print(fetch(BackboneSettings(name="nli", backbone="some/bert", revision=revision)).files()[
        "origin.json"].decode())
"""


def hub(folder, asked):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            revision, _, name = self.path.removeprefix("/some/bert/resolve/").partition("/")
            is_file = (folder / name).is_file()
            content = (folder / name).read_bytes() if is_file else b"[]"
            self.send_response(200 if is_file or "/tree/" in self.path else 404)
            self.send_header("X-Repo-Commit", COMMITS.get(revision, revision))
            self.send_header(
                "ETag" if is_file else "X-Error-Code",
                digest_of(content) if is_file else "EntryNotFound",
            )
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_POST = do_GET

    return Hub


def test_old_weights_load_at_one_commit_and_nobody_is_asked_to_convert_them(tiny_bert, tmp_path):
    folder, asked = Path(shutil.copytree(tiny_bert, tmp_path / "hub")), []
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with programs.serving(hub(folder, asked)) as address:
        settings = {"HF_ENDPOINT": f"http://{address}", "HF_HOME": str(tmp_path / "cache")}
        environment = os.environ | settings | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
        command = sys.executable, "-c", FETCH
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["commit"] for line in done.stdout.splitlines()] == [*COMMITS.values()]
    unpinned = {path for path in asked if not any(each in path for each in COMMITS.values())}
    assert unpinned == {f"/some/bert/resolve/{name}/config.json" for name in COMMITS}
    assert not [path for path in asked if "/commits/" in path or "discussions" in path]


def test_a_folder_has_no_revision(tiny_bert):
    with pytest.raises(UserError, match="it is a folder"):
        backbone.fetch(backbone.BackboneSettings(name="nli", backbone=tiny_bert, revision="main"))


def test_a_resumed_run_keeps_the_commit_that_it_began_on():
    settings = catalog.load_recipe("style-change/nli", {"data.train": "x"})
    earlier = UnfinishedRun("run", results.shown(settings), {}, False, {}, COMMITS["older"])
    assert earlier.pinned(settings).revision == COMMITS["older"]
    assert "model.revision" not in flatten(results.shown(settings))
