"""Whose words the parts of Word, RTF, TEI, Markdown and HTML files are."""

import textwrap

import pytest
from markdown_it import MarkdownIt

from raypan.documents import blocks
from raypan.utils.errors import BadRecord
from raypan.utils.notices import DocumentCode
from tests import trees
from tests.documents.writers import QUOTATION, essay, made, mail

ONE, TWO, THREE = essay(count=3)
TEXT = f"{ONE}\n\n{TWO}\n\n{THREE}"
OTHERS = essay(writer=1, count=6)
USUAL = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
STRICT = "http://purl.oclc.org/ooxml/wordprocessingml/main"


def word(body, styles="", creator=None, parts=(), namespace=USUAL):
    def links(targets):
        own = (f'<Relationship Id="{k}" Type="a/{k}" Target="{v}"/>' for k, v in targets.items())
        return f"<Relationships>{''.join(own)}</Relationships>"

    names = f'xmlns:w="{namespace}" xmlns:r="r"'
    inner = {"styles": "/word/Styles.xml", "image": "../NULL", "footnotes": "gone.xml"}
    files = {
        "_rels/.rels": links({"officeDocument": "word/main.xml", "core-properties": "core.xml"}),
        "word/_rels/main.xml.rels": links(inner | {name: name for name in parts}),
        "word/main.xml": f"<w:document {names}>\n <w:body>{body}</w:body></w:document>",
        "word/styles.xml": f"<w:styles {names}>{styles}</w:styles>",
        "core.xml": f"<core><creator>{creator or ''}</creator></core>",
    }
    return trees.zipped(files | {f"word/{name}": parts[name] for name in parts})


def run(text, properties=""):
    return f"<w:r>\n <w:rPr>{properties}</w:rPr>\n <w:t>{text}</w:t></w:r>"


