import numpy as np

from raypan.tasks.style_change.boundaries import as_pairs, undersampled
from tests import corpora


def test_undersampling_keeps_the_rarer_kind_and_draws_the_other_anew(tmp_path):
    folder = corpora.write_documents(tmp_path / "given", 40)
    pairs = as_pairs(corpora.load("style-change", folder, tmp_path / "staged"))
    pairs = pairs.subset((pairs.labels == 1) | (np.arange(len(pairs)) < 30))
    rare, common = (pairs.subset(pairs.labels == n) for n in (0, 1))
    drawn = [undersampled(pairs, np.random.default_rng(seed)) for seed in (0, 1)]
    first, second = (each.records.to_pylist() for each in drawn)
    assert np.bincount(drawn[0].labels).tolist() == [len(rare)] * 2 and len(first) == len(second)
    assert all(row in first and row in second for row in rare.records.to_pylist())
    assert first != second
    assert len(undersampled(common, np.random.default_rng(0))) == len(common)
