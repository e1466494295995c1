"""`python -m benchmarks.accuracy.documents TEXTS WORK` reads essays as real programs save them.

TEXTS is a JSONL file of `text`, `author` and `work`, with a paragraph on each line of a text. Each
essay gets a running head, page numbers, footnotes, block quotations and a reference list. What
raypan reads is set against the essay's own paragraphs. It needs LibreOffice, Chromium and pdflatex.
"""

import json
import os
import re
import subprocess
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from html import escape
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

import raypan
from raypan import documents
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng

_LENGTH, _HEAD = 9000, "A. Student: Second essay"
_NOTE = (
    "See the longer account in Birch, who disputes nearly all of this, and the reply by Cole, {}."
)
_REFERENCES = [
    "Ames, A. (1998). The letters of the old house, and who wrote them. Oxford University Press.",
    "Birch, B., and Cole, C. (2004). On hands and habits. Journal of Style, 12(3), 45-67.",
    "Dunn, D. The Road by the Water. Penguin, 2011.",
]
_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_ODT = """<?xml version="1.0" encoding="UTF-8"?>
<office:document xmlns:office="{odf}:office:1.0" xmlns:style="{odf}:style:1.0"
 xmlns:text="{odf}:text:1.0" xmlns:fo="{odf}:xsl-fo-compatible:1.0" office:version="1.2"
 office:mimetype="application/vnd.oasis.opendocument.text"><office:styles>
<style:style style:name="Body" style:family="paragraph"><style:paragraph-properties {body}/>
<style:text-properties fo:font-size="12pt" fo:language="en" fo:country="US" fo:hyphenate="{hyphens}"
 fo:hyphenation-remain-char-count="2" fo:hyphenation-push-char-count="3"/></style:style>
<style:style style:name="Set" style:family="paragraph" style:parent-style-name="Body">
<style:paragraph-properties fo:margin-left="0.5in" fo:text-indent="0in"/></style:style>
<style:style style:name="Entry" style:family="paragraph" style:parent-style-name="Body">
<style:paragraph-properties fo:margin-left="0.5in" fo:text-indent="-0.5in"/></style:style>
<style:style style:name="Footnote" style:family="paragraph">
<style:text-properties fo:font-size="10pt"/></style:style></office:styles>
<office:automatic-styles><style:page-layout style:name="p">
<style:page-layout-properties fo:page-width="8.5in" fo:page-height="11in" fo:margin="0.8in">
<style:columns fo:column-count="{columns}" fo:column-gap="0.3in"/></style:page-layout-properties>
<style:header-style><style:header-footer-properties fo:margin-bottom="0.2in"/></style:header-style>
<style:footer-style><style:header-footer-properties fo:margin-top="0.2in"/></style:footer-style>
</style:page-layout></office:automatic-styles><office:master-styles>
<style:master-page style:name="Standard" style:page-layout-name="p">
<style:header><text:p>{head}</text:p></style:header>
<style:footer><text:p>Page <text:page-number/></text:p></style:footer></style:master-page>
</office:master-styles><office:body><office:text>{text}</office:text></office:body></office:document>
"""
_SPACED, _INDENTED = 'fo:margin-bottom="0.1in"', 'fo:text-indent="0.5in"'
_LAYOUTS = {
    "spaced paragraphs": (_SPACED, "false", 1),
    "indented, double spacing": (f'{_INDENTED} fo:line-height="200%"', "false", 1),
    "two columns, hyphenated": ('fo:text-indent="0.2in" fo:text-align="justify"', "true", 2),
}
_LATEX = r"""\documentclass[11pt,%s]{article}\pagestyle{myheadings}\markright{%s}
\begin{document}%s\begin{thebibliography}{9}%s\end{thebibliography}\end{document}"""


class Essay(NamedTuple):
    paragraphs: list[str]
    quotation: str
    others: list[str]  # A text by the same author, and one by another.

    def parts(self, paragraph: str, note: str, quotation: str) -> Iterator[str]:
        """Its paragraphs, in a format's three templates."""
        for number, each in enumerate(self.paragraphs):
            is_noted = number % 4 == 1
            yield paragraph % (each + (note % _NOTE.format(number) if is_noted else ""))
            if number % 7 == 2 and len(each) > 100:
                yield quotation % self.quotation


def essays(rows: list[dict], count: int, seed: int) -> Iterator[Essay]:
    """Of texts without marks that are special in one of the formats."""
    usable = [row for row in rows if not re.search(r"[^\w\s.,;:!?'\"()-]|_|[^\0-~]", row["text"])]
    for number in seeded_rng("documents", seed).permutation(len(usable))[:count]:
        row, paragraphs = usable[number], list[str]()
        for each in filter(str.strip, row["text"].split("\n")):
            paragraphs += [" ".join(each.split())] * (sum(map(len, paragraphs)) < _LENGTH)
        same = next(r for r in rows if r["author"] == row["author"] and r["work"] != row["work"])
        other = next(r for r in usable[number:] + usable if r["author"] != row["author"])
        quotation = " ".join(other["text"][-3000:].split()[1:60]).rstrip(".,;:").capitalize() + "."
        yield Essay(paragraphs, quotation, [same["text"], other["text"]])


def _run(work: Path, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=work, check=True, capture_output=True)