def paragraph(*runs, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{''.join(runs)}</w:p>"


def by(author, change, *runs):
    return f'<w:{change} w:author="{author}">{"".join(runs)}</w:{change}>'


@pytest.mark.parametrize("namespace", [USUAL, STRICT])
def test_words_paragraphs_are_those_that_it_shows(namespace, read):
    styles = """<w:style w:styleId="a"><w:rPr><w:vanish/></w:rPr></w:style>
    <w:style w:styleId="b"><w:basedOn w:val="a"/></w:style>"""
    prompt = f"<w:sdt><w:sdtPr>%s</w:sdtPr><w:sdtContent>{run('%s')}</w:sdtContent></w:sdt>"
    body = [
        paragraph(run(ONE[0]), properties='<w:framePr w:dropCap="drop"/>'),
        paragraph(run(ONE[1:]), run("unseen", '<w:rStyle w:val="b"/>')),
        paragraph(run("unseen"), properties='<w:pStyle w:val="b"/>'),
        paragraph(run(TWO[:30]), properties=f"<w:rPr>{by('Ann', 'del')}</w:rPr>"),
        paragraph(run(TWO[30:]), prompt % ("<w:showingPlcHdr/>", "Click here")),
        paragraph(prompt % ("<w:text/>", THREE)),
    ]
    found = read("docx", word("".join(body), styles, namespace=namespace))
    assert (found.text, found.left_out) == (TEXT, {blocks.EDITS: 12, blocks.PLACEHOLDERS: 10})


def test_a_text_box_is_read_once_and_parts_no_paragraph(read):
    box = f"<w:txbxContent>{paragraph(run(ONE))}</w:txbxContent>"
    both = f"<w:r><w:Choice><w:posOffset>99</w:posOffset>{box}</w:Choice><w:Fallback>{box}"
    body = paragraph(run(TWO[:9]), f"{both}</w:Fallback></w:r>", run(TWO[9:]))
    assert read("docx", word(body)).text == f"{ONE}\n\n{TWO}"


@pytest.mark.parametrize("ending", ["html", "docx", "txt", "eml", "rtf"])
def test_an_imported_part_is_read_in_its_place(ending, read):
    body = f'{paragraph(run(ONE))}<w:altChunk r:id="c.dat"/>{paragraph(run(THREE))}'
    assert read("docx", word(body, parts={"c.dat": made(ending, [TWO])})).text == TEXT


@pytest.mark.parametrize("parts", [{}, {"c": b"PK broken"}, {"c": b"\xd0\xcf\x11\xe0\0"}])
def test_an_imported_part_that_cannot_be_read_is_named(parts, read):
    found = read("docx", word(f'{paragraph(run(ONE))}<w:altChunk r:id="c"/>', parts=parts))
    assert (found.text, found.caveat.code) == (ONE, DocumentCode.IMPORT_NOT_READ)


def test_a_reviewers_changes_are_rejected_and_the_authors_accepted(read):
    body = [
        paragraph(run(ONE[:20]), properties=f"<w:rPr>{by('Bo', 'ins')}</w:rPr>"),
        paragraph(by("Bo", "del", run(ONE[20:])), by("Bo", "ins", run(QUOTATION))),
        paragraph(by("Ann", "ins", run(TWO)), by("Ann", "del", run("gone"))),
        paragraph(run(THREE)),
    ]
    found = read("docx", word("".join(body), creator="Ann"))
    assert (found.text, found.left_out[blocks.EDITORS]) == (TEXT, len(QUOTATION))
    assert found.caveat.words == "is read as Ann wrote it, without the tracked changes of Bo"


@pytest.mark.parametrize(
    ("creator", "hands", "code"),
    [
        (None, (None, "Ann", None), None),
        ("Ann", ("Ann", None, None), None),
        ("School", ("Ann", "Ann", "Ann"), DocumentCode.TEMPLATE),
        (None, ("Ann", "Bo", None), DocumentCode.SEVERAL_HANDS),
    ],
)
def test_insertions_that_may_be_the_authors_are_kept(creator, hands, code, read):
    runs = zip(hands, map(run, (ONE, TWO, THREE)), strict=True)
    body = "".join(paragraph(by(hand, "ins", own) if hand else own) for hand, own in runs)
    found = read("docx", word(body, creator=creator))
    assert (found.text, found.caveat and found.caveat.code) == (TEXT, code)


def test_rich_text(read):
    start = r"{\rtf1\ansi\ansicpg1250{\fonttbl{\f0 A;}{\f1\fnil\fcharset204 B;}}{\header Smith\par}"
    body = (
        rf"{ONE}{{\super 1}}{{\footnote\pard See Ames.\par}}{{\v unseen}}{{\deleted gone\par}}\par"
        rf"\pard\li720 {QUOTATION}\par\pard {{\*\shppict{{\pict\bin3 }}}}}}}}}}"
        r"\'9ea {\f1\'e4\'e0} \u1513?\u1501\'3f {\uc0\u-10179\u-8704 } a\~b\emdash\{c\}"
        r"{\field{\*\fldinst HYPERLINK x}{\fldrslt  link}}\par}"
    )
    found = read("rtf", start + body)
    assert found.text == f"{ONE}\n\nža да שם 😀 a b—{{c}} link"
    assert found.left_out.keys() == {blocks.HEADS, blocks.NOTES, blocks.EDITS, blocks.QUOTATIONS}
    with pytest.raises(BadRecord, match="ends too early"):
        read("rtf", start + ONE)


@pytest.mark.parametrize("root", ['TEI xmlns="http://www.tei-c.org/ns/1.0"', "TEI.2"])
def test_tei_is_read_without_its_editor(root, read):
    text = f"""<!DOCTYPE TEI SYSTEM "tei.dtd"><{root}><teiHeader><p>A book.</p></teiHeader><text>
    <front><titlePage>Title</titlePage><div type="editorial"><p>{QUOTATION}</p></div></front><body>
    <p>{textwrap.fill(ONE)}<note><p>See Ames.</p></note><!-- a remark --></p>
    <quote><p>{QUOTATION}</p></quote><lg><l>One line,</l><l>and two.</l></lg>
    <p>A caf&eacute; by <choice><sic>teh</sic><corr>the</corr></choice> ri-<lb/>
    ver, <app><lem>far</lem><rdg>near</rdg></app> <del>off</del>a<pb break="no"/>
    <fw>12</fw>way: <quote>so</quote>.</p></body></text></{root.split()[0]}>"""
    own = "One line, and two.\n\nA café by teh river, far away: so."
    assert read("xml", text).text == f"{ONE}\n\n{own}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("<a>b</a>", "is XML, but not TEI"), ("<teiCorpus><TEI/><TEI/></teiCorpus>", "of 2 texts")],
)
def test_other_xml_is_refused(text, cause, read):
    with pytest.raises(BadRecord, match=cause):
        read("xml", text)


