"""The search on made-up vectors: its kernel, its normalisation and its threshold."""

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.speed.search import summarised
from raypan.search import accounts, codes, nearest, shortlist, tiles
from raypan.search import known as in_process
from raypan.search.accounts import Accounts
from raypan.search.known import KnownAccounts, best_scores
from raypan.search.normalisation import Cohort
from raypan.search.pooling import unit
from raypan.search.searcher import Search, find_matches
from raypan.search.tiled import TiledSearch
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import map_locally

WIDTH = 96


def written_by(authors, noise, name):
    """An author has a style, and an account of few texts shows it through more noise."""
    styles = seeded_rng("styles").normal(size=(8000, WIDTH))[authors] + 0.5
    errors = seeded_rng(name).normal(size=styles.shape) * np.reshape(noise, (-1, 1))
    return unit(styles + errors).astype(np.float32)


def table(vectors, prefix):
    return summarised(vectors, [f"{prefix}{n}" for n in range(len(vectors))])


def search(folder, new, known=None, rate=0.05):
    given = ((x, n) for n, x in (("new", new), ("known", known)) if x is not None)
    sides = [Accounts.write(Uri.of(folder / name), [table(x, name)]) for x, name in given]
    found = TiledSearch(sides[0], sides[-1], Uri.of(folder / "work"), map_locally).search(10, rate)
    parts = (each.candidates().best for each in found.strips)
    return nearest.Best(*map(np.concatenate, zip(*parts, strict=True))), found.threshold.score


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
    monkeypatch.setattr(accounts, "SHARD_SIZE", 32)
    monkeypatch.setattr(tiles, "_MOST_SECTIONS", 3)
    cut, same = search(tmp_path / "cut", new[::-1], known[::-1])
    assert len(list((tmp_path / "cut/work/tiles").iterdir())) > 8
    assert (299 - cut.numbers[::-1, :10] == whole.numbers[:, :10]).all()
    assert cut.scores[::-1] == pytest.approx(whole.scores, abs=1e-4)
    assert same == pytest.approx(threshold, abs=0.01)


def test_a_score_is_the_same_from_either_side(tmp_path):
    best, _ = search(tmp_path, written_by(np.arange(30), 1, "sides"))
    scores = np.zeros((30, 30))
    np.put_along_axis(scores, best.numbers, best.scores, 1)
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


def test_a_community_is_flagged_hardly_more_often_than_other_strangers(tmp_path):
    """One account in forty shares a manner, of which some have more than others."""
    rng = seeded_rng("community")
    styles = rng.normal(size=(3000, 4 * WIDTH))
    styles[::40] += rng.uniform(0.4, 0.6, (75, 1)) * rng.normal(size=4 * WIDTH)
    known, new = np.split(unit(styles).astype(np.float32), [600])
    best, threshold = search(tmp_path, new, known)
    assert (best.scores[::40, 0] > threshold).mean() < 0.1


@pytest.mark.parametrize("size", [0, 1, 30])
def test_one_process_gives_what_tiles_do(size, tmp_path, monkeypatch):
    known = table(written_by(np.arange(150), 1, "known"), "a")
    new = table(written_by(np.arange(30), 1, "new"), "b")[:size]
    new = pa.concat_tables([new, known[: size // 10]])
    sides = [Accounts.write(Uri.of(tmp_path / n), [x]) for n, x in (("new", new), ("known", known))]
    tiled = find_matches(map_locally, *sides, Search(None, 3), Uri.of(tmp_path / "work"))
    monkeypatch.setattr(nearest, "_FLOATS_AT_ONCE", 256 * 16)
    found, figures = KnownAccounts(known).search(new, 3, 0.05)
    assert figures == tiled.figures | {"threshold": pytest.approx(figures["threshold"], abs=0.01)}
    assert tiled.figures["threshold"] == pytest.approx(figures["threshold"], abs=0.01)
    assert [row for each in tiled.tables() for row in each.to_pylist()] == [
        row | {"score": pytest.approx(row["score"], abs=2e-4)} for row in found.to_pylist()
    ]
    assert tiled.figures["also_known"] == size // 10
    best = best_scores(Cohort.among(known, new), new, known)
    assert best == pytest.approx(found["score"].to_numpy()[::3], abs=2e-4)


@pytest.mark.parametrize("width", [WIDTH, 6400])
def test_a_shortlist_has_the_best_candidates(width, monkeypatch):
    rng = seeded_rng("shortlist", width)
    spread = rng.normal(size=(WIDTH, width)) * rng.uniform(0.2, 2, width // 32).repeat(32)
    vectors = unit(written_by(np.arange(900) % 896, 1, "listed") @ spread).astype(np.float32)
    known, new = KnownAccounts(table(vectors[:-4], "a")), table(vectors[-4:], "b")
    expected = known.search(new, 10, 0.05)
    monkeypatch.setattr(in_process, "MANY", 300)
    monkeypatch.setattr(shortlist, "_SAMPLED", 100)
    found = known.search(new, 10, 0.05)
    assert found[0]["candidate"] == expected[0]["candidate"] and found[1] == expected[1]
    assert found[0]["score"].to_numpy() == pytest.approx(expected[0]["score"].to_numpy(), abs=2e-4)


@pytest.mark.parametrize(
    ("width", "error"), [(1, 1e-8), (384, 1e-8), (2048, 1e-5), (14_025, 0.4), (70_000, 0.5)]
)
def test_a_code_is_small_and_keeps_inner_products(width, error):
    rng = seeded_rng("codes", width)
    vectors = unit(rng.normal(size=(8, width)) + rng.normal(size=width)).astype(np.float32)
    own, exact = codes.encode(vectors), codes.rotated(vectors)
    decoded = codes.decode(own)
    assert own.shape[1] <= codes.MOST_BYTES and (codes.encode(vectors[3:4]) == own[3]).all()
    assert ((decoded - exact) ** 2).sum(1).max() < error
    assert decoded @ exact.T == pytest.approx(vectors @ vectors.T, abs=max(error / 10, 1e-4))


@pytest.mark.parametrize(("width", "least"), [(384, 0.9999), (14_025, 0.65)])
def test_hundreds_of_small_additions_all_count(width, least):
    rng = seeded_rng("additions", width)
    first, later = rng.normal(size=(2, width))
    styles = np.r_[[first] * 20, [later] * 280]
    posts = codes.rotated(unit(0.3 * styles + rng.normal(size=styles.shape)))
    code, length = codes.of_rotated(unit(posts[:1]))[0], 1.0
    for post in posts[1:]:
        code, length = codes.added(code, length, post)
    assert unit(codes.decode(code[None])[0]) @ unit(posts.sum(0)) > least
    assert length == pytest.approx(np.linalg.norm(posts.sum(0)), rel=1 - least)
