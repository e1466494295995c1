from collections import Counter

import numpy as np
import pytest

from raypan.config.settings import Split
from raypan.corpus.corpus import identities
from raypan.corpus.records import flat, neighbours
from raypan.tasks.verification.task import TASK
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora


def fanfiction(count=600, authors=100):
    """As in PAN 2020: no positive pair shares a fandom, and few negative ones do."""
    rng, rows = seeded_rng("fanfiction"), []
    for number in range(count):
        first, second = rng.choice(authors, 2, replace=False).tolist()
        same = number % 2 == 0
        names = [f"w{first}", f"w{first if same else second}"]
        fandoms = [f"f{n}" for n in rng.choice(8, 2, replace=not same)]
        texts = [f"{name} on {fandom}" for name, fandom in zip(names, fandoms, strict=True)]
        rows.append({"pair": texts, "fandoms": fandoms, "authors": names, "same": same})
    return rows


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(rows):
        folder = tmp_path_factory.mktemp("split")
        return corpora.load("verification", corpora.write_jsonl(folder / "a.jsonl", rows), folder)

    return load


@pytest.fixture(scope="module")
def corpus(load):
    return load(fanfiction())


def split(corpus, method, seed=0):
    return TASK.split(corpus, Split(method=method), seed)


def authors_of(side):
    return {*flat(side.records, "authors"), *flat(side.known, "authors")}


def cells_of(side):
    return set(zip(flat(side.records, "authors"), flat(side.records, "topics"), strict=True))


def positives_of(side):
    return Counter(neighbours(side.records, "authors")[side.labels == 1, 0])


@pytest.mark.parametrize("method", TASK.splits)
def test_a_split_follows_the_seed_and_not_the_order_of_the_file(load, corpus, method):
    def content(corpus, seed):
        return [identities(side.records) for side in split(corpus, method, seed)]

    assert content(corpus, 1) == content(load(fanfiction()[::-1]), 1)
    assert content(corpus, 1) != content(corpus, 2)


@pytest.mark.parametrize("seed", range(3))
def test_by_default_no_author_or_text_is_on_both_sides(corpus, seed):
    train, validation = split(corpus, "auto", seed)
    assert not authors_of(train) & authors_of(validation)
    assert not len(np.intersect1d(train.keys(), validation.keys()))
    assert len(authors_of(validation)) == 20
    assert train.labels.mean() == validation.labels.mean() == 0.5


def test_the_pairs_that_a_split_adds_bring_no_topic_shortcut(corpus):
    for side in split(corpus, "authors"):
        assert TASK.subsets(side.records)["same topic"][side.labels == 0].mean() < 0.35


def test_the_papers_split_follows_its_section_4_2(corpus):
    train, validation = split(corpus, "paper")
    assert sorted(identities(train.records) + identities(validation.records)) == sorted(
        identities(corpus.records)
    )
    assert (validation.labels == 0).sum() == 0.3 * (corpus.labels == 0).sum()
    everyone, held = positives_of(corpus), positives_of(validation)
    assert len(held) == round(0.15 * len(everyone))
    assert held == {name: everyone[name] - everyone[name] // 2 for name in held}


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_second_split_shares_authors_but_not_their_fandoms(corpus, seed):
    train, validation = split(corpus, "author-fandom", seed)
    assert not cells_of(train) & cells_of(validation)
    assert authors_of(train) & authors_of(validation)
    assert validation.labels.mean() == 0.5
    assert len(validation) > 0.1 * len(corpus)


def test_a_table_of_texts_is_split_with_its_pairs(load):
    rows = [{"text": f"{w} {n}", "author": f"w{w}"} for w in range(20) for n in range(1 + w % 3)]
    train, validation = split(TASK.with_problems(load(rows), None, 0), "auto")
    assert not authors_of(train) & authors_of(validation)
    assert len(train.known) + len(validation.known) == len(rows)


def test_pairs_are_kept_when_the_table_beside_them_lacks_their_texts(tmp_path):
    folder = corpora.write_pairs(tmp_path / "in", words=10)
    corpora.write_authored(folder / "texts.jsonl", range(6), words=12)
    train, validation = split(corpora.load("verification", folder, tmp_path), "authors")
    assert len(train) + len(validation) == 80
    assert not authors_of(train) & authors_of(validation)


def test_without_authors_pairs_are_held_out(load):
    corpus = load([row | {"authors": None} for row in fanfiction(50)])
    assert [len(side) for side in split(corpus, "auto")] == [40, 10]
    with pytest.raises(UserError, match="needs the authors"):
        split(corpus, "authors")


def test_too_little_to_split_gets_a_message(load):
    with pytest.raises(UserError, match="too few authors"):
        split(load(fanfiction(40, authors=3)), "auto")
    with pytest.raises(UserError, match="it has no different-author pairs"):
        split(load(fanfiction(40)[::2]), "auto")
    with pytest.raises(UserError, match="leaves validation with no different-author pairs"):
        split(load(fanfiction(3)), "pairs")
