"""Tiny encoders, laid out as published ones are, and a stand-in for the Hub on loopback."""

import json
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from raypan.utils.hashing import digest_of
from tests import backbones, programs, trained


def backbone(folder, kind="bert"):
    """A plain transformers folder, whose weights are uneven enough to show a wrong pooling."""
    backbones.tiny(kind, folder)
    generator, file = torch.Generator().manual_seed(0), Path(folder, "model.safetensors")
    weights = {
        name: each + 0.1 * torch.randn(each.shape, generator=generator)
        for name, each in load_file(file).items()
    }
    save_file(weights, file)
    return str(folder)


def encoder(folder, kind="bert", pooling=None, dense=(), tokens=48, **options):
    """Saves a sentence-transformers model in `folder`, and returns it."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    first = modules.Transformer(backbone(f"{folder}-backbone", kind), max_seq_length=tokens)
    parts = [first, modules.Pooling(32, **pooling or {}), *(modules.Dense(*each) for each in dense)]
    model = SentenceTransformer(modules=parts, device="cpu", **options)
    model.save(str(folder), create_model_card=False)
    return model


@cache
def usual_folder():
    """One encoder for all the tests that only read it."""
    encoder(folder := trained.verifier().parent / "published")
    return folder


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


@contextmanager
def hub(monkeypatch, downloads, repositories):
    """Serves `{name: {commit: folder}}`, where a repository's last commit is its branch `main`."""
    from huggingface_hub import constants, hf_api

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            name, _, rest = self.path[1:].partition("/resolve/")
            revision, _, file = rest.partition("/")
            commits = repositories.get(name, {})
            commit = [*commits][-1] if commits and revision == "main" else revision
            path = Path(commits[commit], file) if commit in commits else None
            is_file = bool(path and path.is_file())
            content = path.read_bytes() if is_file else b"[]"
            self.send_response(200 if is_file or "/tree/" in self.path else 404)
            if path:
                self.send_header("X-Repo-Commit", commit)
            if is_file:
                self.send_header("ETag", digest_of(content))
            else:
                self.send_header("X-Error-Code", "EntryNotFound" if path else "RepoNotFound")
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with programs.serving(Hub) as address:
        template = f"http://{address}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setenv("NO_PROXY", "*")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://{address}")
        monkeypatch.setattr(hf_api.api, "endpoint", f"http://{address}")
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # It keeps its first endpoint.
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(downloads))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield
