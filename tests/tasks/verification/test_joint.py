from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from raypan.core import catalog
from raypan.core.model import WEIGHTS
from raypan.corpus.records import Record
from raypan.tasks.verification.models.charcnn import CharCnn
from raypan.tasks.verification.models.longformer import LongformerVerifier
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks

HEADS = {"fandom_width": 8, "head_width": 16}
CHARACTERS = {"windows": 2, "window_characters": 100, "filters": 16, "feature_width": 16}
both = pytest.mark.parametrize("name", ["longformer", "charcnn"])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    pairs = corpora.write_pairs(folder / "in", 24, range(6), words=80)
    return corpora.load("verification", pairs, folder / "staged")


@pytest.fixture(scope="module")
def make(corpus, tmp_path_factory):
    backbone = backbones.tiny("roberta", tmp_path_factory.mktemp("roberta"))
    tokens = {"backbone": backbone, "window_tokens": 31, "attention_window": 16}

    def model(name, **settings):
        kind, own = (CharCnn, CHARACTERS) if name == "charcnn" else (LongformerVerifier, tokens)
        return networks.untrained(kind, corpus, **HEADS | own | settings)

    return model


def pair(first=80, second=80, topics=None):
    texts = [corpora.prose(w, 9, words) if words else "" for w, words in enumerate([first, second])]
    return Record("p", texts, topics, labels=[1])


def uneven():
    return [pair(80, 3), pair(5, 9, ["t0", "t1"]), pair(0, 0), pair(200, 90, ["t2", None])]


@both
def test_the_recipe_is_the_paper_s(name):
    settings = catalog.load_recipe(f"verification/{name}", {"data.train": "pairs"})
    assert settings.data.split.method == "paper"
    assert not settings.calibration.enabled
    defaults = {"backbone": "allenai/longformer-base-4096"} if name == "longformer" else {}
    assert settings.model == type(settings.model)(name=name, **defaults)


@both
def test_it_learns_and_scores_the_same_from_its_folder(name, make, corpus, tmp_path):
    model, losses = networks.trained(make(name), corpus, 25, 12, 0.01)
    assert np.mean(losses[-5:]) < 0.9 * losses[0]
    records = corpus.read()[:4] + uneven()
    found = networks.reloaded("verification", model, tmp_path).score(records)
    empty = [not record.texts[0] for record in records]
    assert [reason == "text 1 is empty" for reason in found.reasons] == empty
    np.testing.assert_allclose(found.values, np.where(empty, 0.5, networks.scores(model, records)))
    networks.assert_scores_stand_alone(model, records)


@both
def test_it_can_be_sharded(name, make):
    model = make(name)
    networks.assert_can_be_sharded(model, [networks.batch_of(model, [r]) for r in uneven()])


@both
def test_the_seed_decides_the_first_weights(name, make):
    assert make(name).files == make(name).files != make(name, seed=1).files


@both
def test_unknown_and_absent_fandoms_are_alike(name, make):
    topics = [None, ["new", "newer"], [None, "new"], ["t0", "t1"]]
    *unknown, known = networks.scores(make(name), [pair(topics=each) for each in topics])
    np.testing.assert_allclose(unknown, unknown[0], atol=1e-7)
    assert abs(known - unknown[0]) > 1e-5


@both
def test_without_fandom_embeddings_a_fandom_changes_nothing(name, make):
    found = networks.scores(make(name, fandoms=False), [pair(), pair(topics=["t0", "t1"])])
    assert found[0] == pytest.approx(found[1], abs=1e-7)


