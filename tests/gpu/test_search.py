"""The search's matrix product on a GPU, against the same on a CPU."""

import os

import numpy as np
import pytest

from raypan.search import nearest
from raypan.search.pooling import unit
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.gpu import DEVICE
from tests.gpu.test_jobs import start  # noqa: F401
from tests.search import accounts

WHERE = os.environ[DEVICE]


def test_the_product_gives_the_same_candidates():
    rng = seeded_rng("search on a GPU")
    queries, known = (unit(rng.standard_normal((n, 258), np.float32)) for n in (500, 30_001))
    expected = nearest.on_cpu(queries, known, 10).top(10)
    found = nearest.with_torch(queries, known, 10, "cuda" if WHERE == "gpu" else "cpu").top(10)
    assert found.scores == pytest.approx(expected.scores, abs=1e-5)
    assert (found.numbers == expected.numbers).mean() > 0.999


def test_a_job_gives_the_same_matches(start, tmp_path):  # noqa: F811
    known = corpora.write_jsonl(tmp_path / "known.jsonl", accounts.known())
    new = corpora.write_jsonl(tmp_path / "new.jsonl", accounts.new())
    line = "search", "--known", known, "-i", new, "-o", "out"
    on_ray = start(tmp_path / "ray", *line, "--device", WHERE)
    plain = start(tmp_path / "plain", *line, "--device", "cpu", "--local")
    found, expected = (corpora.read_jsonl(job.ends() / "matches.jsonl") for job in (on_ray, plain))
    assert found == [row | {"score": pytest.approx(row["score"], abs=1e-3)} for row in expected]
