"""The compiled counter gives what the array operations give, and is loaded only for much text."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from raypan.tasks.verification.stylometry import ngrams
from raypan.tasks.verification.stylometry.counter import COMPILED_COUNTER, NgramCounter
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary

PLAIN = NgramCounter(patience=math.inf)
PROSE = "It's 12 o'clock... and the Cat's 'dinner' -- the İSTANBUL one!! -- isn't here. 猫がいる"
VOCABULARY = Vocabulary.fit([PROSE, PROSE + " the end"])
TEXTS = st.text("aAb1 '.-İß猫\u0301\0", max_size=30) | st.text(max_size=30)


@pytest.mark.slow
@settings(deadline=None, derandomize=True)
@given(TEXTS, st.sampled_from([0, 1, 2, 7, 150]))
@example("", 0)
@example("a''b a'b'c 'a' a'", 7)
@example(PROSE * 3, 150)
def test_both_counters_agree(text, unmasked):
    common = np.sort(VOCABULARY.common[:unmasked])
    blocks = ngrams.hashed(text, common)
    hashes, totals = COMPILED_COUNTER.hashed(text, common)
    assert hashes.tolist() == np.concatenate(blocks).tolist()
    assert totals.tolist() == list(map(len, blocks))
    both = (VOCABULARY.sparse(text, counter) for counter in (PLAIN, COMPILED_COUNTER))
    for plain, compiled in zip(*both, strict=True):
        np.testing.assert_array_equal(plain, compiled, strict=True)


def test_sparse_counts_are_the_occurrences_of_the_kept_hashes():
    text = "the Cat's dinner isn't the end, the end"
    hashes = np.concatenate(ngrams.hashed(text, VOCABULARY.common))
    expected = (VOCABULARY.ngrams[:, None] == hashes).sum(1)
    found = VOCABULARY.sparse(text, PLAIN)
    assert sorted(found.columns) == np.flatnonzero(expected).tolist()
    assert found.counts.tolist() == expected[found.columns].tolist()
    assert VOCABULARY.counts([text]).ngrams[0].tolist() == expected.tolist()


def test_a_texts_words_do_not_keep_its_other_ngrams_in_memory():
    assert VOCABULARY.sparse(PROSE, PLAIN).words.base is None


@pytest.mark.slow
def test_numba_is_loaded_only_after_much_text():
    program = """
import sys, raypan
from raypan.tasks.verification.stylometry.vocabulary import Vocabulary
text = "The cat sat on the mat, and then it left. " * 500
raypan.load().compare(text, text.replace("cat", "dog"))
assert "numba" not in sys.modules
Vocabulary.fit([text] * 2).counts([text] * 100)
assert "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
