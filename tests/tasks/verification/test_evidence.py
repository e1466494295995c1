"""The evidence model: its episodes, its network on arrays and on tensors, and its training."""

import json
import pickle
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import raypan as package
from raypan.core import catalog
from raypan.core.defaults import default_verifier
from raypan.core.metrics import auc
from raypan.core.scores import logit
from raypan.corpus.records import Record
from raypan.nn.batching import collate
from raypan.tasks.verification import adaptation
from raypan.tasks.verification.evidence import episodes, examples, shipped, subjects
from raypan.tasks.verification.evidence.module import EvidenceModule, judge, measure
from raypan.tasks.verification.evidence.network import Network
from raypan.tasks.verification.sampling import AuthoredText, known_texts
from raypan.text.folding import folded
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of, seeded_rng
from tests import corpora

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
CIPHER = str.maketrans("aeiouthns", "eiouasthn")


def write_two_kinds(file):
    rows = [
        {
            "text": corpora.prose(writer, n, 120).translate(table),
            "author": f"{kind} {writer}",
            "topic": f"{kind} {n % 2}",
            "work": f"{kind} {writer} {n}",
        }
        for kind, table, writers in [("plain", {}, range(20)), ("cipher", CIPHER, range(20, 36))]
        for writer in writers
        for n in range(4)
    ]
    return corpora.write_jsonl(file, rows)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    return corpora.load("verification", write_two_kinds(folder / "texts.jsonl"), folder / "staged")


@pytest.fixture(scope="module")
def untrained(corpus):
    kind = catalog.model("verification", "evidence").trainable()
    settings = kind.Settings(name="evidence", pretrained=False, episodes=40)
    return kind.untrained(settings, corpus, 0)


@cache
def shipped_on_tensors():
    weights = safetensors.numpy.load(shipped.weights())
    return Network({name: torch.tensor(each) for name, each in weights.items()}, torch)


def judged(example):
    episode = {name: rows[0] for name, rows in collate([example], CPU).items()}
    return judge(shipped_on_tensors(), measure(shipped_on_tensors(), episode)).numpy()


