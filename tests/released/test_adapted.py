"""Adapted folders of release 0.1.0 keep their scores at home, and hold back elsewhere."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import raypan
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from tests import corpora
from tests.released.write_adapted import BASES, PAIRS, REFERENCE


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    with tarfile.open(Path(__file__).with_name("adapted.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", BASES)
def test_it_keeps_its_scores_and_can_be_adapted_again(stored, name):
    model, expected = raypan.load(stored / name), (stored / name / "scores.json").read_text()
    assert model.score(PAIRS) == pytest.approx(json.loads(expected), abs=1e-6)
    same, different = np.array(model.adapt(REFERENCE).score(PAIRS)).reshape(-1, 2).T
    assert same.mean() > different.mean() + 0.2


@pytest.mark.parametrize(
    "where", ["default", Path(__file__).parent / "format-1/models/stylometric"]
)
def test_strangers_of_another_kind_are_not_taken_for_one_author(stored, where):
    """Both use a few words that the model never met, which its profile of words cannot see."""

    def other_kind(writer):
        words, jargon = corpora.prose(writer, 0, 130).split(), ["quixotic", "zephyr", "bivouac"]
        return " ".join(w + f"-{jargon[n % 3]}" * (n % 8 == 0) for n, w in enumerate(words))

    predictor = Predictor.load(Uri.of(stored / where))
    records = [Record(None, [other_kind(n), other_kind(n + 50)]) for n in range(100, 120)]
    scores = predictor.score(records)
    assert scores.doubted > len(records) / 2 and scores.log10_lr.max() < 1
