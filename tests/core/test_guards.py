import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from raypan.core import guards
from raypan.core.calibration import Calibration
from raypan.core.metadata import ModelMetadata
from raypan.core.predictor import Predictor
from raypan.core.scores import UNFAMILIAR, logit
from raypan.corpus.records import Record
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import map_locally
from tests import corpora, trained
from tests.trained import noted

RELEASED = Path(__file__).parents[1] / "released" / "format-1" / "models"
NOTICE = corpora.prose(9, "notice", 150)


def load(name):
    return Predictor.load(Uri.of(trained.folder(f"verification/{name}")))


def foreign(text):
    return text.translate(str.maketrans("aeiouthns", "eiouasthn"))


def strangers(change=str, words=500):
    return [
        [change(corpora.prose(n + side, "x", words)) for side in (0, 50)] for n in range(40, 48)
    ]


def score(predictor, pairs):
    return predictor.score([Record(None, pair) for pair in pairs])


@pytest.mark.parametrize("name", ["stylometric", "tetragram"])
def test_another_language_gets_no_answer_but_keeps_its_ranking(name):
    predictor, pairs = load(name), strangers(foreign)
    doubted, unaware = (
        score(predictor, pairs),
        score(replace(predictor, metadata=ModelMetadata()), pairs),
    )
    assert (doubted.values == 0.5).all()
    assert (doubted.doubted, unaware.doubted) == (len(pairs), 0)
    assert np.abs(doubted.log10_lr).max() < 0.2
    assert np.argsort(doubted.log10_lr).tolist() == np.argsort(unaware.log10_lr).tolist()


@pytest.mark.parametrize("name", ["stylometric", "fusion", "siamese"])
@pytest.mark.parametrize("change", [str.lower, str.upper, str.title])
def test_a_released_model_is_not_sure_of_a_case_that_it_never_saw(name, change):
    scores = score(Predictor.load(Uri.of(RELEASED / name)), strangers(change)[:2])
    assert (scores.values.tolist(), scores.doubted) == ([0.5, 0.5], 2)


def test_a_trait_that_the_calibration_had_is_no_cause_for_doubt():
    predictor, pairs = load("tetragram"), strangers(str.lower)
    seen = predictor.metadata.profile.model_copy(update={"traits": ["lower case"]})
    assert score(predictor, pairs).doubted == len(pairs)
    assert score(noted(predictor, reference=seen), pairs).doubted == 0


def test_neither_length_nor_a_title_page_is_cause_for_doubt():
    title = "THE CONTENTS OF THIS BOOK. " * 300
    pairs = [[f"{title}{text}" for text in pair[:1]] + pair[1:] for pair in strangers(words=9000)]
    assert score(Predictor.load(Uri.of(RELEASED / "stylometric")), pairs).doubted <= 1


@pytest.mark.parametrize("seed", range(3))
def test_odds_never_exceed_the_odds_that_both_texts_fit(seed):
    rng, model = seeded_rng("limits", seed), load("stylometric").model
    log_odds, fits = rng.normal(0, 4, 100), rng.normal(1, 2, 200)
    doubts = guards.doubts_for(np.column_stack([0 * fits, fits]), np.arange(200).reshape(-1, 2))
    held, limits = guards.held_back(model, log_odds, doubts), fits.reshape(-1, 2).sum(1)
    assert (np.sign(held) == np.sign(log_odds)).all()
    assert (np.abs(held) <= np.maximum(limits, 0.4)).all()
    is_within = np.abs(log_odds) <= limits
    assert is_within.any() and (held == log_odds).tolist() == is_within.tolist()


def test_a_papers_model_stays_as_published():
    pairs = [[f"{a} {NOTICE}".lower(), f"{b} {NOTICE}"] for a, b in strangers()]
    predictor = load("tetragram").uncalibrated()
    published = predictor.model.predict(predictor.model.encode([Record(None, p) for p in pairs]))
    assert score(predictor, pairs).values.tolist() == predictor.model.banded(published).tolist()


