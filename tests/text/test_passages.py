import textwrap

import numpy as np
import pytest

from raypan.text import passages
from raypan.utils.hashing import seeded_rng
from tests import corpora


@pytest.mark.parametrize("seed", range(20))
def test_a_passage_is_taken_out_wherever_it_is_and_however_it_is_set(seed):
    rng = seeded_rng("passages", seed)
    words = corpora.prose(0, seed).split()
    place, notice = (
        rng.integers(len(words) + 1),
        corpora.prose(1, seed, rng.integers(20, 200)).rstrip(" -"),
    )
    text = " ".join([*words[:place], notice, *words[place:]])
    unwanted = passages.unique_shingles(textwrap.fill(notice.upper().replace(",", " ,"), 30))
    assert passages.without(text, unwanted).split() == words
    assert passages.without(" ".join(words), unwanted) == " ".join(words)


def test_sketches_tell_how_much_is_shared():
    own, notice = [corpora.prose(0, n, 1500) for n in range(3)], corpora.prose(1, 0, 1500)
    texts = [f"{own[0]} {notice}", f"{notice} {own[1]}", own[2], notice, "", "Short."]
    pairs = np.array([[0, 1], [0, 2], [3, 1], [4, 5], [5, 5]])
    shares = passages.overlaps(list(map(passages.sketch, texts)), pairs)
    assert shares == pytest.approx([0.5, 0, 1, 0, 1], abs=0.06)


def test_boilerplate_is_what_enough_texts_have():
    often, twice = corpora.prose(1, 0, 50), corpora.prose(2, 0, 50)
    texts = [f"{corpora.prose(0, n)} {often if n < 3 else twice}" for n in range(5)]
    found = passages.boilerplate(list(map(passages.unique_shingles, texts)), 3)
    assert passages.without(often, found) == ""
    assert passages.without(twice, found) == twice
