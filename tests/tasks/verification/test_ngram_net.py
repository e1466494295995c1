import pickle
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from raypan.core import catalog
from raypan.core.ensemble import packed
from raypan.core.model import as_json
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.tasks.verification.adaptation import adapted
from raypan.tasks.verification.models import ngram_net
from raypan.tasks.verification.models.fusion import BLEND, Fusion, FusionSettings
from raypan.tasks.verification.models.ngram_net import NgramNet
from raypan.tasks.verification.net.keywords import Keywords
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora, networks

pytestmark = pytest.mark.slow

TASK = catalog.task("verification")
SMALL = {"vocabulary": 2000, "dimensions": 32, "hidden": 32, "window_characters": 1000}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The last eight authors have two texts, and the others five."""
    folder = tmp_path_factory.mktemp("authored")
    rows = [
        {"text": corpora.prose(writer, n, 150), "author": f"w{writer}", "work": f"{writer}-{n}"}
        for writer in range(48)
        for n in range(5 if writer < 40 else 2)
    ]
    table = corpora.write_jsonl(folder / "texts.jsonl", rows)
    return TASK.with_problems(corpora.load("verification", table, folder / "staged"), 216, 0)


@pytest.fixture(scope="module")
def model(corpus):
    untrained = NgramNet.untrained(NgramNet.Settings(name="ngram-net", **SMALL), corpus, 0)
    return networks.trained(untrained.on(networks.CPU), corpus, 30, 24, 1e-2)[0]


def pair(first, second, words=150):
    return Record("p", [corpora.prose(first, "a", words), corpora.prose(second, "b", words)])


def new_pairs():
    return [pair(writer, writer + other) for writer in range(100, 130) for other in (0, 1)]


def embedded(model, texts):
    return model.embed(model.encode_texts(texts))


def test_it_learns_to_verify_unseen_authors(model, tmp_path):
    found = networks.reloaded("verification", model, tmp_path).score(new_pairs()).values
    assert roc_auc_score([1, 0] * 30, found) > 0.85
    networks.assert_scores_stand_alone(model, [pair(0, 1, 5), pair(1, 1), pair(2, 0, 600)])


def test_a_vector_does_not_depend_on_its_batch_or_on_who_encoded_it(model):
    texts = ["", *(corpora.prose(n, 0, 10 + 3 * n) for n in range(140))]
    encoded = pickle.loads(pickle.dumps(model.without_weights().encode_texts(texts)))
    rows = model.embed(encoded)
    assert (rows.shape, rows.dtype) == ((141, 32 + 1920), np.float32)
    np.testing.assert_allclose(rows, [embedded(model, [text])[0] for text in texts], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(model.vectors(rows), axis=1), 1, atol=1e-5)
    assert embedded(model, []).shape == (0, 32 + 1920)


def test_shared_names_bring_vectors_together_and_leave_the_probability_alone(model):
    texts = [corpora.prose(writer, 0, 150) for writer in (200, 201)]
    rows = embedded(model, [f"Zyxxa Qvorj {text} Zyxxa" for text in texts])
    apart = embedded(model, [f"Zyxxa Qvorj {texts[0]} Zyxxa", f"Jjuxq Xqopp {texts[1]} Jjuxq"])
    together, alone = (model.vectors(each).prod(0).sum() for each in (rows, apart))
    assert together > alone + 0.05
    mixed, pairs = np.hstack([rows[:, :32], apart[:, 32:]]), np.array([[0, 1]])
    assert model.compare(mixed, pairs) == model.compare(rows, pairs)


def test_a_word_weighs_much_if_its_few_users_repeat_it():
    everywhere, habit, passing = 1, 2, 3
    authors = [
        [
            np.array([everywhere, *[habit] * (n < 5), *[passing] * (n < 20 and not k)])
            for k in range(4)
        ]
        for n in range(400)
    ]
    keywords = Keywords.fit(authors)
    weights = dict(zip(keywords.words.tolist(), keywords.word_weights.tolist(), strict=False))
    assert weights[habit] > 10 * weights[passing] >= weights[everywhere] == 0


@pytest.mark.parametrize("count_power", [None, np.array([0.25])])
def test_sketches_keep_the_cosines_of_the_weighted_counts(count_power):
    keywords = Keywords(np.array([0], np.uint32), np.array([0, 9], np.uint8), count_power)
    words = seeded_rng("words").integers(2**22, size=150, dtype=np.uint32)
    first, second = words[:100], words[50:].repeat(3)
    cosine = keywords.sketch(first, 4001) @ keywords.sketch(second, 4001)
    assert cosine == pytest.approx(0.5, abs=0.05)
    assert not keywords.sketch(np.zeros(5, np.uint32), 8).any()
    assert keywords.sketch(first, 0).shape == (0,)
    repeated = keywords.sketch(words[[0] + [1] * 16], 4001) @ keywords.sketch(words[:1], 4001)
    assert repeated == pytest.approx((5 if count_power else 17) ** -0.5, abs=0.05)


def test_reading_the_table_in_parts_changes_no_vector(model, monkeypatch):
    texts = [corpora.prose(n % 9, n, 20 + n) for n in range(135)]
    whole = embedded(model, texts)
    monkeypatch.setattr(ngram_net, "_PART_BITS", 4)
    encoded = model.encode_texts(texts)
    assert [len(each["sizes"]) > 16 for each in encoded[0]] == [True, True]
    for tokens in 1, 10**7:  # Each example alone, and both in one batch.
        batched = model.on(replace(model.runtime, batch_tokens=tokens))
        np.testing.assert_allclose(batched.embed(encoded), whole, atol=1e-5)


def test_a_sample_has_different_works_of_one_author(model, corpus):
    rows, later = (model.epoch_samples(corpus, seeded_rng(epoch)).to_pylist() for epoch in (0, 1))
    assert len(rows) == len(later) == len(corpus) and rows != later
    author_of = {row["texts"][0]: row["authors"][0] for row in corpus.known.to_pylist()}
    assert all([author_of[key] for key in row["texts"]] == row["authors"] for row in rows)
    assert all(len(set(row["authors"])) == 1 for row in rows)
    assert Counter(len(set(row["texts"])) for row in rows) == {4: 200, 2: 16}


def test_padding_changes_no_vector_and_the_network_can_be_sharded(model, corpus):
    records = corpus.read(model.epoch_samples(corpus, seeded_rng(0))[:3])
    batch, first = (networks.batch_of(model, some) for some in (records, records[:1]))
    torch.testing.assert_close(model.network(batch)[:1], model.network(first))
    networks.assert_can_be_sharded(model, [batch, first])


def rows_of(authors, sizes, weights):
    torch.manual_seed(0)
    vectors = torch.nn.functional.normalize(torch.randn(len(authors), 3, 6), dim=2)
    return vectors, {
        "author": torch.tensor(authors)[:, None],
        "weights": torch.tensor(weights)[:, None],
        "sizes": (torch.arange(3) < torch.tensor(sizes)[:, None]).long(),
    }


def test_the_loss_is_its_definition_on_any_number_of_workers(model):
    authors, sizes = [2**62, 2**62 + 1, 2**62, 0, 7], [3, 2, 3, 3, 3]
    vectors, batch = rows_of(authors, sizes, [1.0, 1, 1, 1, 0])
    sums, expected = [vectors[n, : sizes[n]].sum(0) for n in range(4)], 0
    for n in range(4):
        for text in vectors[n, : sizes[n]]:
            means = [sums[n] - text, *(sums[m] for m in range(4) if authors[m] != authors[n])]
            logits = torch.stack([20 * text @ mean / mean.norm() for mean in means])
            expected -= logits.log_softmax(0)[0] / sizes[n]
    gathered = []
    whole = model.loss(vectors, batch, lambda rows: gathered.append(rows) or rows)
    torch.testing.assert_close(whole, expected)

    def part(rows):
        own, everyone = {name: each[rows] for name, each in batch.items()}, iter(gathered)
        return model.loss(vectors[rows], own, lambda _: next(everyone))

    torch.testing.assert_close(part(slice(2)) + part(slice(2, 5)), expected)


def test_data_without_authors_is_refused(tmp_path):
    rows = [{"text1": f"one {n}", "text2": f"two {n}", "same": bool(n % 2)} for n in range(4)]
    table = corpora.write_jsonl(tmp_path / "pairs.jsonl", rows)
    with pytest.raises(UserError, match="needs to know the authors"):
        networks.untrained(NgramNet, corpora.load("verification", table, tmp_path / "staged"))


def test_what_speaks_for_one_author_is_in_both_texts_and_what_speaks_against_is_in_one(model):
    first, second = pair(300, 301, 400).texts
    found = model.explain(first, second)
    assert {each.weight > 0 for each in found} == {True, False}
    assert all((each.weight > 0) == bool(each.first and each.second) for each in found)
    assert sum(abs(each.weight) for each in found) <= 1
    for each in found:
        if each.kind == "word" and each.spelling.isalpha():
            uses = re.findall(r"[\w']+", first.lower()).count(each.spelling)
            assert each.first == pytest.approx(1000 * uses / len(first), rel=0.02)


def test_it_can_be_adapted_and_fused(model):
    predictor, records = Predictor(TASK, model), new_pairs()
    texts = [corpora.prose(writer, 0, 150) for writer in range(400, 430)]
    blend = {"screen": {"scripts": ["Latin"], "shortest": 1}, "weights": [1], "intercept": 0}
    fusion = Fusion(FusionSettings(name="fusion"), {**packed([predictor]), BLEND: as_json(blend)})
    expected = predictor.score(records).values
    np.testing.assert_allclose(Predictor(TASK, fusion).score(records).values, expected, atol=1e-5)
    assert fusion.explain(*records[0].texts)
    at_home = adapted(predictor, texts, [None] * len(texts))
    assert roc_auc_score([1, 0] * 30, at_home.score(records).log10_lr) > 0.85


def test_a_child_accepts_its_own_short_texts_but_no_script_that_it_cannot_count(model, tmp_path):
    rows = [{"text": f"Это текст номер {n}. " * 12, "author": f"w{n % 4}"} for n in range(8)]
    table = corpora.write_jsonl(tmp_path / "texts.jsonl", rows)
    corpus = corpora.load("verification", table, tmp_path / "staged")
    child = NgramNet(model.settings, model.inherited_files(model.settings, corpus))
    short = corpora.prose(0, 0, 150)[:150]
    assert model.screen(short) and not child.screen(short)
    assert child.screen(rows[0]["text"])
