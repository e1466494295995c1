"""The search on made-up vectors: its kernel, its normalisation and its threshold."""

import numpy as np
import pytest

from raypan.scoring.work_files import write_arrays
from raypan.search import accounts, nearest, tiles
from raypan.search.accounts import SAMPLE, Accounts, unit
from raypan.search.index import Index
from raypan.search.normalisation import Cohort, as_queries
from raypan.storage.uri import Uri
from raypan.utils.hashing import keys_of, seeded_rng
from raypan.utils.pipeline import map_locally

WIDTH = 96


def written_by(authors, noise, name):
    """An author has a style, and an account of few texts shows it through more noise."""
    styles = seeded_rng("styles").normal(size=(8000, WIDTH))[authors] + 0.5
    errors = seeded_rng(name).normal(size=styles.shape) * np.reshape(noise, (-1, 1))
    return unit(styles + errors).astype(np.float32)


def stored(vectors, folder):
    found, numbers = Accounts(Uri.of(folder), len(vectors)), np.arange(len(vectors))
    keys = keys_of([row.tobytes().hex() for row in vectors])
    for shard in found.with_sample:
        own = numbers[shard.start :][: len(shard)]
        own = np.argsort(keys)[:SAMPLE] if shard == found.sample else own
        write_arrays(shard.file, {"vectors": vectors[own], "numbers": own, "keys": keys[own]})
    return found


def search(folder, new, known=None, rate=0.05):
    sides = [stored(x, folder / n) for n, x in (("new", new), ("known", known)) if x is not None]
    found = Index(sides[0], sides[-1], Uri.of(folder / "work"), map_locally).search(10, rate)
    parts = (each.best()[1] for each in found.strips)
    return nearest.Best(*map(np.concatenate, zip(*parts, strict=True))), found.threshold


@pytest.mark.parametrize("seed", range(12))
def test_both_kernels_find_exactly_the_largest_products(seed, monkeypatch):
    monkeypatch.setattr(nearest, "_SCORES_ON_A_CPU", 2000)
    monkeypatch.setattr(nearest, "_SCORES_ON_A_GPU", 2000)
    rng = seeded_rng("kernels", seed)
    size, count = [1, 7, 16, 17, 300, 2500][seed % 6], int(rng.integers(1, 60))
    queries, known = (rng.integers(-99, 99, (n, 8)).astype(np.float32) for n in (23, size))
    scores = queries @ known.T
    for best in (
        nearest.on_cpu(queries, known, count),
        nearest.with_torch(queries, known, count, "cpu"),
    ):
        assert (best.top(count).scores == -np.sort(-scores)[:, :count]).all()
        assert (np.take_along_axis(scores, best.numbers, 1) == best.scores).all()
        assert all(len(set(row)) == len(row) for row in best.numbers.tolist())


def test_shards_tiles_and_order_change_no_result(tmp_path, monkeypatch):
    known, new = written_by(np.arange(300), 1, "known"), written_by(np.arange(250, 350), 1, "new")
    whole, threshold = search(tmp_path / "whole", new, known)
    for module in accounts, tiles:
        monkeypatch.setattr(module, "SHARD_SIZE", 32)
    monkeypatch.setattr(tiles, "_MOST_SHARDS", 3)
    cut, same = search(tmp_path / "cut", new[::-1], known[::-1])
    assert len(list((tmp_path / "cut/work/tiles").iterdir())) > 8
    assert (299 - cut.numbers[::-1, :10] == whole.numbers[:, :10]).all()
    assert cut.scores[::-1] == pytest.approx(whole.scores, abs=1e-4)
    assert same == pytest.approx(threshold, abs=0.01)


def test_a_score_is_the_same_from_either_side():
    vectors = written_by(np.arange(60), 1, "sides")
    rows = Cohort.of(vectors[:40], np.arange(40)).normalised(vectors, np.arange(60))
    scores = as_queries(rows) @ rows.T
    assert scores == pytest.approx(scores.T, abs=1e-4)


@pytest.mark.parametrize("size", [5, 60, 600, 5000])
@pytest.mark.parametrize("matched", [0, 0.7])
def test_the_rate_holds_at_any_size_and_share_of_matches(size, matched, tmp_path):
    rng, count = seeded_rng("rate", size), int(1000 * matched / (1 - matched))
    authors = np.r_[5000 + np.arange(1000), rng.permutation(size)[:count]]
    known = written_by(np.arange(size), rng.uniform(0.6, 1.5, size), "known")
    new = written_by(authors, rng.uniform(0.6, 1.5, len(authors)), "new")
    best, threshold = search(tmp_path, new, known)
    assert 0.02 <= (best.scores[:1000, 0] > threshold).mean() <= 0.075
    if matched:
        assert ((best.numbers[:, 0] == authors) & (best.scores[:, 0] > threshold))[
            1000:
        ].mean() > 0.5


def test_duplicates_within_a_table_do_not_raise_its_threshold(tmp_path):
    authors = np.r_[np.arange(600), np.repeat(600 + np.arange(300), 3), [900] * 12]
    best, threshold = search(tmp_path, written_by(authors, 0.8, "one table"))
    is_flagged = best.scores[:, 0] > threshold
    assert (best.numbers[:, 0] != np.arange(len(authors))).all()
    assert 0.02 <= is_flagged[:600].mean() <= 0.075
    assert is_flagged[600:].mean() > 0.9 and is_flagged[-12:].all()


def test_a_crowd_of_one_authors_accounts_is_found_and_hides_nobody(tmp_path):
    authors = np.r_[np.arange(900), 800 + np.arange(100), [1000] * 60, [1001] * 60, [1002] * 60]
    best, threshold = search(tmp_path, written_by(authors, 0.4, "crowds"))
    is_flagged = best.scores[:, 0] > threshold
    assert is_flagged[:800].mean() < 0.1 and is_flagged[800:].mean() > 0.95


def test_a_lower_rate_has_a_higher_threshold(tmp_path):
    known, new = written_by(np.arange(300), 1, "known"), written_by(np.arange(250, 350), 1, "new")
    thresholds = [search(tmp_path, new, known, rate)[1] for rate in (0.9, 0.2, 0.01, 1e-4, 1e-9)]
    assert (np.diff(thresholds) > 0).all()
