import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.core import catalog
from raypan.corpus.records import Record
from raypan.tasks.style_change.models.document import Document, sides, windows
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    documents = corpora.write_documents(folder / "in", 8, words=12)
    return corpora.load("style-change", documents, folder / "staged")


@pytest.fixture(scope="module")
def make(corpus, tmp_path_factory):
    def model(kind, **settings):
        backbone = backbones.tiny(kind, tmp_path_factory.mktemp(kind), dropout=0)
        return networks.untrained(Document, corpus, backbone=backbone, **settings)

    return model


@pytest.fixture(scope="module")
def model(make):
    return make("bert", max_tokens=64, unit_tokens=20)


def document(*lengths):
    texts = [corpora.prose(n, "x", words) if words else "" for n, words in enumerate(lengths)]
    return Record("d", texts, labels=[n % 2 for n in range(len(texts) - 1)])


def test_the_recipe_tunes_its_threshold_on_held_out_documents():
    calibration = catalog.load_recipe(
        "style-change/document", {"data.train": "documents"}
    ).calibration
    assert (calibration.enabled, calibration.holdout) == (True, 0.1)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 20), max_size=60), st.integers(40, 200), st.floats(0, 0.99))
def test_windows_fit_and_hold_every_boundary(lengths, room, overlap):
    found = windows(lengths, room, overlap)
    assert all(len(span) > 1 and sum(lengths[n] for n in span) <= room for span in found)
    assert {n for span in found for n in span[:-1]} == set(range(len(lengths) - 1))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([0, 1, 7, 60]), min_size=1, max_size=20), max_size=3))
def test_any_documents_get_a_probability_for_each_boundary(model, shapes):
    records = [document(*lengths) for lengths in shapes]
    encoded = model.encode(records)
    assert all(len(example["ids"]) <= 64 for _, example in encoded)
    found = model.predict(encoded)
    assert found.shape == (sum(len(lengths) - 1 for lengths in shapes),)
    assert ((found > 0) & (found < 1)).all()


@pytest.mark.parametrize("kind", ["modernbert", "roberta"])
def test_it_learns_and_scores_the_same_from_its_folder(kind, make, corpus, tmp_path):
    model, _ = networks.trained(make(kind, max_tokens=128), corpus, 30)
    found = networks.reloaded("style-change", model, tmp_path).score(corpus.read()).values
    assert np.array_equal(found > 0.5, corpus.labels)
    records = [document(*[25, 4, 0] * 6), document(5), document(0, 0), document(300, 2)]
    networks.assert_scores_stand_alone(model, records)
    networks.assert_can_be_sharded(model, [networks.batch_of(model, [records[n]]) for n in (0, 2)])


def test_a_sample_has_the_labels_of_its_window(model):
    record = document(*[8] * 12)
    record.labels = list(range(11))
    spans = {example["ids"].tobytes(): list(span) for span, example in model.encode([record])}
    examples = [model.example(record, seeded_rng(epoch)) for epoch in range(40)]
    assert {each["ids"].tobytes(): each["labels"].tolist() for each in examples} == spans


def test_documents_of_one_paragraph_are_no_samples(model, corpus):
    samples = corpus.read(model.epoch_samples(corpus, seeded_rng(0)))
    assert len(samples) == len(corpus) - 1
    assert min(len(record.texts) for record in samples) == 2


def test_a_boundary_is_decided_with_its_context(model):
    short, long = (networks.scores(model, [document(*each)])[0] for each in ([5, 5], [5, 5, 9]))
    assert abs(short - long) > 1e-6


def test_the_sides_of_a_boundary_fade_with_distance_and_leave_out_padding():
    units = torch.tensor([[[1.0], [2.0], [4.0], [99.0]]])
    before, after = sides(units, torch.tensor([[True, True, True, False]]))
    assert before[0, :2, 0].tolist() == pytest.approx([1, (2 + 0.6 * 1) / 1.6])
    assert after[0, :2, 0].tolist() == pytest.approx([(2 + 0.6 * 4) / 1.6, 4])


def test_a_long_paragraph_keeps_its_beginning_and_its_end(model):
    record = document(200, 3)
    ((_, example),), ids = model.encode([record]), model.tokens.of(record.texts)[0].tolist()
    assert example["ids"][example["units"] == 1][:-1].tolist() == ids[:10] + ids[-10:]