@pytest.mark.parametrize("topic_loss", [True, False])
def test_the_topic_loss_counts_real_rows_with_two_known_fandoms(topic_loss, make):
    model = make("charcnn", topic_loss=topic_loss)
    topics = [["t0", "t0"], ["t0", "t1"], ["t0", "new"], None, ["t1", "t1"]]
    batch = networks.batch_of(model, [pair(topics=each) for each in topics])
    batch["weights"] = torch.tensor([[1.0], [2.0], [1.0], [1.0], [0.0]])
    outputs = torch.logit(torch.full_like(model.network(batch), 0.8))
    assert outputs.shape == (5, 1 + topic_loss)
    expected = -5 * np.log(0.8) - topic_loss * (np.log(0.8) + np.log(0.2))
    assert model.loss(outputs, batch, lambda rows: rows).item() == pytest.approx(expected, 1e-5)


@both
def test_training_draws_new_windows_and_scoring_repeats_them(name, make):
    model, record = make(name), pair(300, 300)
    first, again, other = (model.example(record, seeded_rng(epoch))["ids"] for epoch in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    later = model.without_weights().encode([pair(), replace(record, id="other")])[1]
    assert np.array_equal(model.encode([record])[0]["ids"], later["ids"])


@both
def test_draws_average_the_logits_of_different_windows(name, make):
    model, records = make(name, draws=3), [pair(300, 300), pair(200, 250)]
    logits = np.array(model.run(model.encode(records)))[:, 0].reshape(2, 3)
    assert len(np.unique(logits)) == 6
    expected = 1 / (1 + np.exp(-logits.mean(1)))
    np.testing.assert_allclose(networks.scores(model, records), expected, atol=1e-6)


def test_new_pairs_are_drawn_only_when_asked(make, corpus):
    def pairs(model, epoch):
        return sorted(model.epoch_samples(corpus, seeded_rng(epoch))["texts"].to_pylist())

    published, drawing = make("charcnn"), make("charcnn", new_pairs=True)
    assert pairs(published, 0) == pairs(published, 1)
    assert pairs(drawing, 0) != pairs(drawing, 1)
    assert len(pairs(drawing, 0)) == len(corpus)


def test_the_longformer_reads_cls_a_window_sep_and_a_window(make):
    model = make("longformer", window_tokens=511, attention_window=512)
    ids = model.example(pair(900, 900), seeded_rng(0))["ids"]
    assert len(ids) == 1024
    assert np.flatnonzero(ids < 5).tolist() == [0, 512]
    assert ids[[0, 512]].tolist() == [0, 2]


def test_the_longformer_scores_the_same_without_its_fast_path(make):
    model = make("longformer")
    slow = networks.scores(model, uneven(), fast=False)
    np.testing.assert_allclose(networks.scores(model, uneven()), slow, atol=1e-6)


def test_only_the_last_two_layers_and_the_heads_learn(make, corpus, tmp_path):
    config = transformers.AutoConfig.from_pretrained(backbones.tiny("longformer", tmp_path))
    config.num_hidden_layers, config.attention_window = 4, 512
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    model = make("longformer", backbone=str(tmp_path))
    models = model, networks.trained(model, corpus, 2)[0]
    before, after = (safetensors.torch.load(each.files[WEIGHTS]) for each in models)
    changed = (name for name in before if not torch.equal(before[name], after[name]))
    parts = {
        ".".join(name.removeprefix("encoder.backbone.encoder.").split(".")[:2]) for name in changed
    }
    assert parts == {"layer.2", "layer.3", "heads.fandoms", "heads.heads"}


def test_padding_does_not_move_a_short_text_s_score(make):
    records = [pair(8, 4), pair(1, 0)]
    narrow, wide = (
        make("charcnn", window_characters=size) for size in (len(records[0].texts[0]), 500)
    )
    expected = networks.scores(narrow, records)
    np.testing.assert_allclose(networks.scores(wide, records), expected, atol=1e-6)


def test_unseen_characters_are_one_unknown_token(make):
    model = make("charcnn")
    ids = model.window("中🙂e", seeded_rng(0))[0, :4].tolist()
    assert ids[:2] == [1, 1]
    assert ids[2] > 1
    assert ids[3] == 0
