import pickle
import shutil
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from raypan.core import catalog
from raypan.core.calibration import Calibration
from raypan.core.metadata import ModelMetadata
from raypan.core.model import Runtime
from raypan.core.predictor import Predictor
from raypan.core.scores import sigmoid
from raypan.corpus.records import Record
from raypan.storage.uri import Uri
from raypan.tasks.verification.models.fusion import Blend, Fusion, _files, weigh
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora
from tests.fitting import fit, values

RECIPE = "verification/fusion"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("fusion")


def pairs(folder, count, writers):
    corpora.write_pairs(folder / "pairs", count, writers, words=200)
    return corpora.load("verification", folder / "pairs", folder / "staged")


@pytest.fixture(scope="module")
def train(root):
    return pairs(root / "train", 120, range(12))


@pytest.fixture(scope="module")
def held(root):
    return pairs(root / "held", 40, range(20, 32))


@pytest.fixture(scope="module")
def unseen(root):
    return pairs(root / "unseen", 30, range(50, 62))


@pytest.fixture(scope="module")
def default(train):
    return fit(RECIPE, train)


@pytest.fixture(scope="module")
def folders(root, train, default):
    """A calibrated model that reads pairs, and one that embeds."""
    made = ModelMetadata(data={"train": train.fingerprint()})
    silent = Calibration(band=(0, 1))
    compression = replace(fit("verification/compression", train), metadata=made, calibration=silent)
    compression.save(Uri.of(root / "compression"))
    default.model.members[0].save(Uri.of(root / "stylometric"))
    return root / "compression", root / "stylometric"


def of(*members):
    return f"model.members=[{','.join(map(str, members))}]"


@pytest.fixture(scope="module")
def trained(held, folders):
    return fit(RECIPE, held, of(*folders))


@pytest.fixture(params=["default", "trained"])
def fusion(request):
    return request.getfixturevalue(request.param)


def test_it_tells_unseen_authors_apart(fusion, unseen):
    scores = values(fusion, unseen.read())
    assert roc_auc_score(unseen.labels, scores) > 0.95
    assert np.mean((scores > 0.5) == unseen.labels) > 0.85


def test_order_batch_and_edition_change_nothing(fusion, unseen):
    records = unseen.read()[:8]
    whole = pytest.approx(values(fusion, records), abs=1e-9)

    def edition(text):
        return "\ufeff" + textwrap.fill(text, 50).replace("'", "\u2019")

    others = [Record(None, [edition(each.texts[1]), each.texts[0]]) for each in records]
    assert values(fusion, others) == whole
    assert [values(fusion, [each])[0] for each in records] == whole


def test_it_screens_texts(fusion):
    texts = ["", "a few words", "漢字" * 900]
    scores = fusion.score([Record(None, [corpora.prose(1, 0), text]) for text in texts])
    assert scores.values.tolist() == [0.5] * 3
    for reason, word in zip(scores.reasons, ["empty", "short", "script"], strict=True):
        assert reason.startswith("text 2") and word in reason


def test_its_folder_holds_its_members(fusion, unseen, tmp_path):
    fusion.save(Uri.of(tmp_path / "first"))
    moved = shutil.move(tmp_path / "first", tmp_path / "second")
    loaded = Predictor.load(Uri.of(moved))
    light = pickle.loads(pickle.dumps(loaded.without_weights()))
    assert not any(name.endswith("weights.safetensors") for name in light.model.files)
    scores = loaded.predict(light.encode(unseen.read()))
    assert scores.values.tolist() == values(fusion, unseen.read()).tolist()
    member = Predictor.load(Uri.of(moved) / "members/1")
    assert member.fingerprint() == fusion.model.members[1].fingerprint()


