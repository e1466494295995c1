"""Small Word, OpenDocument, PDF, HTML and mail files, made from paragraphs."""

import html
import io
import textwrap
from email.message import EmailMessage

import docx
import odfdo

from tests import corpora

FORMATS = ("txt", "docx", "odt", "html", "eml", "pdf")
WIDTH = 70  # Characters of Courier, each 0.6 em wide.


def made(ending, paragraphs):
    """A file's bytes."""
    if ending == "rtf":
        text = "".join(
            each if each.isascii() else f"\\u{ord(each)}?" for each in "\n".join(paragraphs)
        )
        return b"{\\rtf1 %s}" % text.replace("\n", "\\par ").encode()
    if ending == "xml":
        return b"<TEI><text>%s</text></TEI>" % made("html", paragraphs)
    if ending == "md":
        return made("txt", [html.escape(each) for each in paragraphs])
    if ending == "txt":
        return "\n\n".join(paragraphs).encode()
    if ending == "html":
        return "".join(f"<p>{html.escape(each)}</p>\n" for each in paragraphs).encode()
    if ending == "eml":
        return mail("\n\n".join(map(_wrapped, paragraphs))).as_bytes()
    if ending == "pdf":
        lines = "\n\n".join(map(_wrapped, paragraphs)).split("\n")
        return pdf([column(lines[start : start + 40]) for start in range(0, len(lines), 40)])
    if ending == "docx":
        document = docx.Document()
        for each in paragraphs:
            document.add_paragraph(each)
    else:
        document = odfdo.Document("text")
        document.body.clear()
        document.body.extend([odfdo.Paragraph(each) for each in paragraphs])
    return saved(document)


def _wrapped(text):
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def saved(document):
    document.save(sink := io.BytesIO())
    return sink.getvalue()


def mail(text, subtype="plain", **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "ann@example.org", "An essay"
    message.set_content(text, subtype, **options)
    return message


def column(lines, left=72, top=100, size=10, leading=14):
    """Each line as (x, y from the top, size, text). Leading spaces are an indent."""
    return [
        (
            left + 0.6 * size * (len(line) - len(line.lstrip())),
            top + leading * n,
            size,
            line.strip(),
        )
        for n, line in enumerate(lines)
        if line.strip()
    ]


def pdf(pages, trailer=""):
    """A page is a list of what `column` gives, or of drawing commands. `^1` is a superscript."""
    font = "<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>"
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append(font)
    for page in pages:
        drawn = "\n".join(each if isinstance(each, str) else _shown(*each) for each in page)
        objects.append(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    end = (
        f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF"
    )
    return f"{body}xref\n0 {len(objects) + 1}\n{table}{end}".encode("cp1252")


def _shown(x, y, size, text):
    first, *rest = text.translate({ord(each): f"\\{each}" for each in "\\()"}).split("^")
    raised = (
        f"/F {0.6 * size} Tf {0.4 * size} Ts ({each[0]})Tj /F {size} Tf 0 Ts ({each[1:]})Tj"
        for each in rest
    )
    return f"BT /F {size} Tf {x} {792 - y} Td ({first})Tj {' '.join(raised)} ET"


PICTURE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q"
SCAN = pdf([[PICTURE]])

QUOTATION = (
    "It is a truth that many people have written down before, and that nobody who has read them"
    " will wish to see set out once more."
)
REFERENCES = [
    "References",
    "Ames, A. (1998). The letters of the old house. Oxford University Press.",
    "Dunn, D. The Road by the Water. Penguin, 2011.",
]


def essay(writer=0, piece=0, count=8):
    """Its paragraphs."""
    texts = (corpora.prose(writer, f"{piece}-{n}", 70 + 13 * n) for n in range(count))
    return [each.replace(" -", ",").rstrip(".,;?!:") + "." for each in texts]
