"""The rules that all formats share, on plain files, and each file's own encoding."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypan.documents import plain
from raypan.utils.errors import BadRecord
from tests import corpora, trees
from tests.documents.writers import QUOTATION, REFERENCES, essay, mail

ONE, TWO, THREE = essay(count=3)
WRAPPED = [textwrap.fill(each) for each in (ONE, TWO, THREE)]
SET_OFF = textwrap.indent(textwrap.fill(QUOTATION), "    ")
HISTORY = f"In 1914 {ONE} {TWO}"


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\r\n\r\n"])
@pytest.mark.parametrize(
    ("parts", "kept"),
    [
        ([ONE, *REFERENCES, "Appendix", TWO], [ONE, "Appendix", TWO]),
        ([*WRAPPED, "## Works cited", *REFERENCES[1:]], WRAPPED),
        ([WRAPPED[0], SET_OFF, *WRAPPED[1:]], WRAPPED),
        ([ONE, "He wrote:", f"    {QUOTATION}", TWO], [ONE, "He wrote:", TWO]),
        ([f"{ONE}[1]", f"{TWO}²", "[1] See Ames.", "² See Dunn."], [ONE, TWO]),
        ([ONE, "Notes", "1. See Ames.", "2. See Dunn."], [ONE]),
        ([ONE, "References\n----------", *REFERENCES[1:]], [ONE]),
        (["Houses . . . . . . 3", ONE], [ONE]),
    ],
    ids=["references", "markdown", "quotation", "one-line", "marks", "notes", "rule", "contents"],
)
def test_what_is_not_prose_is_left_out_and_lines_keep_their_numbers(parts, kept, gap):
    found = plain.read(text := gap.join(parts))
    assert found.text.split() == " ".join(kept).split()
    assert found.left_out and found.text.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "parts",
    [
        [ONE, "Sources", HISTORY],
        ["Notes", f"1. {ONE}", f"2. {TWO}"],
        [ONE, f"\t{TWO}", THREE],
        [ONE, "I think so:", f"\t{TWO}", THREE],
        [ONE, f"\t{TWO}", f"\t{THREE}", "End", f"\t{ONE}"],
        [ONE, "\tHe said yes,\n\tand she said no.", TWO],
        [textwrap.indent(each, "    ") for each in WRAPPED],
        [*WRAPPED, *[SET_OFF] * 4],
        [WRAPPED[0], "    - a point\n      that goes on.", WRAPPED[1]],
        [f"{ONE} It has 30 m² and 10³ bricks [1]."],
    ],
    ids=["chapter", "title", "tab", "colon", "tabs", "talk", "margin", "pasted", "list", "powers"],
)
def test_prose_that_only_looks_like_it_is_kept(parts):
    found = plain.read(text := "\n\n".join(parts))
    assert (found.text, found.notice) == (text, None)


def test_heads_between_form_feeds_are_left_out():
    pages = (f"Smith: On houses\n\n{each}\n\nPage {n}\n" for n, each in enumerate(WRAPPED))
    assert plain.read("\f".join(pages)).text.split() == " ".join(WRAPPED).split()


_PIECES = [*REFERENCES, SET_OFF, ONE, "Notes", "[1]", "¹", "a:", " ", "\t", "\f", "\r", "\u200b"]


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from([*_PIECES, "\n", "\n", "\n\n"]), max_size=20).map("".join))
def test_a_text_only_loses_characters_and_never_silently(text):
    found, rest = plain.read(text), iter(text)
    assert all(each in rest for each in found.text)
    assert bool(found.left_out) == (found.text != text)


@pytest.mark.parametrize("named", ["cp1252", "utf-16-le", "shift_jis", "iso2022_jp"])
def test_a_named_encoding_is_only_for_files_that_show_none(named, read):
    text = "Un café." if named == "cp1252" else "日本語 text"
    for own in named, "utf-8-sig", "utf-16", "utf-32":
        assert read("txt", text.encode(own), named).text == text


def test_pages_and_mail_declare_their_encodings(read):
    page = "<meta charset=koi8-r><p>Привет"
    assert read("html", page.encode("koi8-r"), "cp1252").text == "Привет"
    assert read("html", b"<meta charset=iso-8859-1><p>\x93a\x94").text == "“a”"
    assert read("html", b"<p>caf\xe9", "cp1252").text == "café"
    assert read("eml", mail("Żółw", charset="iso-8859-2").as_bytes(), "utf-16").text == "Żółw"
    with pytest.raises(BadRecord, match="--encoding"):
        read("txt", b"caf\xe9")


def test_tables_of_one_folder_may_differ_in_encoding(tmp_path):
    for own in "cp1252", "utf-8-sig", "utf-16":
        trees.write(tmp_path / f"in/{own}.csv", f"id,text1,text2\n{own},café,b\n".encode(own))
    corpus = corpora.load("verification", tmp_path / "in", tmp_path / "s", False, encoding="cp1252")
    assert [each.texts for each in corpus.read()] == [["café", "b"]] * 3
