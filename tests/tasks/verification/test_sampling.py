from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.tasks.verification.sampling import AuthoredText, PairSampler, known_texts
from raypan.utils.errors import UserError
from raypan.utils.hashing import seeded_rng
from tests import corpora


def texts_of(rows):
    return [AuthoredText(key, *row) for key, row in enumerate(rows, 1)]


ROW = st.tuples(st.sampled_from("abcde"), st.sampled_from("123"), st.sampled_from(["x", "y", None]))
ENOUGH = [(author, work, "x") for author in "ab" for work in "12"]


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(ROW, max_size=20), st.integers(1, 30), st.integers(0, 9))
def test_pairs_are_one_author_across_works_or_two_within_a_topic(rows, count, seed):
    texts = texts_of(ENOUGH + rows)
    sampler = PairSampler(texts)
    drawn = sampler.balanced(count, seeded_rng(seed))
    assert drawn == PairSampler(texts).balanced(count, seeded_rng(seed))
    assert len(set(drawn["id"].to_pylist())) == count
    assert sum(label for (label,) in drawn["labels"].to_pylist()) == count // 2
    for row in drawn.to_pylist():
        first, second = (texts[key - 1] for key in row["texts"])
        assert row["labels"] == [first.author == second.author]
        if first.author == second.author:
            assert first.work != second.work
        elif first.topic != second.topic:
            writers = {text.author for text in texts if text.topic == first.topic}
            assert writers & set(sampler.names) == {first.author}


def test_without_works_a_positive_pair_crosses_topics():
    sampler = PairSampler(texts_of((author, None, topic) for author in "ab" for topic in "xxxy"))
    pairs = [sampler.same(seeded_rng(n)) for n in range(50)]
    assert all(one.topic != other.topic for one, other in pairs)


def test_an_author_says_nothing_of_the_label():
    sizes = {"prolific": 40, "b": 2, "c": 3, "d": 2, "once": 1}
    texts = texts_of((name, str(n), None) for name, size in sizes.items() for n in range(size))
    sampler, rng = PairSampler(texts), seeded_rng(0)
    for draw in sampler.same, sampler.different:
        shares = Counter(text.author for _ in range(1000) for text in draw(rng))
        assert shares == pytest.approx(dict.fromkeys(["prolific", "b", "c", "d"], 500), rel=0.2)


def test_too_few_authors_get_a_message():
    with pytest.raises(UserError, match="too few authors"):
        PairSampler(texts_of([("a", "1", None), ("a", "2", None), ("b", "1", None)]))
    with pytest.raises(UserError, match="needs to know the authors"):
        PairSampler([])


def test_a_table_of_texts_is_recovered_from_pairs(tmp_path):
    folder = corpora.write_pairs(tmp_path / "in", 40, range(3), 2, words=20)
    corpus = corpora.load("verification", folder, tmp_path / "scratch")
    texts = known_texts(corpus)
    found = zip(corpus.store.texts([text.key for text in texts]), texts, strict=True)
    assert sorted((prose, text.author, text.topic) for prose, text in found) == sorted(
        (corpora.prose(w, n, 20), f"w{w}", f"t{n}") for w in range(3) for n in range(2)
    )
