"""What all four baselines promise, from fitting to a model folder and its scores."""

import numpy as np
import pytest

from raypan.core import catalog
from raypan.core.predictor import Predictor
from raypan.corpus.records import Record, owners
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.fitting import fit, values

LEARNERS = ["verification/tetragram", "verification/compression", "style-change/tfidf-svc"]
ODD = ["", " ", "a", "the of and", "x" * 3000, "\0\0\0\0\0", "漢字のテキスト", "😀\U0010ffff" * 9]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """For each task, a training corpus and a held-out one."""
    root = tmp_path_factory.mktemp("baselines")
    folders = {
        "verification": [
            corpora.write_pairs(root / "a", 80, range(24), words=600),
            corpora.write_pairs(root / "b", 40, range(30, 42), words=600),
        ],
        "style-change": [
            corpora.write_documents(root / "c", 90, words=60),
            corpora.write_documents(root / "d", 30, seed=1, words=60),
        ],
    }
    return {
        task: [corpora.load(task, folder, root / f"{folder.name}-staged") for folder in two]
        for task, two in folders.items()
    }


@pytest.fixture(scope="module", params=[*LEARNERS, "style-change/random"])
def case(request, data):
    train, held = data[request.param.partition("/")[0]]
    return fit(request.param, train), held


def test_a_saved_model_gives_the_same_scores(case, tmp_path):
    predictor, held = case
    predictor.save(Uri.of(tmp_path))
    loaded = Predictor.load(Uri.of(tmp_path))
    assert {file.suffix for file in tmp_path.iterdir()} <= {".json", ".md", ".safetensors"}
    assert loaded.fingerprint() == predictor.fingerprint()
    assert values(loaded, held.read()).tolist() == values(predictor, held.read()).tolist()


def test_scores_do_not_depend_on_batch_order_or_id(case):
    predictor, held = case
    records = held.read()
    whole = values(predictor, records)
    alone = [values(predictor, [Record("other", record.texts)]) for record in records]
    order = seeded_rng("order").permutation(len(records))
    shuffled = values(predictor, [records[n] for n in order])
    assert len(whole) == len(held.labels)
    assert np.concatenate(alone) == pytest.approx(whole, abs=1e-9)
    assert np.concatenate([alone[n] for n in order]) == pytest.approx(shuffled, abs=1e-9)


def test_encoding_needs_no_weights(case):
    predictor, held = case
    encoded = predictor.without_weights().encode(held.read())
    assert predictor.predict(encoded).values.tolist() == values(predictor, held.read()).tolist()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_texts_get_probabilities(case):
    records = [Record(None, [first, second]) for first in ODD for second in ODD]
    for batch in (records, records[:1]):
        found = values(case[0], batch)
        assert len(found) == len(batch)
        assert ((found >= 0) & (found <= 1)).all()


def test_it_beats_chance_unless_it_is_chance(case):
    predictor, held = case
    score = predictor.task.measures(held.labels, predictor.score(held.read()))
    headline = score.get("auc", score[predictor.task.headline])
    assert (headline > 0.7) == (predictor.model.settings.name != "random")


@pytest.mark.parametrize("recipe", LEARNERS)
def test_the_seed_decides_the_sample(data, recipe):
    train = data[recipe.partition("/")[0]][0]
    first, again, other = (
        fit(recipe, train, "model.sample=20", f"seed={seed}").fingerprint() for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize("recipe", LEARNERS)
def test_one_class_is_refused(data, recipe):
    task = catalog.task(recipe.partition("/")[0])
    train = data[task.name][0]
    none = np.bincount(owners(train.records), train.labels, len(train)) == 0
    with pytest.raises(UserError, match=r"both kinds, but 0 of the"):
        fit(recipe, train.subset(none))
    with pytest.raises(UserError, match=r"Raise model\.sample"):
        fit(recipe, train, "model.sample=1")


def test_random_is_a_fair_seeded_coin(data):
    train = data["style-change"][0]
    document = [Record(None, [str(n) for n in range(2001)])]
    first, second = (
        values(fit("style-change/random", train, f"seed={n}"), document) for n in (0, 1)
    )
    assert set(first) == {0, 1}
    assert first.mean() == pytest.approx(0.5, abs=0.04)
    assert (first == second).mean() == pytest.approx(0.5, abs=0.04)
