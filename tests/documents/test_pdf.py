"""Paragraphs, from lines on pages."""

import io
import textwrap

import pypdfium2
import pytest

from raypan.documents.blocks import HEADS, LINE_NUMBERS, NOTES, QUOTATIONS, TextBlock
from raypan.documents.pdf import letters
from raypan.utils.hashing import seeded_rng
from raypan.utils.pipeline import chunks
from tests.documents.writers import PICTURE, QUOTATION, column, essay, made, pdf


def indented(paragraphs, width):
    return [
        line for each in paragraphs for line in textwrap.wrap(each, width, initial_indent="   ")
    ]


def paragraphs_of(document):
    return document.text.split("\n\n")


@pytest.mark.parametrize("leading", [12, 24])
@pytest.mark.parametrize("height", [11, 17, 23])
def test_paragraphs_go_on_past_heads_page_numbers_and_footnotes(height, leading, read):
    own, pages = essay(), []
    for number, lines in enumerate(chunks(indented(own, 70), height), 1):
        lines[0] += f"^{number}"
        note = column(
            [f"^{number} See Ames, who says", "the opposite."], top=690, size=8, leading=9
        )
        margins = [(72, 50, 10, f"Smith: On houses, {number}"), (300, 750, 10, f"- {number} -")]
        pages.append([*margins, *column(lines, leading=leading), *note])
    found = read("pdf", pdf(pages))
    assert paragraphs_of(found) == own
    assert found.left_out.keys() == {HEADS, NOTES}


@pytest.mark.parametrize("by_rows", [False, True])
def test_two_columns_are_read_one_after_the_other(by_rows, read):
    own, pages = essay(), []
    for lines in chunks(indented(own, 36), 70):
        half = (len(lines) + 1) // 2
        both = column(lines[:half]) + column(lines[half:], left=320)
        pages.append(sorted(both, key=lambda line: line[1]) if by_rows else both)
    pages[0].insert(0, (72, 60, 16, "A title that is wider than a column"))
    assert paragraphs_of(read("pdf", pdf(pages))) == ["A title that is wider than a column", *own]


def test_a_quotation_is_left_out_though_it_is_indented_like_a_first_line(read):
    one, two = essay(count=2)
    quoted = [f"   {line}" for line in textwrap.wrap(QUOTATION, 67)]
    lines = [*indented([one], 70), *quoted, *indented([two, "Yes.", "No."], 70)]
    found = read("pdf", pdf([column(lines)]))
    assert paragraphs_of(found) == [one, two, "Yes.", "No."]
    assert found.left_out == {QUOTATIONS: len(QUOTATION)}


def test_prose_that_recurs_is_no_running_head(read):
    page = column(indented(essay(count=3), 70))
    found = read("pdf", pdf([page] * 3))
    assert (found.text.split(), found.notice) == (" ".join(essay(count=3) * 3).split(), None)


def test_endnotes_are_left_out(read):
    own = essay(count=2)
    notes = ["i See Ames.", "ii See Dunn, who says the opposite."]
    text = column(indented([f"{each}^i" for each in own], 70))
    found = read("pdf", pdf([text, column(notes, size=8, leading=9)]))
    assert (paragraphs_of(found), list(found.left_out)) == (own, [NOTES])


def test_only_the_typesetters_hyphens_go(read):
    lines = [
        "The government had a well-known plan, and the govern-",
        "ment told everybody of it, until it was very well-",
        "known among all those who were at that time consider-",
        "ing what had become of all the ancient and Anglo-",
        "Saxon laws, which nobody had thought so very extraor-",
        "dinary in the years of the great short-term and long-",
        "term debts of the kingdom, in its towns and villages—",
        "or so they said.",
    ]
    words = read("pdf", pdf([column(lines)])).text.replace(",", "").split()
    assert words.count("government") == words.count("well-known") == 2
    assert {"considering", "Anglo-Saxon", "extraordinary", "villages—or"} < set(words)


