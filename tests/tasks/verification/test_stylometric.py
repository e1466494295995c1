import html
import pickle
import re
import textwrap

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.tasks.verification.sampling import AuthoredText
from raypan.tasks.verification.stylometry import embedding, estimator
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.fitting import fit, values

RECIPE = "verification/stylometric"


def authored(folder, **options):
    file = corpora.write_authored(folder / "texts.jsonl", **options)
    return corpora.load("verification", file, folder / "staged")


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    return authored(tmp_path_factory.mktemp("train"), writers=range(16), pieces=3, words=200)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    pairs = corpora.write_pairs(folder / "pairs", 40, range(50, 62), words=200)
    return corpora.load("verification", pairs, folder / "staged")


@pytest.fixture(scope="module")
def predictor(train):
    return fit(RECIPE, train)


def test_it_tells_unseen_authors_apart(predictor, unseen):
    scores = values(predictor, unseen.read())
    assert roc_auc_score(unseen.labels, scores) > 0.95
    assert np.mean((scores > 0.5) == unseen.labels) > 0.85


def test_order_and_batch_change_nothing(predictor, unseen):
    records = unseen.read()
    whole = values(predictor, records)
    swapped = [Record(None, record.texts[::-1]) for record in records]
    assert values(predictor, swapped) == pytest.approx(whole, abs=1e-9)
    assert [values(predictor, [each])[0] for each in records] == pytest.approx(whole, abs=1e-9)


def test_an_edition_changes_nothing(predictor):
    first, second = corpora.prose(70, 0) + " don't well-kept", corpora.prose(70, 1)
    editions = [
        first,
        first.replace("'", '"'),
        "\ufeff" + first.replace("'", "\u2019"),
        textwrap.fill(first, 60),
        first.upper(),
        first.lower(),
        html.escape(first),
        re.sub(r"([^\w\s-])", r" \1 ", first),
    ]
    assert len(set(values(predictor, [Record(None, [text, second]) for text in editions]))) == 1


@pytest.mark.parametrize("words", [100, 2000, 60_000])
def test_a_long_text_is_judged_as_well_as_a_usual_one(predictor, words):
    long = [corpora.prose(writer, "long", 60_000) for writer in range(70, 74)]
    others = [corpora.prose(writer, "other", words) for writer in range(70, 74)]
    scores = values(predictor, [Record(None, [a, b]) for a in long for b in others]).reshape(4, 4)
    assert scores.argmax(0).tolist() == [0, 1, 2, 3]
    assert words == 100 or ((scores > 0.5) == np.eye(4)).all()


def test_tiny_training_texts_do_not_lower_the_least_length_to_nothing(tmp_path):
    rows = [{"text": corpora.prose(n % 6, n, 2 + 40 * (n % 5)), "author": n % 6} for n in range(90)]
    file = corpora.write_jsonl(tmp_path / "texts.jsonl", rows)
    corpus = corpora.load("verification", file, tmp_path / "staged")
    assert "the model needs 100" in fit(RECIPE, corpus).model.screen("A few words.").words
    assert fit(RECIPE, corpus, "model.shortest=5").model.screen("A few words.") is None
    with pytest.raises(UserError, match=r"no training text can be used.*model.shortest"):
        fit(RECIPE, authored(tmp_path / "tiny", words=3))


def test_odd_texts_get_a_reason_or_a_probability(predictor):
    refused = ["", " ", "a", "\0" * 900, "漢字" * 900, "😀\U0010ffff" * 900]
    texts = [*refused, "x" * 3000, "the " * 900]
    scores = predictor.score([Record(None, [text, corpora.prose(1, 0)]) for text in texts])
    assert [reason is not None for reason in scores.reasons] == [text in refused for text in texts]
    assert (scores.values[: len(refused)] == 0.5).all()
    assert ((scores.values > 0) & (scores.values < 1)).all()


def test_a_saved_model_scores_what_a_weightless_one_encodes(predictor, unseen, tmp_path):
    predictor.save(Uri.of(tmp_path))
    loaded = Predictor.load(Uri.of(tmp_path))
    encoded = pickle.loads(pickle.dumps(loaded.without_weights().encode(unseen.read())))
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".md", ".safetensors"}
    assert loaded.predict(encoded).values.tolist() == values(predictor, unseen.read()).tolist()


def test_fitting_repeats(predictor, train):
    assert fit(RECIPE, train).fingerprint() == predictor.fingerprint()


def test_four_authors_are_enough_and_three_are_not(tmp_path, unseen):
    four = authored(tmp_path / "four", writers=range(4), pieces=2, words=40)
    assert roc_auc_score(unseen.labels, values(fit(RECIPE, four), unseen.read())) > 0.6
    with pytest.raises(UserError, match=r"too few authors.* 3 of the 3"):
        fit(RECIPE, authored(tmp_path / "three", writers=range(3)))


def test_it_learns_from_pairs_without_authors(tmp_path, unseen):
    folder = corpora.write_pairs(tmp_path / "pairs", 60, range(12), words=200)
    truth = corpora.read_jsonl(folder / "truth.jsonl")
    corpora.write_jsonl(folder / "truth.jsonl", [{"id": r["id"], "same": r["same"]} for r in truth])
    predictor = fit(RECIPE, corpora.load("verification", folder, tmp_path / "staged"))
    assert roc_auc_score(unseen.labels, values(predictor, unseen.read())) > 0.9


def test_selection_prefers_authors_with_several_works_and_folds_keep_them_whole():
    several = [AuthoredText(n, f"a{n % 8}", f"work{n // 8 % 2}", None) for n in range(200)]
    single = [AuthoredText(200 + n, f"b{n}", None, None) for n in range(100)]
    chosen = estimator.select_texts(several + single, 20, seeded_rng(0))
    assert len(chosen) == 20
    assert len({(text.author, text.work) for text in chosen if text in several}) == 16
    folds = estimator.author_folds(chosen, seeded_rng(0))
    places = {(text.author, fold) for text, fold in zip(chosen, folds, strict=True)}
    assert len(places) == len({text.author for text in chosen})
    assert sorted(fold for author, fold in places if author[0] == "a") == [0, 0, 1, 1, 2, 2, 3, 3]


def test_both_ways_to_a_cosine_agree_exactly():
    rng = seeded_rng("cosines")
    rows = embedding.rows_of(embedding.unit(rng.standard_normal((20, 2000)) + 1), np.zeros(20))
    pairs = rng.integers(20, size=(50, 2))
    alone = [embedding.dot_products(rows, pair[None])[0] for pair in pairs]
    assert embedding.dot_products(rows, pairs).tolist() == alone
