import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from raypan.corpus.records import Record
from raypan.tasks.verification.baselines.ppm import distinct, pair_entropies
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.fitting import fit, values


def slow_entropy(text, model, order):
    """Each character costs what the longest context that the model saw it in says."""
    bits = 0.0
    for at, character in enumerate(text):
        chance = 1 / 256
        for size in range(min(order, at), -1, -1):
            context = text[at - size : at]
            after = [model[n] for n in range(size, len(model)) if model[n - size : n] == context]
            if character in after:
                chance = after.count(character) / len(after)
                break
        bits -= math.log2(chance)
    return bits / len(text) if text else 8


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_the_slow_obvious_model(seed):
    rng = seeded_rng("ppm", seed)
    alphabet = ["a", "b", " ", "\0", "é", "😀", "\U0010ffff"][: rng.integers(1, 8)]
    sizes = rng.choice([0, 1, 2, 5, 6, 7, 30, 90], 4)
    texts = ["".join(alphabet[n] for n in rng.integers(len(alphabet), size=size)) for size in sizes]
    pairs, order = [(a, b) for a in texts for b in texts], int(rng.integers(8))
    slow = [(slow_entropy(a, b, order), slow_entropy(b, a, order)) for a, b in pairs]
    assert pair_entropies(pairs, order) == pytest.approx(np.array(slow), abs=1e-9)


@pytest.mark.parametrize("shift", [0, 52, 58])
def test_distinct_is_numpys_unique(shift):
    numbers = seeded_rng("distinct").integers(16, size=100) << shift
    expected = np.unique(numbers, return_inverse=True, return_counts=True)
    for ours, theirs in zip(distinct(numbers), expected, strict=True):
        assert ours.tolist() == theirs.tolist()


def test_scores_are_a_regression_on_the_slow_entropies_with_a_band(tmp_path):
    folder = corpora.write_pairs(tmp_path / "in", 30, words=25)
    corpus = corpora.load("verification", folder, tmp_path / "staged")
    pairs = [record.texts for record in corpus.read()]
    both = np.array([(slow_entropy(a, b, 5), slow_entropy(b, a, 5)) for a, b in pairs])
    features = np.column_stack([both.mean(1), np.ptp(both, axis=1)])
    expected = LogisticRegression().fit(features, corpus.labels).predict_proba(features)[:, 1]
    doubtful = np.abs(expected - 0.5) <= 0.02
    assert 0 < doubtful.sum() < len(pairs)

    predictor = fit("verification/compression", corpus, "model.band=0.02")
    assert values(predictor, corpus.read()) == pytest.approx(np.where(doubtful, 0.5, expected))
    empty = predictor.score([Record(None, ["words", ""])])
    assert (empty.values.tolist(), empty.reasons) == ([0.5], ["text 2 is empty"])