def test_a_turned_page_and_a_watermark_change_nothing(read):
    own = essay(count=2)
    mark = "BT /F 60 Tf 0.7 0.7 -0.7 0.7 200 300 Tm (DRAFT)Tj ET"
    turned = ["0 1 -1 0 792 0 cm", *column(indented(own, 70), top=300)]
    assert paragraphs_of(read("pdf", pdf([[mark, *column(indented(own, 70))]]))) == own
    assert paragraphs_of(read("pdf", pdf([turned]))) == own
    document = pypdfium2.PdfDocument(made("pdf", own))
    document[0].set_rotation(90)
    document.save(sink := io.BytesIO())
    assert paragraphs_of(read("pdf", sink.getvalue())) == own


def test_pictures_among_the_pages_and_recognised_text_are_named(read):
    one, two = (column(indented([each], 70)) for each in essay(count=2))
    found = read("pdf", pdf([one, [PICTURE, (72, 770, 8, "Scanned by us")], two]))
    assert "only a picture on 1 of its 3 pages" in found.notice.words
    assert "recognised by a program" in read("pdf", pdf([[PICTURE, "3 Tr", *one]])).notice.words


@pytest.mark.parametrize("size", [10, 13])
@pytest.mark.parametrize("top", [130, 480])
def test_a_numbered_heading_is_no_footnote(size, top, read):
    own = essay(count=2)
    start = [(72, top - 40, 10, "Ann Ames^1"), (72, top, size, "1 Introduction")]
    found = read("pdf", pdf([[*start, *column(indented(own, 70), top=top + 24)]]))
    assert paragraphs_of(found) == ["Ann Ames", "1 Introduction", *own]


@pytest.mark.parametrize("left", [40, 540])
@pytest.mark.parametrize(("step", "by_rows"), [(1, False), (1, True), (5, False), (5, True)])
def test_line_numbers_are_left_out(left, step, by_rows, read):
    own = [*essay(count=4), "25 houses stood there, and 26 barns."]
    lines = column(indented(own, 70))
    numbers = [(left, y, 8, str(n)) for n, (_, y, _, _) in enumerate(lines, 1) if not n % step]
    page = sorted(lines + numbers, key=lambda line: line[1]) if by_rows else lines + numbers
    found = read("pdf", pdf([page]))
    assert (paragraphs_of(found), list(found.left_out)) == (own, [LINE_NUMBERS])


def test_accents_go_on_the_letters_that_they_are_drawn_over(read):
    drawn = r"BT /F 10 Tf 72 400 Td [(Caf\264)600(e, gar\270)600(con, na\250)600(ive `a')] TJ ET"
    assert read("pdf", pdf([[drawn]])).text == "Café, garçon, naïve `a'"


@pytest.mark.parametrize(
    ("shown", "typed", "is_leftwards"),
    [
        (".(ED 2.5) CBA", "ABC (2.5 DE).", True),
        (".)ED 2.5( CBA", "ABC (2.5 DE).", True),
        ("ED ,the end CBA", "ABC the end, DE", True),
        ("He said ED CBA, then left.", "He said ABC DE, then left.", False),
    ],
)
def test_right_to_left_text_is_put_in_order_however_it_was_written(shown, typed, is_leftwards):
    hebrew = str.maketrans("ABCDE", "אבגדה")
    row = [
        letters.Character(each, 6 * n, 6 * n + 6, 0, 10, 0, n, False)
        for n, each in enumerate(shown.translate(hebrew))
        if each != " "
    ]
    shuffled = [row[n] for n in seeded_rng("order").permutation(len(row))]
    found = letters.in_order(shuffled, is_leftwards)
    text = "".join(f" {each.text}" if each.starts_word else each.text for each in found)
    assert text.strip() == typed.translate(hebrew)


def test_a_glyph_with_no_letter_is_named(read):
    lines = column(indented([essay(count=1)[0].replace("a", "\1", 1)], 70))
    assert read("pdf", pdf([lines])).caveat.words == "has 1 character that could not be decoded"


def test_every_ligature_is_spelled_out():
    assert TextBlock("ﬀ ﬁ ﬂ ﬃ ﬄ ﬅ ﬆ ﬓ ﻼ").text == "ff fi fl ffi ffl st st մն لا"