def by_libreoffice(found: list[Essay], work: Path) -> Iterator[tuple[str, int, Path]]:
    note = '<text:note text:note-class="footnote"><text:note-body>%s</text:note-body></text:note>'
    own, aside, entry, noted = (
        f'<text:p text:style-name="{name}">%s</text:p>'
        for name in ("Body", "Set", "Entry", "Footnote")
    )
    sources = {}
    for (number, essay), (order, layout) in product(enumerate(found), enumerate(_LAYOUTS)):
        text = [*essay.parts(own, note % noted, aside), "<text:p>References</text:p>"]
        text += (entry % each for each in _REFERENCES)
        form = dict(zip(("body", "hyphens", "columns"), _LAYOUTS[layout], strict=True))
        file = sources[layout, number] = work / f"office-{number}-{order}.fodt"
        file.write_text(_ODT.format(odf=_ODF, head=_HEAD, text="".join(text), **form))
    for ending in "docx", "odt", "html", "pdf":
        made = {key: file.with_suffix(f".{ending}") for key, file in sources.items()}
        if missing := [sources[key] for key, file in made.items() if not file.exists()]:
            profile = f"-env:UserInstallation={(work / 'profile').as_uri()}"
            _run(work, "soffice", profile, "--headless", "--convert-to", ending, *missing)
        for (layout, number), file in made.items():
            yield f"LibreOffice, .{ending}" + f", {layout}" * (ending == "pdf"), number, file


def by_chromium(found: list[Essay], work: Path) -> Iterator[tuple[str, int, Path]]:
    quiet = "--disable-background-networking", "--disable-component-update", "--no-first-run"
    browser = ["chromium", "--headless", f"--user-data-dir={work / 'browser'}", *quiet]
    browser += ["--no-sandbox"] * (os.geteuid() == 0)
    for number, essay in enumerate(found):
        text = "".join(essay.parts("<p>%s</p>", "<sup>%.0s#</sup>", "<blockquote>%s</blockquote>"))
        pieces = text.split("#")
        text = "".join(f"{each}{n}" for n, each in enumerate(pieces[:-1], 1)) + pieces[-1]
        notes = "".join(f"<li>{_NOTE.format(n)}</li>" for n in range(1, len(pieces)))
        entries = "".join(f"<p>{escape(each)}</p>" for each in _REFERENCES)
        end = f"<h2>Notes</h2><ol class=footnotes>{notes}</ol><h2>References</h2>{entries}"
        (page := work / f"browser-{number}.html").write_text(f"<title>{_HEAD}</title>{text}{end}")
        if not (file := page.with_suffix(".pdf")).exists():
            _run(work, *browser, f"--print-to-pdf={file}", page.as_uri())
        yield "Chromium, .pdf", number, file


def by_latex(found: list[Essay], work: Path) -> Iterator[tuple[str, int, Path]]:
    templates = "%s\n\n", r"\footnote{%s}", "\\begin{quote}%s\\end{quote}\n\n"
    entries = "".join(rf"\bibitem{{{n}}}{each}" for n, each in enumerate(_REFERENCES))
    for (number, essay), columns in product(enumerate(found), ("one", "two")):
        text = "".join(essay.parts(*templates)).replace("--", "---")
        source = work / f"latex-{number}-{columns}.tex"
        source.write_text(_LATEX % (f"{columns}column", _HEAD, text, entries))
        if not (file := source.with_suffix(".pdf")).exists():
            _run(work, "pdflatex", "-interaction=batchmode", source)
        yield f"pdflatex, .pdf, {columns} column{'s' * (columns == 'two')}", number, file


def typed(text: str) -> str:
    """Without the quotation marks and dashes that LaTeX makes of a keyboard's."""
    return re.sub(
        "[-\u2013\u2014]{2,}|\u2014", "--", text.replace("\u2019", "'").replace("\u201d", '"')
    )


def wrong_words(expected: str, found: str) -> int:
    changes = SequenceMatcher(None, expected.split(), found.split(), autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.documents")
    parser.add_argument("texts", type=Path)
    parser.add_argument("work", type=Path, help="a folder that keeps the files for a next call")
    parser.add_argument("--essays", type=int, default=20)
    arguments = parser.parse_args()
    (work := arguments.work.resolve()).mkdir(parents=True, exist_ok=True)
    rows = list(map(json.loads, arguments.texts.read_text().splitlines()))
    found, model = list(essays(rows, arguments.essays, 0)), raypan.load()
    plain = [[model.compare("\n\n".join(e.paragraphs), other) for other in e.others] for e in found]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for program in by_libreoffice, by_chromium, by_latex:
        for name, number, file in program(found, work):
            own, text = totals[name], documents.read(Uri.of(file), "utf-8").text
            expected, read = list(map(typed, found[number].paragraphs)), typed(text).split("\n\n")
            own["paragraphs"] += len(expected)
            own["exact"] += (Counter(expected) & Counter(read)).total()
            own["words"] += len(" ".join(expected).split())
            own["wrong"] += wrong_words(" ".join(expected), " ".join(read))
            for other, before in zip(found[number].others, plain[number], strict=True):
                after = model.compare(text, other)
                own.update(verdicts=1, same=after.verdict == before.verdict)
                own["shift"] = max(own["shift"], abs(after.probability - before.probability))
    table = [
        [
            name,
            f"{own['exact'] / own['paragraphs']:.1%}",
            f"{1000 * own['wrong'] / own['words']:.1f}",
            f"{own['same']} of {own['verdicts']}",
            f"{own['shift']:.3f}",
        ]
        for name, own in totals.items()
    ]
    head = "Saved by", "Exact paragraphs", "Wrong words in 1,000", "Same verdict", "Largest shift"
    print(tabulate(table, head, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