@pytest.mark.parametrize("name", ["stylometric", "tetragram", "compression"])
def test_bulk_scoring_guards_as_python_does_and_embeds_only_what_it_can_judge(
    name, tmp_path, monkeypatch
):
    plain, odd = strangers()[:2], strangers(foreign)[0]
    pairs = [*plain, odd, [f"{each} {NOTICE}" for each in plain[0]], ["", odd[0]], ["", ""]]
    file = corpora.write_jsonl(tmp_path / "pairs.jsonl", [{"pair": p, "same": 0} for p in pairs])
    predictor, corpus = load(name), corpora.load("verification", file, tmp_path / "staged")
    kind, read = type(predictor.model), []
    if predictor.model.embedder():
        encode = kind.encode_texts
        monkeypatch.setattr(kind, "encode_texts", lambda s, x: read.extend(x) or encode(s, x))
    bulk = Scorer(predictor, map_locally).score_corpus(corpus, Uri.of(tmp_path))
    assert len(read) == len(set(read)) and "" not in read
    direct = predictor.score(corpus.read())
    assert bulk.values == pytest.approx(direct.values)
    assert bulk.log10_lr == pytest.approx(direct.log10_lr)
    assert (bulk.reasons, bulk.doubted) == (direct.reasons, 1)
    assert sorted(each[:10] for each in bulk.reasons if each) == [
        *[f"text 1 {'has' if name == 'tetragram' else 'is '}"] * 2,
        "the texts ",
    ]
    assert not bulk.log10_lr[[each is not None for each in bulk.reasons]].any()


@pytest.mark.parametrize("name", ["stylometric", "tetragram", "compression"])
def test_no_band_flattens_the_likelihood_ratio(name, monkeypatch):
    predictor = load(name)
    records = trained.corpus("verification").read()[:20]
    expected = predictor.score(records).log10_lr
    monkeypatch.setattr(type(predictor.model), "banded", lambda _, values: values * 0 + 0.5)
    scores = replace(predictor, calibration=Calibration(slope=1.1, band=(0, 1))).score(records)
    assert (scores.values == 0.5).all()
    assert scores.log10_lr.tolist() == expected.tolist()
    assert len(set(expected)) > 10


def test_the_likelihood_ratio_leaves_out_the_calibrations_base_rate():
    predictor = replace(load("stylometric"), calibration=Calibration(intercept=-2))
    rare = noted(predictor, reference={}, sets={"validation": {"positive": 0.1}})
    scores = score(rare, strangers())
    assert scores.log10_lr == pytest.approx((logit(scores.values) + np.log(9)) / np.log(10))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_answers_have_the_ratio_and_the_job_names_the_remedy(raypan, form):
    pairs = [*strangers()[:2], *strangers(foreign)[:3]]
    corpora.write_jsonl(Path("pairs.jsonl"), [{"pair": pair} for pair in pairs])
    job = "score", "-m", trained.verifier(), "-i", "pairs.jsonl", "-o", "out", "--local"
    said = raypan(*job, "--format", form).err
    assert "3 of the pairs are unlike" in said and "--reference" in said
    assert json.loads(Path("out/_manifest.json").read_text())["doubted"] == 3
    found = getattr(pd, f"read_{form}")(f"out/answers.{form}")
    assert list(found) == ["id", "value", "reason", "log10_lr"]
    assert found["reason"].tolist()[2:] == [UNFAMILIAR] * 3
    assert found["reason"].notna().tolist() == (found["value"] == 0.5).tolist()
    assert found["log10_lr"].tolist() == pytest.approx(score(load("stylometric"), pairs).log10_lr)


@pytest.mark.parametrize("name", ["stylometric", "tetragram", "compression"])
def test_pairs_of_embedded_texts_score_as_records_do(name):
    predictor, (first, second) = load(name), strangers()[0]
    texts = ["", first, second, f"{first} {NOTICE}", strangers(foreign)[0][0]]
    pairs = np.array([[2, 1], [0, 4], [1, 3], [4, 2], [2, 2]])
    expected = predictor.score([Record(None, [texts[row] for row in pair]) for pair in pairs])
    encoded = pickle.loads(pickle.dumps(predictor.without_weights().encode_texts(texts)))
    for embedded in predictor.embed(texts), predictor.embed(encoded):
        found = predictor.score_pairs(embedded, pairs)
        assert found.reasons == expected.reasons
        assert found.values == pytest.approx(expected.values)
        assert found.log10_lr == pytest.approx(expected.log10_lr)
        alone = [predictor.score_pairs(embedded, pair[None]).log10_lr[0] for pair in pairs]
        assert alone == pytest.approx(found.log10_lr)
    refused = predictor.score_pairs(predictor.embed(["", ""]), np.array([[0, 1]]))
    assert refused.values.tolist() == [0.5] and refused.reasons[0].startswith("text 1 ")


def test_a_plug_in_may_refuse_a_text_with_a_string(monkeypatch):
    predictor = load("compression")
    monkeypatch.setattr(type(predictor.model), "screen", lambda _, text: "has {no} vowels")
    assert predictor.score([Record(None, strangers()[0])]).reasons == ["text 1 has {no} vowels"]
