"""Saves essays with LibreOffice, Chromium, pdfTeX and pandoc. A file that exists is kept."""

import os
import subprocess
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.accuracy.documents.essays import HEAD, REFERENCES, Essay, Markup

Saved = Iterator[tuple[str, Essay, Path]]  # The row of the table, the essay and its file.

_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_ODT = """<?xml version="1.0" encoding="UTF-8"?>
<office:document xmlns:office="{odf}:office:1.0" xmlns:style="{odf}:style:1.0"
 xmlns:text="{odf}:text:1.0" xmlns:fo="{odf}:xsl-fo-compatible:1.0" office:version="1.2"
 office:mimetype="application/vnd.oasis.opendocument.text"><office:styles>
<style:style style:name="Body" style:family="paragraph">
<style:paragraph-properties {body} {direction}/>
<style:text-properties fo:font-family="{font}" fo:font-size="12pt" fo:language="en" fo:country="US"
 fo:hyphenate="{hyphens}" style:font-family-complex="DejaVu Sans" style:font-size-asian="12pt"
 fo:hyphenation-remain-char-count="2" fo:hyphenation-push-char-count="3"/></style:style>
<style:style style:name="Head" style:family="paragraph" style:parent-style-name="Body">
<style:paragraph-properties fo:text-indent="0in" fo:margin-top="0.1in" fo:keep-with-next="always"/>
<style:text-properties fo:font-size="15pt" style:font-size-complex="15pt"
 style:font-size-asian="15pt" fo:font-weight="bold"/></style:style>
<style:style style:name="Set" style:family="paragraph" style:parent-style-name="Body">
<style:paragraph-properties fo:margin-left="0.5in" fo:text-indent="0in"/></style:style>
<style:style style:name="Entry" style:family="paragraph">
<style:paragraph-properties fo:margin-left="0.5in" fo:text-indent="-0.5in"/></style:style>
<style:style style:name="Footnote" style:family="paragraph">
<style:text-properties fo:font-size="10pt" style:font-size-asian="10pt"
 style:font-size-complex="10pt"/></style:style>{numbers}</office:styles>
<office:automatic-styles><style:page-layout style:name="p">
<style:page-layout-properties fo:page-width="8.5in" fo:page-height="11in" fo:margin="0.8in"
 {direction}>
<style:columns fo:column-count="{columns}" fo:column-gap="0.3in"/></style:page-layout-properties>
<style:header-style><style:header-footer-properties fo:margin-bottom="0.2in"/></style:header-style>
<style:footer-style><style:header-footer-properties fo:margin-top="0.2in"/></style:footer-style>
</style:page-layout></office:automatic-styles><office:master-styles>
<style:master-page style:name="Standard" style:page-layout-name="p">
<style:header><text:p>{head}</text:p></style:header>
<style:footer><text:p>Page <text:page-number/></text:p></style:footer></style:master-page>
</office:master-styles><office:body><office:text>{text}</office:text></office:body></office:document>
"""
_NUMBERS = """<text:linenumbering-configuration text:number-lines="true" text:offset="0.2in"
 style:num-format="1" text:number-position="left" text:increment="{}"/>"""
_PLAIN = {"font": "Liberation Serif", "hyphens": "false", "columns": 1}
_SPACED = _PLAIN | {"body": 'fo:margin-bottom="0.1in"', "numbers": ""}
_DOUBLE = _SPACED | {"body": 'fo:text-indent="0.5in" fo:line-height="200%"'}
_OFFICE_LAYOUTS = {
    "spaced paragraphs, ligatures": _SPACED | {"font": "Carlito"},
    "double spacing, every line numbered": _DOUBLE | {"numbers": _NUMBERS.format(1)},
    "every fifth line numbered": _SPACED | {"numbers": _NUMBERS.format(5)},
    "two columns": _SPACED
    | {"body": 'fo:text-indent="0.2in" fo:text-align="justify"', "hyphens": "true", "columns": 2},
}
_PAGE_LAYOUTS = {
    "ragged": "font-family: 'Liberation Serif', 'DejaVu Sans'",
    "justified": "font-family: Carlito, 'Noto Naskh Arabic'; margin: 2cm; text-align: justify",
}
_LATEX = r"""\documentclass[11pt]{article}%s\pagestyle{myheadings}\markright{%s}
\begin{document}%s\begin{thebibliography}{9}%s\end{thebibliography}\end{document}"""
_LATEX_LAYOUTS = {
    "one column": "",
    "two columns": r"\twocolumn\sloppy",
    "lines numbered": r"\usepackage[T1]{fontenc}\usepackage{lmodern,lineno}\linenumbers",
    "bitmap fonts": r"\usepackage[T1]{fontenc}",
}
_PANDOC = {"docx": "docx", "odt": "odt", "rtf": "rtf", "html": "html", "tei": "xml", "gfm": "md"}


