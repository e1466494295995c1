"""What each format keeps, leaves out and refuses."""

import gzip
import http.server
import io
import subprocess
import sys
import textwrap
import threading
import zipfile

import docx
import odfdo
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches

from raypan import documents
from raypan.documents import packages
from raypan.documents.blocks import (
    EDITS,
    HEADS,
    NOTES,
    QUOTATIONS,
    REPLIES,
    SIGNATURES,
    SURROUNDINGS,
)
from raypan.utils.errors import BadRecord
from raypan.utils.hashing import seeded_rng
from tests import trees
from tests.documents.writers import (
    FORMATS,
    QUOTATION,
    REFERENCES,
    SCAN,
    essay,
    made,
    mail,
    pdf,
    saved,
)

ONE, TWO, THREE = essay(count=3)
TEXT = f"{ONE}\n\n{TWO}\n\n{THREE}"


def with_part(content, name, changed):
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        parts = {each: package.read(each) for each in package.namelist()}
    return trees.zipped(parts | {name: changed(parts.get(name))})


@pytest.mark.parametrize("ending", [*FORMATS, "md", "rtf", "xml", "PDF", "docx.gz"])
def test_every_format_gives_the_same_paragraphs_without_the_references(ending, read):
    paragraphs = ["A café's “rules” & <marks>", *essay()]
    content = made(ending.lower().partition(".")[0], paragraphs + REFERENCES)
    found = read(ending, gzip.compress(content) if "gz" in ending else content)
    assert found.text.strip().split("\n\n") == paragraphs
    assert found.left_out == {"reference lists": len("".join(REFERENCES))}
    assert found.notice.words == "has 127 characters that were left out (3%): reference lists 127"


