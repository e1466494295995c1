"""No result depends on how rows fall into batches, or on the rows that the model cannot use."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from raypan import load
from raypan.core import text_vectors
from raypan.corpus import scanner
from raypan.search import accounts as shards
from raypan.search import embedding, pooling, tiles
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.search import accounts
from tests.search.accounts import firsts, prose


@pytest.fixture(scope="module")
def model(tetragram):
    return load(tetragram)


def unusable(prefix, count):
    return [{"id": f"{prefix}{n}", "author": f"{prefix}{n}", "text": " " * n} for n in range(count)]


def shuffled(rows, rng):
    return pd.DataFrame([rows[n] for n in rng.permutation(len(rows))])


@pytest.mark.parametrize("seed", range(3))
def test_a_text_has_one_row_whatever_is_embedded_with_it(seed, model, monkeypatch):
    rng = seeded_rng("embedding", seed)
    texts = [rng.choice([prose(n, 0, 130), "", " "]) for n in range(8)] + ["", prose(9, 0, 130)]
    whole = model.embed(texts)
    assert np.isnan(whole).all(1).tolist() == [not text.strip() for text in texts]
    monkeypatch.setattr(text_vectors, "TEXTS_AT_ONCE", seed + 1)
    ends = sorted([0, 0, 8, 9, 10, *rng.integers(8, size=2)])
    parts = [model.embed(texts[start:end]) for start, end in pairwise(ends)]
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-6)
    np.testing.assert_array_equal(model.embed(""), whole[8])


@pytest.mark.parametrize("seed", range(4))
def test_batches_shards_and_unusable_accounts_change_no_match(
    seed, model, tetragram, raypan, tmp_path, monkeypatch
):
    rng, is_within = seeded_rng("batches", seed), seed == 0
    monkeypatch.setattr(shards, "SAMPLE", 24)
    new, known = accounts.new(range(26, 32)), accounts.known()

    def tables(new, known):
        return [shuffled(each, rng) for each in ([new + known] if is_within else [new, known])]

    expected = model.search(*tables(new, known), top=3)
    threshold = expected.attrs["threshold"]
    expected = expected.sort_values(["id", "rank"], ignore_index=True)
    monkeypatch.setattr(embedding, "_FEWEST_PASSAGES", int(rng.integers(4, 12)))
    monkeypatch.setattr(pooling, "TEXTS_AT_ONCE", 3)
    monkeypatch.setattr(pooling, "_BATCHES_AHEAD", 1)
    monkeypatch.setattr(scanner, "FRAGMENT_ROWS", int(rng.integers(5, 30)))
    monkeypatch.setattr(tiles, "_MOST_SECTIONS", 1 + seed % 2)
    monkeypatch.setattr(shards, "SHARD_SIZE", [16, 4, 7, 11][seed])
    line = ["search", "-m", tetragram, "-o", "out", "--top", 3, "--format", "parquet", "--json"]
    given = tables(new + unusable("x", 20), known + unusable("y", 12))
    for flag, frame in zip(("--input", "--known"), given, strict=False):
        frame.to_parquet(file := tmp_path / f"{flag[2:]}.parquet")
        line += flag, file
    same = json.loads(raypan(*line, "--local").out)["threshold"]
    found = pd.read_parquet("out/matches.parquet").sort_values(["id", "rank"], ignore_index=True)
    is_judged = found["candidate"].notna()
    assert found["reason"][~is_judged].str.contains("none of its texts").all()
    assert (~is_judged).sum() == (32 if is_within else 20)
    judged = found[is_judged].reset_index(drop=True)
    pd.testing.assert_frame_equal(judged, expected, atol=2e-4)
    assert same == pytest.approx(threshold, abs=0.01)


def test_accounts_without_a_usable_text_get_their_reasons(model, tetragram, raypan, tmp_path):
    new, known = unusable("x", 2), accounts.known()
    for name, rows in {"in/new": new, "known": known}.items():
        corpora.write_jsonl(tmp_path / f"{name}.jsonl", rows)
    job = "-m", tetragram, "-i", "in", "--local", "-o"
    raypan("search", *job, "among", "--known", "known.jsonl", "--html", "page.html")
    raypan("search", *job, "within")
    raypan("nightly", *job, "nights", "--known", "known.jsonl", "--settle", 0)
    for rows in (
        corpora.read_jsonl("among/matches.jsonl"),
        corpora.read_jsonl("within/matches.jsonl"),
        pd.read_parquet("nights").to_dict("records"),
        model.search(pd.DataFrame(new), pd.DataFrame(known)).to_dict("records"),
    ):
        assert list(firsts(rows)) == ["x0", "x1"]
        assert all("none of its texts" in row["reason"] and not row["match"] for row in rows)
    assert "0 vectors" in raypan("embed", *job, "vectors").out
    with pytest.raises(UserError, match="no account can be searched"):
        model.search(pd.DataFrame(known), pd.DataFrame(new))