def test_it_embeds_only_when_every_member_does(default, trained, unseen):
    assert trained.model.embedder() is None
    assert trained.model.shard_size == trained.model.members[0].model.shard_size
    embedder, records = default.model.embedder(), unseen.read()
    texts = [text for record in records for text in record.texts]
    vectors = embedder.embed(default.without_weights().model.embedder().encode_texts(texts))
    assert vectors.dtype == np.float32
    compared = embedder.compare(vectors, np.arange(len(texts)).reshape(-1, 2))
    assert compared == pytest.approx(values(default, records), abs=1e-9)


def test_a_neural_member_gets_its_runtime_its_topics_and_both_orders(default, train, unseen):
    small = {"data.train": "unused", "model.fandom_width": 8, "model.head_width": 8}
    settings = catalog.load_recipe("verification/charcnn", small).model
    model = catalog.model("verification", "charcnn").untrained(settings, train, 0)
    member = Predictor(default.task, model)
    blend = Blend(screen=default.model._blend.screen, weights=[1], intercept=0)
    fusion = Predictor(default.task, Fusion(default.model.settings, _files([member], blend)))
    fusion = fusion.on(Runtime(gpu=False, batch_tokens=4096))
    assert fusion.model.wants_gpu and not default.model.wants_gpu
    assert fusion.model.members[0].model.runtime.batch_tokens == 4096

    texts = unseen.read()[0].texts
    given, swapped = Record(None, texts, ["t0", "t1"]), Record(None, texts[::-1], ["t1", "t0"])
    first, second, bare = values(fusion, [given, swapped, Record(None, texts)])
    assert len(set(values(member, [given, swapped]))) == 2
    assert first == pytest.approx(second, abs=1e-7)
    assert first != pytest.approx(bare, abs=1e-6)


def test_recipes_are_weighed_on_other_authors_and_then_refitted(default, train):
    part = fit(RECIPE, train, of("verification/tetragram"), "model.refit=false")
    assert part.model.members[0].metadata.data["train"] != train.fingerprint()
    assert default.model.members[1].metadata.data["train"] == train.fingerprint()


def test_it_warns_of_data_that_a_member_has_seen(folders, train, held, caplog):
    fresh = fit(RECIPE, held, of(folders[0]))
    assert fresh.model.members[0].calibration == Calibration()
    assert "was trained on this data" not in caplog.text
    fit(RECIPE, train, of(folders[0]), "model.sample=20")
    assert f"{folders[0]} was trained on this data" in caplog.text


def test_weights_are_never_negative():
    rng = seeded_rng("weights")
    good, bad, noise = rng.normal(0, 2, (3, 4000))
    labels = (rng.random(4000) < sigmoid(good + 0.5)).astype(int)
    logits = np.column_stack([good, bad - labels, noise, np.zeros(4000)])
    logits[:10, 2] = np.nan
    weights, intercept = weigh(logits, labels)
    assert min(weights) == weights[1] == 0
    assert [*weights, intercept] == pytest.approx([1, 0, 0, 0, 0.5], abs=0.12)
    with pytest.raises(UserError, match="answered 0 of 10"):
        weigh(logits[:10], labels[:10])


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("style-change/random", "is a style-change model, not a verification model"),
        ("verification/tetragam", "Did you mean verification/tetragram"),
        ("verification/charcnn", "Train it first"),
        ("verification/fusion", "Train it first"),
        ("nowhere/model", "no such file or folder"),
    ],
)
def test_a_bad_member_is_named(member, message, train):
    with pytest.raises(UserError, match=message):
        fit(RECIPE, train, of("verification/tetragram", member))


def test_a_trained_model_of_the_other_task_is_refused(train, tmp_path):
    fit("style-change/random", train).save(Uri.of(tmp_path))
    with pytest.raises(UserError, match="is a style-change model"):
        fit(RECIPE, train, of(tmp_path))


def test_too_few_authors_to_hold_out(tmp_path):
    with pytest.raises(UserError, match="held-out training data: too few authors"):
        fit(RECIPE, pairs(tmp_path, 20, range(3)))
