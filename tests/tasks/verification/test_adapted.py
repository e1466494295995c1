import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy.genres import adapted
from raypan.core.catalog import DEFAULT_MODEL
from raypan.core.metrics import auc
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.tasks.verification import reference_sample
from raypan.tasks.verification.task import TASK
from raypan.tracking.loader import load_model
from raypan.utils.errors import UserError
from tests import corpora, trained

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[2] / "released" / "format-1" / "models"
GREEK = str.maketrans("abcdefghijklmnopqrstuvwxy", "".join(map(chr, range(0x3B1, 0x3CA))))


def greek(writer, piece):
    return corpora.prose(writer, piece, 250).lower().translate(GREEK).capitalize()


def problems(write):
    """Every other pair is by one author."""
    pairs = [[write(100 + n, 0), write(100 + n + 50 * (1 - n % 2), 1)] for n in range(40)]
    return [Record(None, pair) for pair in pairs], np.arange(40) % 2


@cache
def default():
    return load_model(None)[0]


@cache
def for_greek():
    return adapted(default(), [greek(writer, 0) for writer in range(60)])


def test_it_judges_a_script_that_the_model_never_saw():
    records, labels = problems(greek)
    assert all("script" in reason for reason in default().score(records).reasons)
    scores = for_greek().score(records)
    assert auc(labels, scores.log10_lr) > 0.97
    assert scores.values[labels == 0].max() < 0.75 and scores.values[labels == 1].mean() > 0.65


def test_order_batch_and_saving_change_nothing(tmp_path):
    records = problems(greek)[0][:8]
    for_greek().save(Uri.of(tmp_path))
    loaded, whole = Predictor.load(Uri.of(tmp_path)), for_greek().score(records).log10_lr
    alone = [loaded.score([Record(None, each.texts[::-1])]).log10_lr[0] for each in records]
    assert alone == pytest.approx(whole, abs=1e-6)
    again = adapted(default(), [greek(writer, 0) for writer in [*range(59, -1, -1), 7]])
    assert again.fingerprint() == loaded.fingerprint()


@pytest.mark.parametrize("name", ["stylometric", "fusion", "siamese", "tetragram"])
def test_every_verifier_that_embeds_can_be_adapted_and_adapted_again(name, monkeypatch):
    folder = trained.folder("verification/tetragram") if name == "tetragram" else RELEASED / name
    monkeypatch.setattr("raypan.tasks.verification.adapted_member._share", lambda *_: 0.5)
    texts = [corpora.prose(writer, 0) for writer in range(20)]
    once = adapted(Predictor.load(Uri.of(folder)), texts)
    assert [each.model.settings.name for each in once.model.members] == [name]
    assert adapted(once, texts).fingerprint() == once.fingerprint()
    records, labels = problems(corpora.prose)
    encoded = pickle.loads(pickle.dumps(once.without_weights().encode(records)))
    ratios = once.predict(encoded).log10_lr
    assert ratios.tolist() == once.score(records).log10_lr.tolist()
    if name == "siamese":  # It has learned nothing, so the odds must stay weak.
        assert ratios[labels == 0].max() < 1
    else:
        assert auc(labels, ratios) > 0.65


def test_a_models_vectors_count_only_where_they_help():
    texts = [corpora.prose(writer, f"new {n}", 500) for writer in range(12) for n in range(3)]
    folders = trained.verifier(), RELEASED / "siamese", DEFAULT_MODEL
    at_home, untrained, away = (adapted(Predictor.load(Uri.of(each)), texts) for each in folders)
    assert at_home.metadata.adaptation.share > 0.3
    assert untrained.model.members == away.model.members == []


def test_a_model_that_reads_pairs_together_is_refused():
    with pytest.raises(UserError, match="reads two texts together"):
        adapted(Predictor.load(Uri.of(trained.folder("verification/compression"))), ["text"] * 20)


@pytest.mark.parametrize("named", [False, True])
def test_the_reference_may_hold_the_pair_even_under_a_false_name(named):
    texts = [(greek(writer, n), f"w{writer}") for writer in range(20) for n in range(3)]
    ghosts = [(greek(200 + writer, 0), f"w{writer}") for writer in range(10)]
    reference = [(text, author if named else None) for text, author in texts + ghosts]
    predictor = TASK.adapt(default(), reference)
    own = [Record(None, [greek(writer, 0), greek(writer, 1)]) for writer in range(10)]
    bought = [Record(None, [greek(writer, 0), greek(200 + writer, 0)]) for writer in range(10)]
    assert np.median(predictor.score(own).values) > 0.8
    assert np.median(predictor.score(bought).values) < 0.45


def test_few_texts_do_not_make_strangers_look_alike():
    records, labels = problems(greek)
    scores = adapted(default(), [greek(writer, 0) for writer in range(10)]).score(records)
    assert np.median(scores.log10_lr[labels == 0]) < 0 and auc(labels, scores.log10_lr) > 0.8


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ([], "at least 10.*There are 0"),
        ([(greek(0, 0), None)] * 30, "There are 1"),
        ([(f"Note {n}.", None) for n in range(30)], "30 of the 30 cannot be used.*too short"),
        ([(greek(0, n), "one") for n in range(12)], "all by one author"),
    ],
)
def test_too_few_texts_get_a_message(reference, message):
    with pytest.raises(UserError, match=message):
        TASK.adapt(default(), reference)


def test_a_notice_that_many_reference_texts_have_is_left_out_in_bulk_too():
    notice = greek(999, 0)
    predictor = adapted(default(), [f"{greek(n, 0)} {notice * (n % 4 == 0)}" for n in range(40)])
    plain = problems(greek)[0][:6]
    noticed = [Record(None, [f"{text} {notice}" for text in each.texts]) for each in plain]
    assert predictor.score(noticed).log10_lr == pytest.approx(predictor.score(plain).log10_lr)


@pytest.mark.parametrize("authors", [None, 30, 900])
def test_a_sample_is_bounded_and_does_not_depend_on_the_order(authors):
    texts = [(f"text {n}", authors and f"a{n % authors}") for n in range(9000)]
    sample = reference_sample.sampled(iter(texts))
    assert sample == reference_sample.sampled(texts[::-1] + texts[:50])
    assert len(sample) == (600 if authors == 30 else reference_sample.MOST_TEXTS)
    assert len({author for _, author in sample}) == {None: 1, 30: 30, 900: 100}[authors]


def test_near_copies_count_once_and_a_shared_notice_makes_none():
    texts = [greek(writer, 0) for writer in range(12)]
    copies = [f"Copy {n}. {text}" for text in texts for n in range(10)]
    assert adapted(default(), copies).metadata.adaptation.texts == 12
    noticed = [f"{text} {greek(998, 0)} {greek(999, 0)}" for text in texts]
    assert adapted(default(), noticed).metadata.adaptation.texts == 12


def test_near_copies_among_the_texts_at_hand_count_once_too():
    texts = [greek(writer, 0) for writer in range(6)]
    drafts = [f"Draft. {text}" for text in texts[:3]]
    assert TASK.adapt_among(default(), texts + drafts).metadata.adaptation.texts == 6
