import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.tasks.verification.screen import Screen
from raypan.text.folding import clean
from raypan.utils.notices import TextCode
from tests import corpora

seeded = settings(derandomize=True, database=None, deadline=None)

PIECES = ["well", "known", "I", "café", "don't", '"', "'", "-", "--", " - ", "...", ".", ",", " "]
plain_texts = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)
odd_texts = st.text(st.sampled_from("ae -.'\"_*\n\u0301\u00b4\u2014\u2026\ufeff") | st.characters())

EDITIONS = {
    "curly": lambda text: text.replace("'", "\u2019").replace('"', "\u201c"),
    "PAN": lambda text: text.replace("'", '"'),
    "wrapped": lambda text: textwrap.fill(text, 12, break_long_words=False),
    "paragraphs": lambda text: text.replace(" ", "\r\n\r\n"),
    "BOM": lambda text: f"\ufeff{text}\n",
    "typeset": lambda text: text.replace("--", "\u2014").replace("...", "\u2026"),
    "decomposed": lambda text: text.replace("é", "e\u0301").replace(" ", "\u00a0"),
    "marked up": lambda text: text.replace("well", "_we\u00adll_").replace("I", "*I*\u200b"),
}
RUSSIAN = "Все счастливые семьи похожи друг на друга. " * 40  # noqa: RUF001


@pytest.fixture(scope="module")
def screen():
    return Screen.fit([corpora.prose(writer, 0, 600) + " λόγος" for writer in range(5)], 1000)


def test_cleaning_keeps_case_hyphens_and_punctuation():
    text = "\u201cIt\u2019s a well-\nknown \ufb01b\u2014or so . . . isn\u00b4t it?\u201d"
    assert clean(text) == "'It's a well-known fib -- or so ... isn't it?'"


@pytest.mark.parametrize("edition", EDITIONS)
@seeded
@given(text=plain_texts)
def test_editions_clean_to_one_string(edition, text):
    assert clean(EDITIONS[edition](text)) == clean(text)


@seeded
@given(text=odd_texts)
def test_cleaning_twice_changes_nothing(screen, text):
    assert clean(clean(text)) == clean(text)
    assert screen.refusal(clean(text)) == screen.refusal(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("\ufeff \r\n", "is empty"),
        ("12, 13! " * 200, "has no letters"),
        ("a" * 40 + " " * 2000, "is too short: 40 characters, and the model needs 1,000"),
        (RUSSIAN, "is in a script that the model never saw"),
        ("λόγος " * 200, "is in a script that the model never saw"),
        (corpora.prose(9, 9) + RUSSIAN[:200], None),
    ],
    ids=["empty", "digits", "short", "Cyrillic", "only quoted in training", "quoting"],
)
def test_screen_gives_a_reason(screen, text, reason):
    refusal = screen.refusal(text)
    assert (refusal and refusal.words) == reason
    assert Screen.model_validate_json(screen.model_dump_json()).refusal(text) == refusal


def test_screen_follows_the_training_texts():
    screen = Screen.fit(["", RUSSIAN[:200], RUSSIAN[:400]], 1000)
    assert screen.refusal(RUSSIAN[:150]) is None
    assert screen.refusal(RUSSIAN[:50]).code is TextCode.TOO_SHORT
    assert screen.refusal(corpora.prose(0, 0)).code is TextCode.UNKNOWN_SCRIPT
