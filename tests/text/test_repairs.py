import html
import json
import quopri
import re
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.text.folding import clean
from raypan.text.repairs import repair, repaired
from raypan.text.traits import is_table, traits_of

TEXT = """The ferryman wouldn't take us across before morning. "The river's too high," he said, \
and went back to his supper. We found a well-kept barn behind the café, and lay there listening to \
the water.

Nobody slept much. Towards dawn my brother (who is afraid of nothing, except cows) remembered the \
letter, and we searched for it everywhere. "You had it last," he said. I hadn't; it was lying, \
perfectly dry, underneath his own coat. The ferryman, listening outside, laughed until morning."""


def typeset(text, hyphen="-\n"):
    return re.sub(r"(?<= [a-z]{3})(?=[a-z]{4,}\b)", hyphen, text)


PIPELINES = {
    "escaped": html.escape,
    "escaped twice": lambda text: html.escape(html.escape(text)),
    "tagged": lambda text: "".join(f'<p class="x">{each}</p>' for each in text.split("\n\n")),
    "in JSON": lambda text: json.dumps(text)[1:-1],
    "in a URL": quote,
    "in a mail": lambda text: quopri.encodestring(text.encode()).decode(),
    "mojibake": lambda text: text.encode().decode("cp1252"),
    "tokenised": lambda text: re.sub(r"([^\w\s])", r" \1 ", text),
    "from a PDF": lambda text: typeset(textwrap.fill(text, 40)),
    "soft hyphens": lambda text: typeset(text, "\xad\n"),
    "invisible": lambda text: text.replace("e", "e\u200b").replace(" ", "\u2800"),
    "cut at a column": lambda text: "\n".join(re.findall(".{1,40}", " ".join(text.split()))),
    "all quoted": lambda text: textwrap.indent(text, "> ", bool),
    "with a quotation": lambda text: f"On Monday, you wrote:\n> Is it far?\n>> Yes.\n\n{text}",
}


@pytest.mark.parametrize("name", PIPELINES)
def test_what_a_pipeline_did_is_undone(name):
    changed = PIPELINES[name](TEXT)
    assert clean(changed) != clean(TEXT)
    assert clean(repaired(changed)) == clean(TEXT)


@pytest.mark.parametrize("width", range(20, 100, 7))
def test_plain_prose_is_left_alone_however_it_is_wrapped(width):
    text = textwrap.fill(TEXT + " A well-kept, half-lit, so-called sitting-room." * 3, width)
    assert repair(text) == (text, [])


def test_a_stray_mark_is_the_authors_own():
    text = f"{TEXT * 10}\nType &amp; for and, <b> for bold , and \\n or %20 where x=20."
    assert repaired(text) == text


def test_a_long_run_of_spaces_is_no_trouble():
    assert (
        repaired(f"One , two , three , four ,{' ' * 500_000}five") == "One, two, three, four, five"
    )


def test_a_repair_can_be_left_undone():
    assert repaired(html.escape(TEXT), keep={"entities"}) == html.escape(TEXT)


PIECES = [
    *"ab ,.-\n\r>\\\"'=%\xad\u200b\u5c71\xc3\xa9",
    "&amp;",
    "<p>",
    "\\n",
    "\\ud83d",
    "=20",
    "%20",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_any_text_can_be_repaired_and_written(text):
    assert len(repaired(text).encode()) <= 3 * len(text.encode())
    assert is_table(text) in (True, False)


@pytest.mark.parametrize(
    ("change", "traits"),
    [
        (str, set()),
        (str.lower, {"lower case"}),
        (str.upper, {"upper case"}),
        (str.title, {"title case"}),
        (lambda text: re.sub(r"[^\w\s]", "", text), {"no punctuation"}),
        (lambda text: text.replace(" ", "/NN "), {"symbols", "title case"}),
        (lambda text: "\u5c71\u5ddd\u65e5\u6708\u3002" * 200, set()),
    ],
)
def test_what_cannot_be_undone_is_named(change, traits):
    assert traits_of(change(TEXT * 2)) == traits


@pytest.mark.parametrize("separator", ",;\t|")
def test_tables_are_told_from_prose(separator):
    rows = [f'{n}{separator}"{TEXT[:60]}"{separator}x' for n in range(6)]
    assert is_table("\n".join([separator.join(["id", "text", "note"]), *rows[:2]]))
    assert is_table("\n".join(rows))
    assert is_table(json.dumps([{"text": TEXT}], indent=2))
    verse = "The river rose, the night was long,\n" * 8
    indented, numbered = f"\t{TEXT[:60]}\n" * 8, f"1.\t{TEXT[:60]}\n" * 8
    assert not any(map(is_table, [TEXT, textwrap.fill(TEXT), verse, indented, numbered, ""]))
