"""Fixtures for the tests of whole jobs: a submitted training run, some pairs, and a model."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from raypan.storage.uri import Uri
from tests import corpora, fitting

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def submit(cluster):
    def run(*job):
        command = cluster.submit(CHECKOUT, "python", *map(str, job))
        done = subprocess.run(command, env=os.environ, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def submitted(cluster, submit, tiny_bert, tmp_path_factory):
    """A style-change model from `ray job submit`, and every socket that the cluster had open."""
    from tests.sockets import watching

    folder = tmp_path_factory.mktemp("submitted")
    data = corpora.write_documents(folder / "data", 150)
    with watching(cluster.pid) as sockets:
        log = submit(
            *("jobs/train.py", "style-change/nli", f"model.backbone={tiny_bert}"),
            *(f"data.train={data}", f"data.validation={data}", f"output={folder / 'out'}"),
            *(f"tracking.uri={folder}", "train.workers=2", "train.zero_stage=3"),
            *("train.max_steps=60", "train.validate_every=30", "train.learning_rate=5e-3"),
            *("train.batch_size=8", "model.max_tokens=64", "tracking.alias_if_collapsed=true"),
        )
    return SimpleNamespace(
        data=data,
        output=folder / "out",
        store=f"sqlite:///{folder}/mlflow.db",
        metrics=json.loads((folder / "out" / "metrics.json").read_text()),
        log=log,
        sockets=sockets,
    )


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return corpora.write_pairs(tmp_path_factory.mktemp("pairs"), 160)


@pytest.fixture(scope="session")
def tetragram(pairs, tmp_path_factory):
    """A model folder."""
    folder = tmp_path_factory.mktemp("tetragram")
    corpus = corpora.load("verification", pairs, folder / "staged")
    fitting.fit("verification/tetragram", corpus).save(Uri.of(folder / "model"))
    return folder / "model"


@pytest.fixture(scope="session")
def mlflow_store(tmp_path_factory):
    """For the tests that need some store, since a new one takes seconds."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
