import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.text import prose

WORDS = ["the", "Road", "well-known", "so--and", "ran.", "up,", "--", "-", "é", "don't", "1-2"]
PARAGRAPH = st.lists(st.sampled_from(WORDS), min_size=1, max_size=40).map(" ".join)
SENTENCE = "The road ran on past the mill and over the bridge, where nobody had walked for years."


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(PARAGRAPH, min_size=2, max_size=5),
    st.integers(20, 90),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["\n\n", "\n \t\n\n"]),
)
def test_wrapping_changes_no_paragraph_and_lines_lead_back(paragraphs, width, end, gap):
    wrapped = gap.join(textwrap.fill(each, width) for each in paragraphs)
    text = f"\ufeff\n{wrapped}\n".replace("\n", end)
    found = prose.paragraphs(text, prose.reading_of(text))
    assert [each.text for each in found] == paragraphs
    assert prose.unwrapped(text) == " ".join(paragraphs)
    for each in found:
        lines = text.split("\n")[each.first_line - 1 : each.last_line]
        assert lines[0].strip() and lines[-1].strip()
        assert prose.unwrapped("\n".join(lines)) == each.text


@pytest.mark.parametrize(
    ("text", "reading", "count"),
    [
        (f"{SENTENCE}\n" * 3, "lines", 3),
        ("First heading\nSecond heading", "lines", 2),
        ("Title\n\n" + f"{SENTENCE * 3}\n" * 3, "lines", 4),
        (textwrap.fill(f"{SENTENCE} " * 9, 60), "blank-lines", 1),
        (f"{SENTENCE}\n{SENTENCE}\n\n{SENTENCE}", "blank-lines", 2),
        (f"{SENTENCE}\r{SENTENCE}\u2028{SENTENCE}\n{SENTENCE}", "lines", 4),
        (f"{SENTENCE}\r{SENTENCE}\r\r{SENTENCE}", "blank-lines", 2),
        (f"{SENTENCE}\u2029{SENTENCE}\u2028{SENTENCE}", "blank-lines", 2),
        (f"{SENTENCE}\r\r\n{SENTENCE}\r\r\n\r\r\n{SENTENCE}", "blank-lines", 2),
        (f"{SENTENCE}\n{SENTENCE}\n\u200b\n{SENTENCE}", "blank-lines", 2),
    ],
)
def test_the_reading_follows_the_file(text, reading, count):
    assert prose.reading_of(text) == reading
    assert len(prose.paragraphs(text, reading)) == count


@pytest.mark.parametrize("stop", [".", "\u0964", "\u06d4", "\u1362", "\u3002"])
def test_a_sentence_ends_in_any_script(stop):
    lines = [
        f"\u092a\u093e\u0928\u0940 \u0918\u0930 {n} \u0926\u093f\u0928{stop}" for n in range(4)
    ]
    assert prose.reading_of("\n".join(lines)) == "lines"


def test_a_line_of_invisible_characters_is_blank():
    assert len(prose.paragraphs("One.\n\u200b\nTwo.\n \u2800\nThree.", "blank-lines")) == 3


def test_lines_are_numbered_as_in_an_editor():
    found = prose.paragraphs("One.\r\rTwo.\u2029Three.\r\n\r\nFour.", "blank-lines")
    assert [each.first_line for each in found] == [1, 3, 3, 5]


def test_a_wrap_in_a_script_without_spaces_leaves_none():
    assert (
        prose.unwrapped("\u5c71\u5ddd\n\u65e5\u6708\u3002\n\u5929")
        == "\u5c71\u5ddd\u65e5\u6708\u3002\u5929"
    )
