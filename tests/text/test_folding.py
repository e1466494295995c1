"""The quick ways of cleaning and folding give what the plain definitions give."""

from collections import Counter

import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from raypan.text.characters import UNSPACED
from raypan.text.folding import clean, folded
from raypan.text.scripts import count_letters

TEXTS = st.text("aB1 .-!?,$\t\n\x0b\x1c\x1f") | st.text("aB .-!\xa0\x85\u2028é猫。")


@settings(deadline=None, derandomize=True, max_examples=300)
@given(TEXTS)
@example("a ! ! ! ! ! b ???? ! ? !")
def test_folding_sets_each_run_of_a_mark_apart(text):
    cleaned = clean(text)
    assert cleaned == clean(" ".join(text.split())) == " ".join(cleaned.split())
    spaced = regex.sub(rf"[\p{{P}}\p{{S}}{UNSPACED}]", r" \g<0> ", cleaned.casefold())
    assert folded(text) == regex.sub(r"([-.!?]) (?=\1)", r"\1", " ".join(spaced.split()))


@settings(deadline=None, derandomize=True)
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_letters_are_counted_as_any_others_are(text):
    assert dict(count_letters(text)) == dict(count_letters(f"{text}я") - Counter(Cyrillic=1))
