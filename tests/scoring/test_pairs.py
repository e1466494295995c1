"""Bulk scoring stores a vector only where two shared texts meet, and scores as the model does."""

import tempfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from raypan.core.predictor import Predictor
from raypan.corpus import scanner
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Record
from raypan.corpus.store import Store
from raypan.scoring import pair_plan, pairs
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.utils.hashing import key_of
from raypan.utils.pipeline import map_locally
from tests import corpora

TEXTS = ["", *(corpora.prose(n % 5, n, 80) for n in range(24))]
BATCH = 4


class Listed(list):
    def records(self):
        return enumerate(self, 1)


@pytest.fixture(scope="module")
def predictor(tetragram):
    return Predictor.load(Uri.of(tetragram))


@settings(max_examples=20, deadline=None, derandomize=True)
@example([(n, n + 1) for n in range(0, 24, 2)], 1)
@example([(1, n) for n in range(2, 24)], 2)
@example([(1, 1), (2, 3), (3, 2), (3, 4), (5, 2)], 0)
@given(st.lists(st.tuples(*[st.integers(0, 24)] * 2), min_size=1, max_size=20), st.integers(0, 3))
def test_any_pairs_resume_to_the_models_own_scores(predictor, numbers, lost):
    records = [Record(None, [TEXTS[first], TEXTS[second]]) for first, second in numbers]
    expected, embedded, read = predictor.score(records), Counter(), pairs.read_texts
    with tempfile.TemporaryDirectory() as path, pytest.MonkeyPatch.context() as patch:
        patch.setattr(pair_plan, "_FEWEST_TEXTS", BATCH)
        patch.setattr(scanner, "FRAGMENT_ROWS", 7)
        patch.setattr(pairs, "read_texts", lambda s, b: embedded.update(b.keys) or read(s, b))
        scorer, work = Scorer(predictor, map_locally), Uri.of(path)
        corpus, folder = CorpusBuilder(work).build([Listed(records)]), scorer.folder(work)

        def score():
            embedded.clear()
            answers = scorer.score_shards(corpus, work)
            rows = [row for _, table in answers.read(Counter()) for row in table.to_pylist()]
            np.testing.assert_allclose([row["value"] for row in rows], expected.values, atol=1e-9)
            assert all(
                r["reason"] == why for r, why in zip(rows, expected.reasons, strict=True) if why
            )
            return answers.shards

        shards = score()
        uses = Counter(n for pair in numbers for n in set(pair))
        assert all(embedded[key_of(TEXTS[n])] <= 1 + count // BATCH for n, count in uses.items())
        shared = {key_of(TEXTS[n]) for p in numbers if min(map(uses.get, p)) > 1 for n in p}
        files = [folder / "vectors" / name for name in (folder / "vectors").files()]
        assert set(Store.union(map(Store.of_file, files)).keys) == shared

        shards[-1].answers.remove()
        score()
        assert not embedded

        (folder / "answers").remove()
        files += (folder / "scores" / name for name in (folder / "scores").files())
        for file in files[:lost]:
            file.remove()
        score()
        assert bool(embedded) == bool(lost) and embedded.total() <= lost * (2 * BATCH + 1)
