from pathlib import Path

import pytest

from raypan.storage.uri import Uri
from tests import corpora, fitting
from tests.search import accounts
from tests.search.watching import Nights, write


@pytest.fixture
def night(raypan, tetragram, mlflow_store, tmp_path):
    """Writers 0 to 29 are known, and the inbox is empty."""
    write("known/a.jsonl", accounts.known())
    Path("in").mkdir()
    places = "--known", tmp_path / "known", "-i", tmp_path / "in", "-o", tmp_path / "out"
    how = "--local", "--settle", 0, "--json", "--tracking-uri", mlflow_store, "--top", 3
    return Nights(raypan, ("nightly", "-m", tetragram, *places, *how))


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """A model folder whose vectors cannot be compared with those of `tetragram`."""
    folder = tmp_path_factory.mktemp("other")
    corpus = corpora.load(
        "verification", corpora.write_pairs(folder / "pairs", 70), folder / "staged"
    )
    fitting.fit("verification/tetragram", corpus).save(Uri.of(folder / "model"))
    return folder / "model"