def test_a_word_file(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Smith 1"
    first = document.add_paragraph(ONE[:25])
    for markup in (
        "<w:del {}><w:r><w:delText>gone</w:delText></w:r></w:del>",
        f'<w:ins {{}}><w:r><w:t xml:space="preserve">{ONE[25:]}</w:t></w:r></w:ins>',
        '<w:r {}><w:footnoteReference w:id="1"/></w:r>',
    ):
        first._p.append(parse_xml(markup.format(nsdecls("w"))))
    note = "<w:footnote><w:p><w:r><w:t>See Ames.</w:t></w:r></w:p></w:footnote>"
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document.add_paragraph(QUOTATION, "Quote")
    second = document.add_paragraph(TWO)
    second.add_run("2").font.superscript = True
    second.add_run("unseen").font.hidden = True
    document.add_comment(second.runs[0], "Good")
    document.add_paragraph(QUOTATION).paragraph_format.left_indent = Inches(0.5)
    document.add_paragraph()
    document.add_table(1, 1).cell(0, 0).text = THREE
    document.add_paragraph("A listed point.", "List Bullet 2")
    found = read("docx", saved(document))
    assert found.text == f"{TEXT}\n\nA listed point."
    assert found.left_out == {QUOTATIONS: 2 * len(QUOTATION), EDITS: 14, NOTES: 10, HEADS: 7}


def test_an_opendocument_file(read):
    document = odfdo.Document("text")
    document.body.clear()
    aside = odfdo.Style("paragraph", "Aside")
    aside.set_properties({"fo:margin-left": "1cm"})
    document.insert_style(aside)
    document.insert_style(odfdo.Style("paragraph", "P1", parent_style="Aside"), automatic=True)
    first, last = odfdo.Paragraph(ONE), odfdo.Paragraph(f"{TWO}\n\n{THREE}")
    first.insert_note(after=ONE[:20], note_id="n", citation="1", body="See Ames.")
    last.insert_annotation(after=TWO[:9], body="Good", creator="A teacher")
    document.body.extend([first, odfdo.Paragraph(QUOTATION, style="P1"), last])
    header = odfdo.Element.from_tag("<style:header><text:p>Smith 1</text:p></style:header>")
    document.styles.get_element("//style:master-page").append(header)
    found = read("odt", saved(document))
    assert found.text == TEXT
    assert found.left_out == {QUOTATIONS: len(QUOTATION), NOTES: 9, HEADS: 7, EDITS: 4}


def test_a_web_page(read):
    page = f"""<title>Tab</title><style>p {{}}</style><script>var a = "<p>no";</script>
    <div>Cookies</div><main><nav><a href="/">Home</a></nav>
    <p>{ONE[:7]}<b>{ONE[7:]}</b><sup><a href="#n">[1]</a></sup><!-- unseen -->
    <blockquote><p>{QUOTATION}</blockquote>
    <div>{textwrap.fill(TWO)}<del>gone</del><br><br>{THREE}</div>
    <ol class="footnotes"><li id="n">See Ames.</ol></main>"""
    found = read("html", page)
    assert found.text == TEXT
    assert found.left_out == {QUOTATIONS: len(QUOTATION), SURROUNDINGS: 11, NOTES: 10, EDITS: 4}


def test_a_page_is_read_to_its_end_or_refused(read):
    assert read("html", f"{'<font>' * 400}<p>{ONE}</body></html><p>{TWO}<p>{THREE}").text == TEXT
    with pytest.raises(BadRecord, match="nested too deeply"):
        read("html", f"<p>{ONE}{'<div>' * 5000}{TWO}")


@pytest.mark.parametrize(
    "earlier",
    [
        f"On Monday, 4 May 2020, Bo Birch <bo@example.org>\nwrote:\n> {QUOTATION}\n>> More.\n",
        f"-----Original Message-----\nFrom: Bo\n\n{QUOTATION}",
        f"________________\nFrom: Bo Birch\nSent: Monday\nTo: Ann\n\n{QUOTATION}",
        f"---------- Forwarded message ---------\n{QUOTATION}",
    ],
    ids=["marked", "original", "outlook", "forwarded"],
)
def test_a_mail_is_read_without_the_one_that_it_answers(earlier, read):
    message = mail(f"{TEXT}\n\n-- \nAnn\n\n{earlier}", cte="quoted-printable")
    message.add_alternative(f"<p>{ONE}</p>", "html")
    message.add_attachment(QUOTATION, filename="notes.txt")
    found = read("eml", message.as_bytes())
    assert found.text == TEXT
    assert found.left_out.keys() == {REPLIES, SIGNATURES}
    assert found.notice.words.startswith("has attachments that were not read (notes.txt), and has ")


@pytest.mark.parametrize(
    "earlier",
    [
        f"<div>On Monday, Bo wrote:</div><blockquote type=cite>{QUOTATION}</blockquote>",
        f"<div class=gmail_quote><div>{QUOTATION}</div></div>",
        f"<hr><div><b>From:</b> Bo<br><b>Sent:</b> Monday</div><div>{QUOTATION}</div>",
    ],
    ids=["cite", "gmail", "outlook"],
)
def test_a_mail_in_html(earlier, read):
    found = read("eml", mail(f"<div>{ONE}</div>{earlier}", "html", cte="base64").as_bytes())
    assert (found.text, list(found.left_out)) == (ONE, [REPLIES])


def test_answers_between_quoted_lines_are_kept(read):
    found = read("eml", mail(f"> Why?\n{ONE}\n> And?\n{TWO}\n\n> So?\n\n{THREE}").as_bytes())
    assert found.text == TEXT


def test_reading_fetches_nothing(read, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a"
        page = f"""<!DOCTYPE html SYSTEM "{url}"><link rel=stylesheet href="{url}"><p>{ONE}</p>
        <img src="{url}"><iframe src="{url}"></iframe><script src="{url}"></script>"""
        assert read("html", page).text == read("eml", mail(page, "html").as_bytes()).text == ONE
        private = trees.write(tmp_path / "private", "Private words")
        for ending, part in ("docx", "word/document.xml"), ("odt", "content.xml"):
            entities = f'<!ENTITY a SYSTEM "{url}"><!ENTITY b SYSTEM "{private.as_uri()}">'
            start = f"?><!DOCTYPE d [{entities}]>".encode()
            content = with_part(
                made(ending, ["Some HERE."]),
                part,
                lambda xml, start=start: xml.replace(b"?>", start, 1).replace(b"HERE", b"&a;&b;"),
            )
            try:
                assert "Private" not in read(ending, content).text
            except BadRecord as error:
                assert "is damaged" in str(error)
        server.shutdown()
    assert not asked


_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<00><00>]"
_REFUSED = [
    ("pdf", SCAN, "is a scan"),
    ("pdf", pdf([[]]), "has no text, and may be a scan"),
    ("pdf", pdf([[(72, 99, 10, ONE)]], _LOCK), "is encrypted"),
    ("pdf", pdf([[]] * 2001), "has 2,001 pages"),
    ("pdf", b"%PDF", "is damaged"),
    ("pdf", b"", "is empty"),
    ("docx", _OLE + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
    ("docx", _OLE, "is a .doc file"),
    ("docx", trees.zipped({"a": "b"}), "is not really a .docx file"),
    ("odt", trees.zipped({"META-INF/manifest.xml": "<m:encryption-data/>"}), "is encrypted"),
    ("odt", b"Plain words", "is damaged"),
    ("html", f"<blockquote>{ONE}", "no prose of its own, only block quotations"),
    ("html", b"\0\1", "is binary"),
    ("html", b"<p>caf\xe9", "--encoding"),
    ("eml", ONE, "is not a mail"),
    ("eml", "Content-Type: multipart/encrypted; boundary=a\n\n", "is encrypted"),
    ("eml", "Content-Type: application/pdf\n\n%PDF", "has no text. It has attachments"),
]


@pytest.mark.parametrize(("ending", "content", "cause"), _REFUSED, ids=[r[2] for r in _REFUSED])
def test_a_document_that_cannot_be_read_says_why(ending, content, cause, read):
    with pytest.raises(BadRecord, match=cause):
        read(ending, content)


def test_a_document_past_a_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(packages, "MAX_RECORD_BYTES", 2**20)
    with pytest.raises(BadRecord, match="more markup than the limit of 1 MiB"):
        read("docx", trees.zipped({"word/document.xml": bytes(2**21)}))
    monkeypatch.setattr(documents, "MOST_BYTES", 2**20)
    with pytest.raises(BadRecord, match="larger than the limit of 1 MiB"):
        read("pdf.gz", gzip.compress(bytes(2**21)))


@pytest.mark.parametrize("ending", [*FORMATS, "md", "rtf", "xml"])
def test_a_damaged_file_is_read_or_refused_in_one_line(ending, read):
    whole, rng = made(ending, [ONE, TWO]), seeded_rng("damage", ending)
    for _ in range(15):
        start = rng.integers(len(whole))
        rest = whole[start + rng.integers(20) :] * int(rng.random() < 0.8)
        try:
            assert read(ending, whole[:start] + rng.bytes(rng.integers(9)) + rest).text.encode()
        except BadRecord as error:
            assert len(str(error).splitlines()) == 1


@pytest.mark.slow
def test_a_plain_file_needs_no_formats_library(tmp_path):
    program = """import sys; from raypan.analysis.inputs import Inputs
Inputs().file(sys.argv[1])
print({"markdown_it", "trafilatura", "pypdfium2", "lxml"} & sys.modules.keys())"""
    command = [sys.executable, "-c", program, trees.write(tmp_path / "a.txt", ONE)]
    assert subprocess.check_output(command, text=True) == "set()\n"