def test_markdown_is_the_prose_of_its_page(read):
    body = (
        f"# A *title*\n{ONE}\n\n```python\nx = 1\n```\n\n> {QUOTATION}\n\n\t{TWO}\n\n"
        "- A [link](https://example.org/a), a `word`, ![a cat](c.png)`f(x)`[another][b]\n"
        "  <https://example.org> and **more**.\n\n[b]: https://example.org/b\n"
    )
    own = f"A title\n\n{ONE}\n\n{TWO}\n\nA link, a word, another and more."
    assert read("html", MarkdownIt().render(body)).text == own
    for front in "", "---\ntitle: A\n---\n", '+++\r\ntitle = "A"\r\n+++\r\n':
        assert read("md", front + body).text == own
    assert read("md", f"---\n\n{ONE}[^a]\n\n---\n\n[^a]: See Ames.").text == ONE


_MENU = "<ul>" + "".join(f'<li><a href="/{n}">Section {n}</a>' for n in range(9)) + "</ul>"
_POST = f"<p>{ONE}<p>{TWO}<p>{THREE}"


@pytest.mark.parametrize(
    "comments",
    [
        "<div class=commentList>{}</div>",
        '<ol class="post-comments">{}</ol>',
        "<div id=disqus_thread>{}</div>",
        "<section class=kommentare>{}</section>",
        "<div itemprop=comment>{}</div>",
        "<div class=x1><h3>6 Responses to Houses</h3>{}</div>",
        "<section id=comments><h2>Comments</h2>{}</section>",
    ],
)
def test_a_post_is_read_without_its_site(comments, read):
    teasers = "".join(f'<div><h3><a href="/a">More</a></h3>{each[:150]}</div>' for each in OTHERS)
    comments = comments.format("".join(f"<div><p>{each}</div>" for each in OTHERS))
    page = f'<div>{_MENU}</div><div class="post tone-comment">{_POST}</div>{comments}{teasers}'
    found = read("html", page)
    assert (found.text, found.left_out.keys()) == (TEXT, {blocks.COMMENTS, blocks.SURROUNDINGS})


def test_a_sites_other_prose_is_no_part_of_the_article(read):
    about = f"<div class=widget><p>{QUOTATION}</div>"
    page = f"<div>{_MENU}</div>{about}<div class=entry-content>{_POST}<ul><li>End.</ul></div>"
    assert read("html", page).text == f"{TEXT}\n\nEnd."


@pytest.mark.parametrize(
    "start",
    [
        "<section id=related-work><h2>Related work</h2>",
        '<div class="commentary has-comments"><h2>Related work</h2>',
        "<div class=correspondence><h2>Related work</h2>",
    ],
)
def test_an_authors_section_is_kept_whatever_its_name(start, read):
    found = read("html", f"<p>{ONE}</p>{start}<p>{TWO}")
    assert found.text == f"{ONE}\n\nRelated work\n\n{TWO}"


def test_a_page_in_a_mail_keeps_its_links(read):
    page = f'<div>{ONE}</div><div><a href="/a">My essay</a></div>'
    assert read("eml", mail(page, "html").as_bytes()).text == f"{ONE}\n\nMy essay"
