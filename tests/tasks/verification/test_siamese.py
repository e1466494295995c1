from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record
from raypan.tasks.verification.models.siamese import Siamese
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks

TASK = catalog.task("verification")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authored")
    table = corpora.write_authored(folder / "texts.jsonl", range(32), words=150)
    return TASK.with_problems(corpora.load("verification", table, folder / "staged"), 96, 0)


@pytest.fixture(scope="module")
def model(corpus, tmp_path_factory):
    backbone = backbones.tiny("bert", tmp_path_factory.mktemp("bert"), dropout=0)
    return networks.untrained(Siamese, corpus, backbone=backbone, max_tokens=48, windows=4)


def pair(first, second, words=150):
    return Record("p", [corpora.prose(first, "a", words), corpora.prose(second, "b", words)])


def test_the_recipe_calibrates():
    assert catalog.load_recipe("verification/siamese", {"data.train": "texts"}).calibration.enabled


def test_it_learns_to_verify_unseen_authors(model, corpus, tmp_path):
    model, losses = networks.trained(model, corpus, 30, 16)
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    records = [pair(writer, writer + other) for writer in range(100, 130) for other in (0, 1)]
    found = networks.reloaded("verification", model, tmp_path).score(records).values
    assert roc_auc_score([1, 0] * 30, found) > 0.85
    networks.assert_scores_stand_alone(model, [pair(0, 1, 5), pair(1, 1), pair(2, 0, 60)])


def test_samples_are_new_pairs_across_works_in_runs_of_one_topic(model, corpus):
    rows, later = (model.epoch_samples(corpus, seeded_rng(epoch)).to_pylist() for epoch in (0, 1))
    assert len(rows) == len(later) == len(corpus)
    assert sorted(row["texts"] for row in rows) != sorted(row["texts"] for row in later)
    assert all(len(set(row["authors"])) == 1 and len(set(row["works"])) == 2 for row in rows)
    rivals = [
        a["topics"][0] == b["topics"][0] and a["authors"] != b["authors"] for a, b in pairwise(rows)
    ]
    assert np.mean(rivals) > 0.8


def test_data_without_authors_is_refused(tmp_path):
    rows = [{"text1": f"one {n}", "text2": f"two {n}", "same": bool(n % 2)} for n in range(4)]
    table = corpora.write_jsonl(tmp_path / "pairs.jsonl", rows)
    corpus = corpora.load("verification", table, tmp_path / "staged")
    with pytest.raises(UserError, match="needs to know the authors"):
        networks.untrained(Siamese, corpus, backbone=str(tmp_path))


def rows_of(authors, weights):
    torch.manual_seed(0)
    vectors = torch.nn.functional.normalize(torch.randn(len(authors), 2, 6), dim=2)
    batch = {"author": torch.tensor(authors)[:, None], "weights": torch.tensor(weights)[:, None]}
    return vectors.requires_grad_(), batch


def test_the_loss_is_its_definition(model):
    authors = [2**62, 2**62 + 1, 2**62, 0]
    vectors, batch = rows_of(authors, [1.0] * 4)
    texts = [
        (author, side, vectors[n, side]) for n, author in enumerate(authors) for side in (0, 1)
    ]
    expected = 0
    for author, side, anchor in texts:
        own = torch.stack([10 * anchor @ v for a, s, v in texts if a == author and s != side])
        others = torch.stack([10 * anchor @ v for a, _, v in texts if a != author])
        expected += (torch.cat([own, others]).logsumexp(0) - own.mean()) / 2
    torch.testing.assert_close(model.loss(vectors, batch, lambda rows: rows), expected)


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0], [1, 1, 0, 0, 0, 0]])
def test_workers_losses_add_up_to_that_of_one_process_without_the_dummy_rows(model, weights):
    vectors, batch = rows_of([5, 6, 7, 5, 8, 8], [float(weight) for weight in weights])

    def part(rows, gather):
        return model.loss(vectors[rows], {name: batch[name][rows] for name in batch}, gather)

    def given_to_gather(rows):
        given = []
        part(rows, lambda tensor: given.append(tensor) or tensor)
        return given

    def on_worker(rows):
        gathered = map(torch.cat, zip(*map(given_to_gather, workers), strict=True))
        return part(rows, lambda tensor: next(gathered))

    workers = [slice(0, 3), slice(3, 6)]
    losses = sum(map(on_worker, workers)), part(slice(sum(weights)), lambda rows: rows)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, vectors) for loss in losses))


def test_a_pass_of_only_dummy_rows_teaches_nothing(model):
    vectors, batch = rows_of([5, 5], [0.0, 0.0])
    model.loss(vectors, batch, lambda rows: rows).backward()
    assert not vectors.grad.any()


def test_it_can_be_sharded(model):
    records = [Record("p", pair(0, 0, words).texts, authors=["a", "a"]) for words in (2, 200)]
    networks.assert_can_be_sharded(model, [networks.batch_of(model, [r]) for r in records])


def test_a_score_is_symmetric_and_follows_from_unit_vectors(model):
    texts = pair(0, 1).texts
    vectors = model.embed(model.encode_texts(texts))
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    there, back = networks.scores(model, [Record("a", texts), Record("b", texts[::-1])])
    assert there == back == pytest.approx(1 / (1 + np.exp(5 - 10 * vectors[0] @ vectors[1])))


def test_the_end_of_a_long_text_counts(model):
    long = corpora.prose(0, 0, 3000)
    encoded = model.encode_texts([f"{long} {corpora.prose(w, 0, 60)}" for w in (1, 2)])
    assert [len(windows) for windows in encoded] == [4, 4]
    assert {len(window["ids"]) for window in encoded[0]} == {48}
    assert not np.allclose(*model.embed(encoded), atol=1e-3)


def test_typesetting_does_not_move_a_score(model):
    first, second = pair(0, 1).texts
    typeset = "\ufeff" + first.replace("'", "\u2019").replace(" the ", "\r\nthe ")
    plain, other = networks.scores(
        model, [Record("p", [text, second]) for text in (first, typeset)]
    )
    assert plain == pytest.approx(other, abs=1e-7)


def test_a_text_it_cannot_judge_gets_a_reason_and_no_answer(model):
    good, other = corpora.prose(0, 0), corpora.prose(0, 1)
    texts = {"": "is empty", "Too short.": "too short", "слово и дело " * 50: "script", other: None}
    scores = Predictor(TASK, model).score([Record("p", [good, text]) for text in texts])
    assert scores.values[:3].tolist() == [0.5] * 3
    assert scores.values[3] > 0.5
    for reason, expected in zip(scores.reasons, texts.values(), strict=True):
        assert expected in reason if expected else reason is None
    assert np.isfinite(model.embed(model.encode_texts(list(texts)))).all()
