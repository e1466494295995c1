import subprocess
import sys

import numpy as np
import pytest

from raypan.config import recipes
from raypan.core import catalog
from raypan.corpus.records import Record
from raypan.tasks.style_change.models.nli import Nli
from raypan.utils.hashing import seeded_rng
from tests import backbones, corpora, networks

pytestmark = pytest.mark.slow

PAPER = ["bert", "roberta", "deberta-v2", "big_bird"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    documents = corpora.write_documents(folder / "in", 6, words=12)
    return corpora.load("style-change", documents, folder / "staged")


@pytest.fixture(scope="module")
def make(corpus, tmp_path_factory):
    def model(kind, **settings):
        backbone = backbones.tiny(kind, tmp_path_factory.mktemp(kind), dropout=0)
        return networks.untrained(Nli, corpus, backbone=backbone, **settings)

    return model


def document(*lengths):
    texts = [corpora.prose(n, "x", words) if words else "" for n, words in enumerate(lengths)]
    return Record("d", texts, labels=[1] * (len(texts) - 1))


@pytest.mark.parametrize(
    ("name", "truncation"),
    [
        ("", "transition"),
        ("-easy", "transition"),
        ("-medium", "transition"),
        ("-hard", "longest-first"),
    ],
)
def test_the_recipes_are_the_paper_s(name, truncation):
    settings = catalog.load_recipe(f"style-change/nli{name}", {"data.train": "documents"})
    model, train = settings.model, settings.train
    assert (model.backbone, model.truncation) == ("microsoft/deberta-v3-base", truncation)
    assert (train.learning_rate, train.epochs, train.batch_size, train.warmup) == (5e-5, 5, 4, 0.1)


def test_the_stable_recipe_restarts_a_collapsed_run():
    settings = catalog.load_recipe("style-change/nli-stable", {"data.train": "documents"})
    assert (settings.model.pooling, settings.collapse.action) == ("mean", "restart")


@pytest.mark.parametrize("truncation", ["transition", "longest-first"])
@pytest.mark.parametrize("kind", PAPER)
def test_each_backbone_trains_and_scores_from_its_folder(kind, truncation, make, corpus, tmp_path):
    start, long = make(kind, truncation=truncation), document(700, 800)
    model, losses = networks.trained(start, corpus, 3, 4)
    assert np.isfinite(losses).all()
    records = [long, document(5, 0, 30)]
    found = networks.reloaded("style-change", model, tmp_path).score(records).values
    np.testing.assert_allclose(found, networks.scores(model, records))
    assert not np.allclose(found[1:], networks.scores(start, records[1:]))

    (example,), tokens = model.encode([long]), model.tokens
    length = 1024 if kind == "big_bird" else 512
    room, (first, second) = length - tokens.pair_overhead, tokens.of(long.texts)
    kept = first[-(room // 2) :] if truncation == "transition" else first[: room // 2]
    assert np.array_equal(example["ids"], tokens.pair(kept, second[: room - len(kept)])["ids"])
    assert len(example["ids"]) == length


@pytest.mark.parametrize("kind", [*PAPER, "modernbert"])
def test_scores_stand_alone_and_the_network_can_be_sharded(kind, make, corpus):
    model, _ = networks.trained(make(kind, pooling="mean"), corpus, 2)
    networks.assert_scores_stand_alone(model, [document(90, 3, 40), document(9), document(0, 2)])
    batches = [networks.batch_of(model, [document(words, words)]) for words in (0, 150)]
    networks.assert_can_be_sharded(model, batches)


def test_it_can_learn_its_samples(make, corpus):
    model, _ = networks.trained(make("bert"), corpus, 40, 15)
    assert np.array_equal(networks.scores(model, corpus.read()) > 0.5, corpus.labels)


def test_a_zero_head_starts_with_no_opinion_and_learns(make, corpus):
    model = make("bert", zero_head=True)
    assert set(networks.scores(model, corpus.read())) == {0.5}
    model, _ = networks.trained(model, corpus, 60, 15)
    assert np.array_equal(networks.scores(model, corpus.read()) > 0.5, corpus.labels)


def test_samples_are_all_boundaries_prepared_as_in_scoring(make, corpus):
    model = make("roberta", max_tokens=24)
    samples = corpus.read(model.epoch_samples(corpus, seeded_rng(0)))
    examples = [model.example(record, seeded_rng(0)) for record in samples]
    found = sorted((each["ids"].tolist(), *each["labels"]) for each in examples)
    inputs = [each["ids"].tolist() for each in model.encode(corpus.read())]
    assert found == sorted(zip(inputs, corpus.labels, strict=True))


def test_a_document_of_one_paragraph_has_no_score(make):
    assert networks.scores(make("bert"), [document(9)]).shape == (0,)


def test_encoding_does_not_import_transformers(make, tmp_path):
    networks.reloaded("style-change", make("deberta-v2"), tmp_path)
    code = """
import sys
from raypan.corpus.records import Record
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
import raypan.tasks.style_change.models.document
import raypan.tasks.verification.models.longformer
import raypan.tasks.verification.models.siamese
predictor = Predictor.load(Uri.of(sys.argv[1])).without_weights()
assert len(predictor.encode([Record("d", ["one", "two", "three"])]).payload) == 2
assert not {"transformers", "ray", "deepspeed", "mlflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, cwd=recipes.CONF.parent)
