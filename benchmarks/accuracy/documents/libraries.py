"""The libraries that raypan is set against, each as its manual would have it read a file."""

import email
import email.policy
from collections.abc import Callable
from pathlib import Path

import docx
import lxml.html
import mammoth
import odfdo
import pdfminer.high_level
import pypdf
import pypdfium2
import readability
import trafilatura
from mailparser_reply import EmailReplyParser
from mailparser_reply.constants import MAIL_LANGUAGES
from markdown_it import MarkdownIt
from resiliparse.extract.html2text import extract_plain_text
from striprtf.striprtf import rtf_to_text

_REPLIES = EmailReplyParser(languages=list(MAIL_LANGUAGES))


def _text_of(page: str) -> str:
    return lxml.html.fromstring(page.replace("</p>", " </p>")).text_content()


def _reply(file: Path) -> str:
    message = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
    return _REPLIES.read(message.get_content()).replies[0].body


def _pdfium(file: Path) -> str:
    pages = (page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(file))
    return "\n".join(pages).replace("\ufffe", "")


LIBRARIES: dict[str, dict[str, Callable[[Path], str]]] = {
    ".docx": {
        "python-docx": lambda f: "\n".join(p.text for p in docx.Document(str(f)).paragraphs),
        "mammoth": lambda f: mammoth.extract_raw_text(f).value,
    },
    ".odt": {"odfdo": lambda f: odfdo.Document(f).get_formatted_text()},
    ".rtf": {"striprtf": lambda f: rtf_to_text(f.read_text("latin-1"), errors="replace")},
    ".html": {
        "trafilatura": lambda f: trafilatura.extract(f.read_text(), include_comments=False) or "",
        "resiliparse": lambda f: extract_plain_text(
            f.read_text(), main_content=True, comments=False, list_bullets=False
        ),
        "readability-lxml": lambda f: _text_of(readability.Document(f.read_text()).summary()),
    },
    ".md": {"markdown-it-py": lambda f: _text_of(MarkdownIt().render(f.read_text()))},
    ".xml": {"lxml": lambda f: lxml.etree.parse(f).xpath("string(//*[local-name()='text'])")},
    ".eml": {"mail-parser-reply": _reply},
    ".pdf": {
        "pypdf": lambda f: "\n".join(page.extract_text() for page in pypdf.PdfReader(f).pages),
        "pdfminer.six": pdfminer.high_level.extract_text,
        "pypdfium2": _pdfium,
    },
}