@pytest.mark.parametrize("has_reference", [True, False])
def test_training_and_scoring_give_the_same_odds(has_reference):
    known = sorted((corpora.prose(writer, 0, 200) for writer in range(30)), key=key_of)
    asked = [known[0], *(corpora.prose(40 + n // 2, n, 150 + 200 * n) for n in range(5))]
    pairs, default = np.column_stack(np.triu_indices(len(asked), 1)), default_verifier()
    texts = list(map(folded, asked))
    if has_reference:
        model = adaptation.among(default, known).model
        arrays = examples._against(list(map(folded, known)), texts, pairs)
    else:
        model, arrays = default.model, examples._at_home(default.model.home, texts, pairs)
    blank = {name: np.zeros(len(pairs)) for name in ("same", "pair_weights")}
    shape = np.array([len(known) * has_reference, len(asked), len(pairs)])
    trained = judged(arrays | blank | {"pairs": pairs, "shape": shape, "misfit": np.zeros(1)})
    scored = logit(model.compare(model.embed(model.encode_texts(asked)), pairs))
    assert scored == pytest.approx(trained, abs=0.05)
    assert np.ptp(scored) > 0.1


def test_each_kind_of_episode_has_the_reference_that_it_names(corpus):
    sampler = episodes.EpisodeSampler(known_texts(corpus), corpus.store)
    drawn = [sampler.draw(seeded_rng("episode", n)) for n in range(400)]
    assert {each.kind for each in drawn} == set(episodes.KINDS)
    for each in drawn:
        names, known = ({text.author for text in own} for own in (each.asked, each.reference))
        kinds, known_kinds = ({name.split()[0] for name in own} for own in (names, known))
        assert len(kinds) == 1 and 1 < len(names) < len(each.asked)
        assert bool(known) == (each.kind not in ("none", "home"))
        if each.kind in ("others", "other subjects", "dialect"):
            assert known_kinds == kinds and not names & known
        elif each.kind == "other kind":
            assert not known_kinds & kinds
        elif each.kind in ("class", "themselves"):
            assert set(each.asked) & set(each.reference)
        elif each.kind == "one person":
            counts = Counter(text.author for text in each.reference)
            assert max(counts.values()) >= 0.15 * len(each.reference)
        elif each.kind == "home":
            assert kinds == {"plain"}


def test_small_collections_count_as_one_and_too_few_authors_are_refused():
    def texts(count):
        return [
            AuthoredText(2 * w + n, f"w{w}", None, f"t{w}") for w in range(count) for n in (0, 1)
        ]

    assert [len(each.texts) for each in episodes.collections_of(texts(9))] == [18]
    with pytest.raises(UserError, match="takes 8 with two works each, and 5 have"):
        episodes.collections_of(texts(5))


def test_an_epoch_follows_from_its_seed_and_padding_changes_no_loss(untrained, corpus):
    first, again, other = (untrained.epoch_samples(corpus, seeded_rng(n)) for n in (0, 0, 1))
    assert first == again != other
    made = [untrained.example(r, seeded_rng(n)) for n, r in enumerate(corpus.read(first[:12]))]
    assert {bool(each["shape"][0]) for each in made} == {True, False}
    for each in made:
        assert each["pair_weights"] @ each["same"] == pytest.approx(0.5)
        assert each["pair_weights"].sum() == pytest.approx(1)
    network = untrained.loaded().eval()
    alone = [network(collate([each], CPU)).item() for each in made]
    assert network(collate(made, CPU)).tolist() == pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize("replay", [0, 3])
def test_every_weight_is_trained_and_the_loss_falls(untrained, corpus, replay):
    records = corpus.read(untrained.epoch_samples(corpus, seeded_rng(0))[:12])
    batches = [collate([untrained.example(r, seeded_rng(n))], CPU) for n, r in enumerate(records)]
    torch.manual_seed(0)
    network, losses = EvidenceModule(1, replay), []
    before = {name: each.clone() for name, each in network.named_parameters()}
    optimizer = torch.optim.Adam(network.parameters(), 0.002)
    for batch in batches * 5:
        optimizer.zero_grad()
        (loss := network(batch).sum()).backward()
        assert all(each.grad is not None for each in network.parameters())
        optimizer.step()
        losses.append(loss.item())
    assert np.mean(losses[-12:]) < np.mean(losses[:12]) - 0.05
    assert not [name for name, each in network.named_parameters() if each.equal(before[name])]


@pytest.mark.parametrize("seed", range(3))
def test_shared_rare_words_are_counted_alike_for_few_pairs_and_for_many(seed):
    rng = seeded_rng("rare", seed)
    rare = np.array([rng.permutation(40)[:16] * (np.arange(16) < n) for n in range(16)], np.float32)
    pairs = np.column_stack(np.triu_indices(len(rare), 1))
    expected = [len((set(rare[one]) & set(rare[other])) - {0}) for one, other in pairs]
    assert subjects._shared(rare, pairs).tolist() == expected
    assert subjects._shared(rare, pairs[-5:]).tolist() == expected[-5:]


def test_a_question_needs_no_torch():
    program = (
        "import sys, raypan; from tests.corpora import prose;"
        " raypan.load().compare(prose(1, 0), prose(1, 1), [prose(n, 2) for n in range(12)]);"
        " sys.exit('torch' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[3]).returncode
        == 0
    )


def test_it_encodes_in_another_process_as_in_this_one():
    records = [Record(None, [corpora.prose(n, 0), corpora.prose(n, 1)]) for n in range(3)]
    default = default_verifier()
    encoded = pickle.loads(pickle.dumps(default.without_weights())).encode(records)
    assert default.predict(encoded).log10_lr.tolist() == default.score(records).log10_lr.tolist()


@pytest.mark.deployment
def test_a_user_trains_it_on_two_sharded_workers_and_adapts_it(cluster, raypan):
    data = f"data.train={write_two_kinds(Path('texts.jsonl').resolve())}", "data.pairs=200"
    steps = "train.max_steps=6", "train.batch_size=2", "model.episodes=4"
    workers = "train.workers=2", "train.zero_stage=3"
    raypan("train", "verification/evidence", *data, *steps, *workers, "output=run")
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert (metrics["steps"], metrics["workers"], metrics["status"]) == (6, 2, "ok")
    weights = Path("run/model/weights.safetensors").read_bytes()
    ours, theirs = (safetensors.numpy.load(each) for each in (weights, shipped.weights()))
    assert 0 < max(np.abs(ours[name] - theirs[name]).max() for name in theirs) < 0.01
    pairs = [
        [corpora.prose(50 + n, 0, 120), corpora.prose(50 + n + n % 2, 1, 120)] for n in range(30)
    ]
    package.adapt("run/model", [corpora.prose(n, 9, 120) for n in range(100, 160)], "adapted")
    assert Path("adapted/weights.safetensors").read_bytes() == weights
    for folder in "run/model", "adapted":
        assert auc(1 - np.arange(30) % 2, np.array(package.load(folder).score(pairs))) > 0.85


def test_vectors_alone_are_those_of_whole_rows_and_a_search_levels_their_bands():
    model = default_verifier().model
    encoded = model.encode_texts([corpora.prose(n, 0, 9000 if n == 2 else 100) for n in range(35)])
    vectors = model.embed_vectors(encoded)
    np.testing.assert_array_equal(vectors, model.vectors(model.embed(encoded)), strict=True)
    before, after = (
        np.linalg.norm(each[:, :512].reshape(35, 2, 256), axis=2)
        for each in (vectors, model.search_vectors(vectors))
    )
    np.testing.assert_allclose(after, before**0.5, rtol=1e-4)