def by_libreoffice(essays: list[Essay], work: Path) -> Saved:
    """Yield a PDF in each layout, and the other formats in the first layout."""
    head, own, aside, entry, noted = (
        f'<text:p text:style-name="{name}">{{}}</text:p>'
        for name in ("Head", "Body", "Set", "Entry", "Footnote")
    )
    note = f'<text:note text:note-class="footnote"><text:note-body>{noted}</text:note-body>'
    markup = Markup(head.replace("{}", "{n} {}"), own, f"{note}</text:note>", aside)
    end = "<text:p>References</text:p>" + "".join(map(entry.format, REFERENCES))
    sources = []
    for essay, (order, (layout, form)) in product(essays, enumerate(_OFFICE_LAYOUTS.items())):
        direction = 'style:writing-mode="rl-tb"' if essay.language == "ar" else ""
        if direction and "text-align" not in form["body"]:
            form = form | {"body": form["body"] + ' fo:text-align="end"'}
        text, file = essay.marked_up(markup) + end, work / f"office-{essay.name}-{order}.fodt"
        file.write_text(_ODT.format(odf=_ODF, head=HEAD, text=text, direction=direction, **form))
        sources.append((layout, essay, file))
    profile = f"-env:UserInstallation={(work / 'profile').as_uri()}"
    for ending in "docx", "odt", "rtf", "html", "pdf":
        own_sources = sources if ending == "pdf" else sources[:: len(_OFFICE_LAYOUTS)]
        if missing := [f for _, _, f in own_sources if not f.with_suffix(f".{ending}").exists()]:
            _run(work, "soffice", profile, "--headless", "--convert-to", ending, *missing)
        for layout, essay, file in own_sources:
            name = f".pdf, LibreOffice, {layout}" if ending == "pdf" else f".{ending}, LibreOffice"
            yield name, essay, file.with_suffix(f".{ending}")


def by_chromium(essays: list[Essay], work: Path) -> Saved:
    """Yield pages that were printed with the browser's own heads and feet."""
    quiet = "--disable-background-networking", "--disable-component-update", "--no-first-run"
    browser = ["chromium", "--headless", f"--user-data-dir={work / 'browser'}", *quiet]
    if os.geteuid() == 0:
        browser.append("--no-sandbox")
    for essay, (order, (layout, style)) in product(essays, enumerate(_PAGE_LAYOUTS.items())):
        direction = "rtl" if essay.language == "ar" else "ltr"
        page = work / f"browser-{essay.name}-{order}.html"
        start = f'<meta charset=utf-8><title>{HEAD}</title><body dir={direction} style="{style}">'
        page.write_text(start + essay.html())
        if not (file := page.with_suffix(".pdf")).exists():
            _run(work, *browser, f"--print-to-pdf={file}", page.as_uri())
        yield f".pdf, Chromium, {layout}", essay, file


def by_latex(essays: list[Essay], work: Path) -> Saved:
    """Yield the essays in Latin script. In the first two layouts, accents are glyphs apart."""
    quotation = "\\begin{{quote}}{}\\end{{quote}}\n\n"
    markup = Markup("\\section{{{}}}\n", "{}\n\n", r"\footnote{{{}}}", quotation)
    entries = "".join(rf"\bibitem{{{n}}}{each}" for n, each in enumerate(REFERENCES))
    latin = [each for each in essays if each.language in ("en", "cs")]
    for essay, (order, (layout, start)) in product(latin, enumerate(_LATEX_LAYOUTS.items())):
        text = essay.marked_up(markup).replace("--", "---")
        text = text.translate(str.maketrans(dict.fromkeys("„«»", '"')))
        source = work / f"latex-{essay.name}-{order}.tex"
        source.write_text(_LATEX % (start, HEAD, text, entries))
        if not (file := source.with_suffix(".pdf")).exists():
            _run(work, "pdflatex", "-interaction=batchmode", source)
        yield f".pdf, pdfTeX, {layout}", essay, file


def by_pandoc(essays: list[Essay], work: Path) -> Saved:
    """Yield each format of an essay that also has links, emphasis, code and metadata."""
    markup = Markup("# {n} {}\n\n", "{}\n\n", "^[{}]", "> {}\n\n")
    for essay in essays:
        paragraphs = list(map(_with_a_link, essay.paragraphs))
        headings = {n: essay.paragraphs[n] for n in essay.headings}
        linked = essay._replace(paragraphs=[headings.get(*each) for each in enumerate(paragraphs)])
        end = "\n\n".join(["``` python\nprint(total / count)\n```", "# References", *REFERENCES])
        source = work / f"pandoc-{essay.name}.source"
        source.write_text(f"---\nkeywords: [houses, roads]\n---\n\n{linked.marked_up(markup)}{end}")
        for name, ending in _PANDOC.items():
            if not (file := source.with_suffix(f".{ending}")).exists():
                _run(work, "pandoc", "-s", "-f", "markdown-smart", "-t", name, "-o", file, source)
            yield f".{ending}, pandoc", essay, file


def _with_a_link(paragraph: str) -> str:
    words = paragraph.split()
    if len(words) > 12 and words[3].isalpha() and words[9].isalpha():
        words[3], words[9] = f"[{words[3]}](https://example.org/a_b)", f"*{words[9]}*"
    return " ".join(words)


def _run(work: Path, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=work, check=True, capture_output=True)
