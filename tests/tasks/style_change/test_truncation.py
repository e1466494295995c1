import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from raypan.tasks.style_change.truncation import truncate

SIZES = st.integers(0, 40)


def paragraphs(first, second):
    return np.arange(first), np.arange(first, first + second)


@settings(deadline=None, derandomize=True)
@given(SIZES, SIZES, st.integers(1, 50))
def test_transition_keeps_up_to_half_the_room_on_each_side_of_the_boundary(first, second, room):
    left, right = truncate(*paragraphs(first, second), room, "transition")
    assert (len(left), len(right)) == (min(first, room // 2), min(second, room - room // 2))
    assert [*left, *right] == list(range(first - len(left), first + len(right)))


def test_longest_first_is_that_of_the_tokenizers_library():
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(30)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    for room in range(2, 14):
        tokenizer.enable_truncation(room, strategy="longest_first")
        for sizes in np.ndindex(15, 15):
            both = paragraphs(*sizes)
            theirs = tokenizer.encode(*(" ".join(map(str, each)) for each in both)).ids
            assert np.concatenate(truncate(*both, room, "longest-first")).tolist() == theirs
